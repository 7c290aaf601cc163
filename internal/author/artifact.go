package author

import (
	"bytes"
	"cmp"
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
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/wasmhooks/wasmhooks/engine"
)

// The CNCF's Wasm OCI artifact layout:
// https://tag-runtime.cncf.io/wgs/wasm/deliverables/wasm-oci-artifact/
const (
	wasmConfigType = "application/vnd.wasm.config.v0+json"
	wasmLayerType  = "application/wasm"
)

const (
	ociPrefix           = "oci://"
	maxOCIManifestBytes = 1 << 20
)

type wasmConfig struct {
	Created      time.Time `json:"created"`
	Architecture string    `json:"architecture"`
	OS           string    `json:"os"`
	LayerDigests []string  `json:"layerDigests"`
}

// Pushed is what [Registry.Publish] did.
type Pushed struct {
	// Reference has the tag, and Digest is the artifact's.
	Reference, Digest string
	// Replaced is the digest of the artifact that had the tag before, if that held other bytes.
	Replaced string
}

// Publish stores a module as a Wasm OCI artifact, with Docker's credentials. Without a tag it
// takes the manifest's version. Unless force is set, it refuses to give a version other bytes, and
// to replace anything that is not a Wasm artifact. Other tags, such as "latest", move.
func (r *Registry) Publish(ctx context.Context, module *Module, force bool) (Pushed, error) {
	ctx, cancel := withTransferTimeout(ctx)
	defer cancel()
	version := strings.ReplaceAll(module.Manifest().Version, "+", "_") // a tag cannot hold a plus
	tag := cmp.Or(r.Reference.Reference, version)
	r.Reference.Reference = tag
	if r.Reference.ValidateReferenceAsTag() != nil {
		return Pushed{}, errors.New("the reference needs a tag, such as :1.0.0, or the module a version that can be one")
	}
	// A registry may refuse a token that can only pull from a repository that does not exist yet.
	ctx = auth.AppendRepositoryScope(ctx, r.Reference, auth.ActionPull, auth.ActionPush)
	pushed := Pushed{Reference: ociPrefix + r.Reference.String()}
	err := r.exchange(func() error {
		old, err := r.findArtifact(ctx)
		switch {
		case errors.Is(err, errdef.ErrNotFound):
		case errors.Is(err, errNotWasm) && !force:
			return errors.New("the tag names something other than a Wasm artifact: choose another, or pass --force")
		case err != nil && !errors.Is(err, errNotWasm):
			return err
		case old.layer.Digest.String() == "sha256:"+module.Digest:
			pushed.Digest = old.digest // another SOURCE_DATE_EPOCH must not change what the tag names
			return nil
		case !force && (tag == version || looksLikeVersion(tag)):
			return fmt.Errorf("this version is published already, with other bytes (%s): "+
				"raise the version, or pass --force to replace it", old.layer.Digest)
		default:
			pushed.Replaced = old.digest
		}
		pushed.Digest, err = r.upload(ctx, module)
		return err
	})
	if err != nil {
		return Pushed{}, fmt.Errorf("%s: %w", pushed.Reference, err)
	}
	return pushed, nil
}

func looksLikeVersion(tag string) bool {
	return strings.IndexAny(strings.TrimPrefix(tag, "v"), "0123456789") == 0
}

// upload stores a module under the registry's tag, and returns the artifact's digest.
func (r *Registry) upload(ctx context.Context, module *Module) (string, error) {
	blobs, manifest, err := pack(module)
	if err != nil {
		return "", err
	}
	for _, blob := range blobs {
		// The answer to a HEAD gives no reason for a refusal, so the upload is left to report it.
		if present, _ := r.Exists(ctx, blob.Descriptor); present {
			continue
		}
		if err := r.Push(ctx, blob.Descriptor, bytes.NewReader(blob.data)); err != nil {
			return "", err
		}
	}
	err = r.PushReference(ctx, manifest.Descriptor, bytes.NewReader(manifest.data), r.Reference.Reference)
	return manifest.Digest.String(), err
}

type blob struct {
	oci.Descriptor
	data []byte
}

func newBlob(mediaType string, data []byte) blob {
	return blob{content.NewDescriptorFromBytes(mediaType, data), data}
}

// pack does without oras.PackManifest, whose package compiles a large regular expression at
// every start of the program.
func pack(module *Module) (blobs []blob, manifest blob, err error) {
	about := module.Manifest()
	layer := newBlob(wasmLayerType, module.Wasm)
	if checkName(about.Name) == nil {
		layer.Annotations = map[string]string{oci.AnnotationTitle: about.Name + ".wasm"}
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
	r, err := n.OpenRegistry(source)
	if err != nil {
		return nil, err
	}
	fetch := func() error {
		found, err := r.findArtifact(ctx)
		if err != nil {
			return err
		}
		if found.layer.Size > engine.MaxModuleBytes {
			return errTooLarge
		}
		wasm, err = content.FetchAll(ctx, r.Blobs(), found.layer) // checks the size and the digest
		return err
	}
	err = r.exchange(fetch)
	if errors.Is(err, errRefused) {
		// Docker's login may have expired, and a public artifact needs none.
		r.Client = &auth.Client{Client: r.Client.(*auth.Client).Client}
		if r.exchange(fetch) == nil {
			return wasm, nil
		}
	}
	return wasm, err
}

// artifact is what a reference names.
type artifact struct {
	digest string
	layer  oci.Descriptor
}

var errNotWasm = errors.New("not a Wasm artifact")

// findArtifact reads the manifest that the reference names. With errNotWasm it gives the digest alone.
func (r *Registry) findArtifact(ctx context.Context) (artifact, error) {
	descriptor, body, err := r.FetchReference(ctx, r.Reference.ReferenceOrDefault())
	if err != nil {
		return artifact{}, err
	}
	defer func() { _ = body.Close() }()
	found := artifact{digest: descriptor.Digest.String()}
	if descriptor.Size > maxOCIManifestBytes {
		return found, fmt.Errorf("%w: its manifest is over 1MiB", errNotWasm)
	}
	data, err := content.ReadAll(body, descriptor)
	if err != nil {
		return found, err
	}
	var manifest oci.Manifest
	err = json.Unmarshal(data, &manifest)
	if err != nil || len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != wasmLayerType {
		return found, fmt.Errorf("%w: it must have exactly one layer, of type %s, as agent push makes",
			errNotWasm, wasmLayerType)
	}
	found.layer = manifest.Layers[0]
	return found, nil
}
