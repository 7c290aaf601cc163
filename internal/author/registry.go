package author

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"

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

// Push publishes a module as a Wasm OCI artifact, with Docker's credentials. Without a tag it
// takes the manifest's version. It returns the reference with its tag, and the artifact's digest,
// which is the same whenever the module is.
func (n Network) Push(ctx context.Context, module *Module, target string) (reference, digest string, err error) {
	ctx, cancel := withTransferTimeout(ctx)
	defer cancel()
	repository, err := n.repository(target)
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", target, err)
	}
	if tag := &repository.Reference.Reference; *tag == "" {
		*tag = strings.ReplaceAll(module.Manifest().Version, "+", "_") // a tag cannot hold a plus
	}
	if repository.Reference.ValidateReferenceAsTag() != nil {
		return "", "", fmt.Errorf("%s needs a tag, such as :1.0.0, or the module a version that can be one", target)
	}
	reference = ociPrefix + repository.Reference.String()
	blobs, manifest, err := pack(module)
	if err != nil {
		return "", "", err
	}
	err = talk(repository, func() error {
		for _, blob := range blobs {
			present, err := repository.Exists(ctx, blob.Descriptor)
			if err == nil && !present {
				err = repository.Push(ctx, blob.Descriptor, bytes.NewReader(blob.data))
			}
			if err != nil {
				return err
			}
		}
		return repository.PushReference(ctx, manifest.Descriptor, bytes.NewReader(manifest.data), repository.Reference.Reference)
	})
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", reference, err)
	}
	return reference, manifest.Digest.String(), nil
}

// CheckReference says what is wrong with a registry reference, without asking the registry.
func CheckReference(reference string) error {
	if _, err := (Network{}).repository(reference); err != nil {
		return fmt.Errorf("%s: %w", reference, err)
	}
	return nil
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
		Created: time.Unix(seconds, 0).UTC(), Architecture: "wasm", OS: "wasip1", LayerDigests: []string{layer.Digest.String()},
	})
	if err != nil {
		return nil, blob{}, err
	}
	annotations := map[string]string{oci.AnnotationTitle: about.Name, oci.AnnotationVersion: about.Version, oci.AnnotationDescription: about.Description}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	config := newBlob(wasmConfigType, settings)
	data, err := json.Marshal(oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: config.Descriptor, Layers: []oci.Descriptor{layer.Descriptor}, Annotations: annotations,
	})
	return []blob{config, layer}, newBlob(oci.MediaTypeImageManifest, data), err
}

func (n Network) pull(ctx context.Context, source string) (wasm []byte, err error) {
	repository, err := n.repository(source)
	if err != nil {
		return nil, err
	}
	err = talk(repository, func() error {
		layer, err := findLayer(ctx, repository)
		if err == nil {
			wasm, err = content.FetchAll(ctx, repository.Blobs(), layer) // checks the size and the digest
		}
		return err
	})
	return wasm, err
}

func findLayer(ctx context.Context, repository *remote.Repository) (oci.Descriptor, error) {
	var none oci.Descriptor
	descriptor, body, err := repository.FetchReference(ctx, repository.Reference.ReferenceOrDefault())
	if err != nil {
		return none, err
	}
	defer func() { _ = body.Close() }()
	if descriptor.Size > maxOCIManifestBytes {
		return none, errors.New("not a Wasm artifact: its manifest is over 1MiB")
	}
	data, err := content.ReadAll(body, descriptor)
	if err != nil {
		return none, err
	}
	var manifest oci.Manifest
	if json.Unmarshal(data, &manifest) != nil || len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != wasmLayerType {
		return none, errors.New("not a Wasm artifact: it must have exactly one layer, of type " + wasmLayerType + ", as agent push makes")
	}
	if manifest.Layers[0].Size > engine.MaxModuleBytes {
		return none, errTooLarge
	}
	return manifest.Layers[0], nil
}

func (n Network) repository(reference string) (*remote.Repository, error) {
	if scheme, rest, found := strings.Cut(reference, "://"); found && strings.EqualFold(scheme, "oci") {
		reference = rest
	}
	repository, err := remote.NewRepository(reference)
	// Without this, "team/hook" would go to a host named team.
	if err == nil && !strings.ContainsAny(repository.Reference.Registry, ".:") && repository.Reference.Registry != "localhost" {
		err = errors.New("it names no registry")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: write it as oci://ghcr.io/team/hook:1.0.0, in lower case", err)
	}
	client := n.client()
	client.Transport = retry.NewTransport(client.Transport)
	repository.PlainHTTP = n.PlainHTTP
	repository.Client = &auth.Client{Client: client, Cache: auth.NewCache(), Credential: dockerCredential}
	return repository, nil
}

// dockerCredential reads Docker's file only when a registry asks who we are.
func dockerCredential(ctx context.Context, registry string) (auth.Credential, error) {
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential, err
	}
	return credentials.Credential(store)(ctx, registry)
}

// talk runs an exchange with a registry, and explains its errors. As with Docker, a registry on
// this machine need not have TLS.
func talk(repository *remote.Repository, exchange func() error) error {
	err := exchange()
	if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(repository.Reference.Registry) {
		repository.PlainHTTP = true
		err = exchange()
	}
	refusal, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, auth.ErrBasicCredentialNotFound),
		answered && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return fmt.Errorf("the registry refused access: check the name, and run docker login %s", repository.Reference.Registry)
	case errors.Is(err, errdef.ErrNotFound):
		return errors.New("the registry does not have it: check the name and the tag")
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("the registry speaks plain http, and %w", errPlainHTTP)
	}
	return withoutURL(err)
}

func isLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}
