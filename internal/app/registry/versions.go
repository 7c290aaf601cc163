package registry

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

const maxTags = 100_000

// Newest returns the source to move a pin to, without a digest. A version leads to the highest that the
// repository has. Any other tag, and a URL, lead to what they name now.
func (n Network) Newest(ctx context.Context, source string) (string, error) {
	if !bundle.IsReference(source) {
		return source, nil
	}
	reference, err := bundle.ParseReference(source)
	if err != nil {
		return "", err
	}
	// A bare digest may have no "latest" beside it.
	if looksLikeVersion(reference.Tag) || reference.Tag == "" {
		tags, err := n.tags(ctx, source)
		if err != nil {
			return "", err
		}
		reference.Tag = newestTag(reference.Tag, tags)
	}
	return reference.Unpinned().String(), nil
}

func (n Network) tags(ctx context.Context, source string) (tags []string, err error) {
	ctx, cancel := withTransferTimeout(ctx)
	defer cancel()
	r, err := n.Open(source)
	if err != nil {
		return nil, err
	}
	err = r.read(func() error {
		return r.Tags(ctx, "", func(page []string) error {
			tags = append(tags, page...)
			if len(tags) > maxTags {
				return fmt.Errorf("the repository has over %d tags: name the one to move to", maxTags)
			}
			return nil
		})
	})
	return tags, err
}

func looksLikeVersion(tag string) bool {
	return strings.IndexAny(strings.TrimPrefix(tag, "v"), "0123456789") == 0
}

// newestTag returns the highest release that has as many numbers as current, so that 1.2.0 never leads to
// a build number or a pre-release.
func newestTag(current string, tags []string) string {
	if current == "" && slices.Contains(tags, "latest") {
		return current
	}
	best := current
	highest, isRelease := parseVersion(current)
	length := len(highest)
	for _, tag := range tags {
		numbers, released := parseVersion(tag)
		order := slices.Compare(numbers, highest)
		if released && (len(numbers) == length || current == "") && (order > 0 || order == 0 && !isRelease) {
			best, highest, isRelease = tag, numbers, true
		}
	}
	return best
}

// parseVersion reads a tag such as v1.2.0, 1.2.0-rc1, or 1.2.0_7 for the version 1.2.0+7.
func parseVersion(tag string) (numbers []uint64, isRelease bool) {
	tag, _, _ = strings.Cut(strings.TrimPrefix(tag, "v"), "_")
	tag, _, isEarly := strings.Cut(tag, "-")
	for part := range strings.SplitSeq(tag, ".") {
		number, err := strconv.ParseUint(part, 10, 64)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, number)
	}
	return numbers, !isEarly
}
