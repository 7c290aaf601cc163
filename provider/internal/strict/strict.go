// Package strict has the rules that servers hold every request to, whatever its API. Scripts and
// the test server share them.
package strict

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strings"
)

// Kind is the part that a block plays in the rules.
type Kind int

// The kinds of block.
const (
	Content  Kind = iota // text, an image or a document
	Thinking             // reasoning that the server signed
	Call
	Result
)

// Block is one piece of a message.
type Block struct {
	// Role is user for a result. Blocks of roles other than user and assistant may stand anywhere.
	Role string
	Kind Kind
	// ID joins a call and its result. For thinking, it is the signature.
	ID   string
	Text string
}

// Tool is a tool that is offered.
type Tool struct{ Name, Definition string }

// Request is a model's input, in the order in which it reads it.
type Request struct {
	Tools  []Tool
	Blocks []Block
}

// Checker holds a request to the rules block by block, so that it can go on where the request grows.
type Checker struct {
	// unbound lets thinking follow any prefix.
	unbound bool
	err     error

	blocks   int
	lastRole string
	called   map[string]bool
	owed     []string
	// prefix covers all but thinking, and previous is the signature of the last thinking.
	prefix   hash.Hash
	previous string
}

// NewChecker starts on a request. Unless unbound is set, it refuses thinking after a changed prefix,
// or after a gap in the thinking. The oldest may be left out.
func NewChecker(r Request, unbound bool) *Checker {
	c := &Checker{unbound: unbound, err: checkTools(r.Tools), called: map[string]bool{}, prefix: sha256.New()}
	for _, tool := range r.Tools {
		Block{ID: tool.Name, Text: tool.Definition}.addTo(c.prefix)
	}
	c.Add(r.Blocks)
	return c
}

func checkTools(tools []Tool) error {
	name := regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
	seen := map[string]bool{}
	for i, tool := range tools {
		if len(tool.Name) > 64 || !name.MatchString(tool.Name) {
			return fmt.Errorf("tools.%d.name: %.80q should match pattern '^[a-zA-Z0-9_-]{1,64}$'", i, tool.Name)
		}
		if seen[tool.Name] {
			return fmt.Errorf("tools: tool names must be unique, and %s is not", tool.Name)
		}
		seen[tool.Name] = true
	}
	return nil
}

// Add appends blocks to the request.
func (c *Checker) Add(blocks []Block) {
	for _, block := range blocks {
		c.err = cmp.Or(c.err, c.checkOrder(block), c.checkSignature(block))
		c.blocks++
	}
}

// Err returns the first rule that the request breaks if it ends here. Size is not checked.
func (c *Checker) Err() error {
	switch {
	case c.err != nil:
		return c.err
	case len(c.owed) > 0:
		return unanswered(c.owed)
	case c.lastRole != "user":
		return errors.New("messages: the conversation must end with a user message")
	}
	return nil
}

func (c *Checker) checkOrder(block Block) error {
	switch {
	case block.Role != "user" && block.Role != "assistant":
		return nil
	case c.lastRole == "" && block.Role != "user":
		return errors.New("messages: the first message must use the user role")
	case block.Kind == Result:
		i := slices.Index(c.owed, block.ID)
		if i < 0 {
			return fmt.Errorf("messages: the tool result %s has no call in the previous message", block.ID)
		}
		c.owed = slices.Delete(c.owed, i, i+1)
	case len(c.owed) > 0 && (block.Role == "user" || c.lastRole == "user"):
		return unanswered(c.owed)
	case block.Kind == Call && (block.ID == "" || c.called[block.ID]):
		return fmt.Errorf("messages: tool calls need unique ids, and %q is not", block.ID)
	case block.Kind == Call:
		c.called[block.ID] = true
		c.owed = append(c.owed, block.ID)
	}
	c.lastRole = block.Role
	return nil
}

func unanswered(ids []string) error {
	return fmt.Errorf("messages: tool calls were found without results immediately after: %s", strings.Join(ids, ", "))
}

// ErrSignature is thinking that no [Checker.Signer] signed, or that has lost its place.
var ErrSignature = errors.New("Invalid `signature` in `thinking` block") //nolint:staticcheck // Anthropic's words

func (c *Checker) checkSignature(block Block) error {
	if block.Kind != Thinking {
		block.addTo(c.prefix)
		return nil
	}
	signed := strings.Split(block.ID, ".")
	if len(signed) != 3 || signed[0] != Digest(block.Text) {
		return fmt.Errorf("block %d: %w", c.blocks, ErrSignature)
	}
	if !c.unbound && (signed[1] != sum(c.prefix) || c.previous != "" && signed[2] != Digest(c.previous)) {
		return fmt.Errorf("block %d: %w. The block is bound to a different conversation", c.blocks, ErrSignature)
	}
	c.previous = block.ID
	return nil
}

// Signer returns a function that signs the thinking that starts a reply to the request so far. A
// signature holds digests of the text, of all that came before but thinking, and of the thinking before it.
func (c *Checker) Signer() func(thinking string) string {
	place := "." + sum(c.prefix) + "." + Digest(c.previous)
	return func(thinking string) string { return Digest(thinking) + place }
}

func (b Block) addTo(h hash.Hash) {
	_, _ = fmt.Fprintf(h, "%s %d %s %d %s", b.Role, b.Kind, b.ID, len(b.Text), b.Text)
}

// Digest returns a short hash of text.
func Digest(text string) string {
	h := sha256.Sum256([]byte(text))
	return hex.EncodeToString(h[:8])
}

func sum(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)[:8]) }
