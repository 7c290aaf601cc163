package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// The CNCF's Wasm OCI artifact layout:
// https://tag-runtime.cncf.io/wgs/wasm/deliverables/wasm-oci-artifact/
const (
	wasmConfigType = "application/vnd.wasm.config.v0+json"
	wasmLayerType  = "application/wasm"
)

type wasmConfig struct {
	Created      time.Time `json:"created"`
	Architecture string    `json:"architecture"`
	OS           string    `json:"os"`
	LayerDigests []string  `json:"layerDigests"`
}

// PushModule stores a module as a Wasm OCI artifact, under a file's name if it has one. Without a tag
// it takes the manifest's version.
func (r *Registry) PushModule(
	ctx context.Context, wasm []byte, about abi.Manifest, file string, force bool,
) (Pushed, error) {
	blobs, manifest, err := packModule(wasm, about, file)
	if err != nil {
		return Pushed{}, err
	}
	return r.publish(ctx, force, publication{
		kind: "Wasm artifact", blobs: blobs, manifest: manifest,
		version: strings.ReplaceAll(about.Version, "+", "_"), // a tag cannot hold a plus
		// The layer counts, since another SOURCE_DATE_EPOCH must not change what the tag names.
		content: func(manifest []byte) (string, error) {
			layer, err := moduleLayer(manifest)
			return layer.Digest.String(), err
		},
	})
}

// packModule does without oras.PackManifest, whose package compiles a large regular expression at
// every start of the program.
func packModule(wasm []byte, about abi.Manifest, file string) (blobs []blob, manifest blob, err error) {
	layer := newBlob(wasmLayerType, wasm)
	if file != "" {
		layer.Annotations = map[string]string{oci.AnnotationTitle: file}
	}
	seconds, _ := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)
	settings, err := json.Marshal(wasmConfig{
		Created: time.Unix(seconds, 0).UTC(), Architecture: "wasm", OS: "wasip1",
		LayerDigests: []string{layer.Digest.String()},
	})
	if err != nil {
		return nil, blob{}, err
	}
	annotations := map[string]string{
		oci.AnnotationTitle:       about.Name,
		oci.AnnotationVersion:     about.Version,
		oci.AnnotationDescription: about.Description,
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	config := newBlob(wasmConfigType, settings)
	data, err := json.Marshal(oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: config.Descriptor, Layers: []oci.Descriptor{layer.Descriptor}, Annotations: annotations,
	})
	return []blob{config, layer}, newBlob(oci.MediaTypeImageManifest, data), err
}

func (n Network) pull(ctx context.Context, source string) (wasm []byte, err error) {
	r, err := n.Open(source)
	if err != nil {
		return nil, err
	}
	err = r.read(func() error {
		manifest, err := r.fetchManifest(ctx)
		if err != nil {
			return err
		}
		layer, err := moduleLayer(manifest.data)
		if err != nil {
			return err
		}
		if layer.Size > engine.MaxModuleBytes {
			return errTooLarge
		}
		wasm, err = content.FetchAll(ctx, r.Blobs(), layer) // checks the size and the digest
		return err
	})
	return wasm, err
}

// pullPinned asks for the module by its own digest, so it finds it after the tag has moved.
func (n Network) pullPinned(ctx context.Context, source, digest string) (wasm []byte, err error) {
	r, err := n.Open(source)
	if err != nil {
		return nil, err
	}
	err = r.read(func() error {
		layer, body, err := r.Blobs().FetchReference(ctx, "sha256:"+digest)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		wasm, err = ReadModule(body, layer.Size)
		return err
	})
	return wasm, err
}

// ErrBundle is the error for a bundle where a module was asked for.
var ErrBundle = errors.New("it is a bundle, and no single module: include it with agent add")

func moduleLayer(data []byte) (oci.Descriptor, error) {
	var manifest oci.Manifest
	err := json.Unmarshal(data, &manifest)
	if manifest.Config.MediaType == bundle.ConfigType {
		return oci.Descriptor{}, ErrBundle
	}
	if err != nil || len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != wasmLayerType {
		return oci.Descriptor{}, fmt.Errorf(
			"not a Wasm artifact: it must have exactly one layer, of type %s, as agent push makes", wasmLayerType)
	}
	return manifest.Layers[0], nil
}
