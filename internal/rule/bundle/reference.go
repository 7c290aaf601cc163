package bundle

import (
	"errors"
	"strings"
)

// Scheme starts a reference.
const Scheme = "oci://"

// Reference names an artifact in a registry, as in oci://ghcr.io/acme/policy:1.2.0@sha256:5c1f….
type Reference struct {
	// Repository starts with the registry.
	Repository string
	Tag        string
	// Digest is the pin, in hex.
	Digest string
}

// IsReference reports whether text starts with the scheme.
func IsReference(text string) bool {
	return len(text) >= len(Scheme) && strings.EqualFold(text[:len(Scheme)], Scheme)
}

const (
	digits       = "0123456789"
	lower        = "abcdefghijklmnopqrstuvwxyz"
	alphanumeric = digits + lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	maxNameBytes = 255
	maxTagBytes  = 128
)

// ParseReference reads a reference, with or without its scheme. No error quotes it, since it may hold a
// password. The registry client's own parser compiles regular expressions, which every load would pay for.
func ParseReference(text string) (Reference, error) {
	if IsReference(text) {
		text = text[len(Scheme):]
	}
	host, rest, _ := strings.Cut(text, "/")
	rest, pin, pinned := strings.Cut(rest, "@")
	name, tag, tagged := strings.Cut(rest, ":")
	digest, isSHA256 := strings.CutPrefix(strings.ToLower(pin), "sha256:")
	const remedy = ": write it as oci://ghcr.io/team/name:1.0.0, in lower case"
	switch {
	case strings.Contains(host, "@"):
		return Reference{}, errors.New("a reference cannot hold a login: use docker login")
	case !consistsOf(host, alphanumeric+".-:[]", maxNameBytes), !strings.ContainsAny(host, ".:") && host != "localhost":
		// Without the second test, "team/hook" would go to a machine named team.
		return Reference{}, errors.New("it names no registry" + remedy)
	case !consistsOf(name, digits+lower+"._-/", maxNameBytes):
		return Reference{}, errors.New("the repository's name is not valid" + remedy)
	case tagged && !consistsOf(tag, alphanumeric+"._-", maxTagBytes):
		return Reference{}, errors.New("the tag is not valid" + remedy)
	case pinned && (!isSHA256 || !isDigest(digest)):
		return Reference{}, errors.New("the digest must be sha256: and 64 hexadecimal digits, as agent push prints it")
	}
	return Reference{Repository: strings.ToLower(host) + "/" + name, Tag: tag, Digest: digest}, nil
}

func consistsOf(text, characters string, limit int) bool {
	return text != "" && len(text) <= limit && strings.Trim(text, characters) == ""
}

func isDigest(text string) bool { return len(text) == 64 && consistsOf(text, digits+"abcdef", 64) }

func (r Reference) String() string {
	text := Scheme + r.Repository
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@sha256:" + r.Digest
	}
	return text
}

// Unpinned returns r without its digest.
func (r Reference) Unpinned() Reference { return Reference{Repository: r.Repository, Tag: r.Tag} }
