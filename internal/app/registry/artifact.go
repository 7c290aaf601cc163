package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

type blob struct {
	oci.Descriptor
	data []byte
}

func newBlob(mediaType string, data []byte) blob {
	return blob{content.NewDescriptorFromBytes(mediaType, data), data}
}

// fetchManifest reads the manifest that the reference names. One that is too large has no data.
func (r *Registry) fetchManifest(ctx context.Context) (blob, error) {
	descriptor, body, err := r.FetchReference(ctx, r.Reference.ReferenceOrDefault())
	if err != nil {
		return blob{}, err
	}
	defer func() { _ = body.Close() }()
	if descriptor.Size > bundle.MaxManifestBytes {
		return blob{Descriptor: descriptor}, nil
	}
	data, err := content.ReadAll(body, descriptor) // checks the size and the digest
	return blob{descriptor, data}, err
}

// Pushed is what a push did.
type Pushed struct {
	// Reference has the tag, and Digest is the artifact's.
	Reference, Digest string
	// Replaced is the digest of the artifact that had the tag before, if that held other bytes.
	Replaced string
}

// publication is an artifact that is ready to be pushed.
type publication struct {
	kind string
	// version is the default tag.
	version  string
	blobs    []blob
	manifest blob
	// content returns the digest of what a manifest holds, and fails for one of another kind.
	content func(manifest []byte) (string, error)
}

// publish uses Docker's credentials. Unless force is set, it refuses to give a version other bytes, and
// to replace an artifact of another kind. Other tags, such as "latest", move.
func (r *Registry) publish(ctx context.Context, force bool, p publication) (Pushed, error) {
	ctx, cancel := withTransferTimeout(ctx)
	defer cancel()
	tag := cmp.Or(r.Reference.Reference, p.version)
	r.Reference.Reference = tag
	if r.Reference.ValidateReferenceAsTag() != nil {
		return Pushed{}, errors.New("the reference needs a tag, such as :1.0.0, unless a module's version can be one")
	}
	ours, err := p.content(p.manifest.data)
	if err != nil {
		return Pushed{}, err
	}
	// A registry may refuse a token that can only pull from a repository that does not exist yet.
	ctx = auth.AppendRepositoryScope(ctx, r.Reference, auth.ActionPull, auth.ActionPush)
	pushed := Pushed{Reference: bundle.Scheme + r.Reference.String(), Digest: p.manifest.Digest.String()}
	err = r.exchange(func() error {
		old, err := r.fetchManifest(ctx)
		theirs, otherKind := p.content(old.data)
		switch {
		case errors.Is(err, errdef.ErrNotFound):
		case err != nil:
			return err
		case otherKind != nil && !force:
			return fmt.Errorf("the tag names something other than a %s: choose another, or pass --force", p.kind)
		case theirs == ours:
			pushed.Digest = old.Digest.String()
			return nil
		case !force && (tag == p.version || looksLikeVersion(tag)):
			return fmt.Errorf("this version is published already, with other bytes (%s): "+
				"raise the version, or pass --force to replace it", theirs)
		default:
			pushed.Replaced = old.Digest.String()
		}
		return r.upload(ctx, p)
	})
	if err != nil {
		return Pushed{}, fmt.Errorf("%s: %w", pushed.Reference, err)
	}
	return pushed, nil
}

func (r *Registry) upload(ctx context.Context, p publication) error {
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(bundle.Transfers)
	for _, blob := range p.blobs {
		group.Go(func() error {
			// The answer to a HEAD gives no reason for a refusal, so the upload is left to report it.
			if present, _ := r.Exists(sending, blob.Descriptor); present {
				return nil
			}
			return r.Push(sending, blob.Descriptor, bytes.NewReader(blob.data))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return r.PushReference(ctx, p.manifest.Descriptor, bytes.NewReader(p.manifest.data), r.Reference.Reference)
}
