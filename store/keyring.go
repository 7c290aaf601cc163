package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

// ErrSecretsKey is in every error that says a key of tenants' secrets is missing or cannot be read.
var ErrSecretsKey = errors.New("the secrets' key")

const (
	secretsKeyBytes = 32
	maxKeyFileBytes = 64 << 10
)

// NewSecretsKey returns a random key, as [SecretKeys] takes it.
func NewSecretsKey() string {
	key := make([]byte, secretsKeyBytes)
	_, _ = rand.Read(key) // it never fails
	return hex.EncodeToString(key)
}

// secretsKey encrypts with AES-256-GCM. The database knows it by its id, a hash.
type secretsKey struct {
	id   string
	aead cipher.AEAD
}

func (k *secretsKey) seal(tenant, name, value string) []byte {
	return k.aead.Seal(nil, nil, []byte(value), []byte(tenant+"\x00"+name))
}

// open returns "" for bytes that were changed, or that belong to another tenant or name.
func (k *secretsKey) open(tenant, name string, sealed []byte) string {
	value, _ := k.aead.Open(nil, nil, sealed, []byte(tenant+"\x00"+name))
	return string(value)
}

// keyring is the keys that this process was given. The newest is the last.
type keyring struct {
	keys []*secretsKey
	// place says where they came from, for messages.
	place string
}

// find returns the key with an id, or an error that says it is missing.
func (r keyring) find(id string) (*secretsKey, error) {
	if i := slices.IndexFunc(r.keys, func(key *secretsKey) bool { return key.id == id }); i >= 0 {
		return r.keys[i], nil
	}
	found := "no key was given"
	if len(r.keys) > 0 {
		found = "it is not among the keys in " + r.place
	} else if r.place != "" {
		found = "there is none at " + r.place
	}
	return nil, fmt.Errorf("%w is missing: the database needs the key with the id %s, and %s. Restore its file, "+
		"or give it with --secrets-key-file or AGENT_SECRETS_KEY; if it is lost for good, see agent tenant key reset",
		ErrSecretsKey, id, found)
}

// parseKeys reads keys in hex or base64, with blanks or commas between them and comments after '#'.
// Its error never quotes the text.
func parseKeys(text, place string) (keyring, error) {
	ring := keyring{place: place}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		for _, word := range strings.Fields(strings.ReplaceAll(line, ",", " ")) {
			raw, err := hex.DecodeString(word)
			if err != nil {
				raw, err = base64.StdEncoding.DecodeString(word)
			}
			if err != nil || len(raw) != secretsKeyBytes {
				return ring, fmt.Errorf("%w in line %d of %s is not %d bytes in hex or base64: "+
					"agent tenant key new prints one", ErrSecretsKey, i+1, place, secretsKeyBytes)
			}
			block, err := aes.NewCipher(raw)
			if err != nil {
				return ring, err
			}
			aead, err := cipher.NewGCMWithRandomNonce(block)
			if err != nil {
				return ring, err
			}
			sum := sha256.Sum256(append([]byte("wasmhooks secrets key id "), raw...))
			ring.keys = append(ring.keys, &secretsKey{id: hex.EncodeToString(sum[:6]), aead: aead})
		}
	}
	return ring, nil
}

func (f *sqliteFile) secretsKeyPath() string { return f.path + "-secrets-key" }

// ownKeyFile is where an SQLite database that was given no key makes its own. For any other it is "".
func (s *Store) ownKeyFile() string {
	if file, ok := s.backend.(*sqliteFile); ok && s.Keys == (SecretKeys{}) {
		return file.secretsKeyPath()
	}
	return ""
}

// keyring reads the file at every use, so a key that is added to it needs no restart.
func (s *Store) keyring() (keyring, error) {
	text, place, own := s.Keys.Text, s.Keys.File, s.ownKeyFile()
	switch {
	case own != "":
		place = own
	case place == "" && text == "":
		return keyring{}, nil
	}
	if place == "" {
		place = "AGENT_SECRETS_KEY"
	} else {
		data, err := textfile.Read(place, maxKeyFileBytes)
		if err != nil && (own == "" || !errors.Is(err, fs.ErrNotExist)) {
			return keyring{}, fmt.Errorf("%w cannot be read: %w", ErrSecretsKey, err)
		}
		text = string(data)
	}
	ring, err := parseKeys(text, place)
	if err == nil && len(ring.keys) == 0 && own == "" {
		err = fmt.Errorf("%w is not in %s, which is empty: agent tenant key new prints one", ErrSecretsKey, place)
	}
	return ring, err
}

// addOwnKey returns once a new key is on the disk. The caller's transaction keeps other processes out.
func (s *Store) addOwnKey() (keyring, error) {
	path := s.ownKeyFile()
	text, err := textfile.Read(path, maxKeyFileBytes)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		keys := strings.TrimSpace(strings.TrimSpace(string(text)) + "\n" + NewSecretsKey())
		err = maybe.WriteFile(path, []byte(keys+"\n"), 0o600)
	}
	if err == nil {
		err = syncDir(filepath.Dir(path))
	}
	if err != nil {
		return keyring{}, fmt.Errorf("%w cannot be made: %w", ErrSecretsKey, err)
	}
	return s.keyring()
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" { // it cannot sync a folder
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
