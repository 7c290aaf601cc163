package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// PushBundle stores files, by their paths, as a bundle.
func (r *Registry) PushBundle(ctx context.Context, files map[string][]byte, force bool) (Pushed, error) {
	manifest, err := bundle.Pack(files)
	if err != nil {
		return Pushed{}, err
	}
	blobs := []blob{newBlob(bundle.ConfigType, []byte(bundle.Config))}
	for _, data := range files {
		file := newBlob("application/octet-stream", data)
		if !slices.ContainsFunc(blobs, func(other blob) bool { return other.Digest == file.Digest }) {
			blobs = append(blobs, file)
		}
	}
	return r.publish(ctx, force, publication{
		kind: "bundle", blobs: blobs, manifest: newBlob(bundle.ManifestType, manifest),
		content: func(manifest []byte) (string, error) {
			_, err := bundle.Parse(manifest)
			return "sha256:" + bundle.Sum(manifest), err
		},
	})
}

// Bundle copies a bundle into a store, and returns its reference with its digest. It fetches only the
// files that are missing or damaged, and asks nothing for a pinned bundle that is whole.
func (n Network) Bundle(ctx context.Context, source string, store bundle.Store) (bundle.Reference, error) {
	ctx, cancel := withTransferTimeout(ctx)
	defer cancel()
	reference, err := bundle.ParseReference(source)
	if err != nil || reference.Digest != "" && store.Has(reference.Digest) {
		return reference, err
	}
	r, err := n.Open(source)
	if err != nil {
		return reference, err
	}
	err = r.read(func() error {
		manifest, err := r.fetchManifest(ctx)
		if err != nil {
			return err
		}
		if manifest.data == nil {
			return bundle.ErrNotBundle
		}
		found := bundle.Sum(manifest.data)
		if reference.Digest != "" && found != reference.Digest {
			return fmt.Errorf("the registry sent a bundle with another digest, sha256:%s", found)
		}
		reference.Digest = found
		return store.Save(manifest.data, func(_ string, file bundle.Blob) ([]byte, error) {
			layer := oci.Descriptor{MediaType: file.MediaType, Digest: digest.Digest(file.Digest), Size: file.Size}
			return content.FetchAll(ctx, r.Blobs(), layer) // checks the size and the digest
		})
	})
	return reference, err
}
