package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

// A record's facts are all that a filter or a count needs of it, so that neither reads records. They
// are one cell for each column from shapesColumn on, but for the time. Their encoding is stored.

const (
	// keySize is the length of a hash that stands for an id.
	keySize = 8
	// shortKeySize is enough for the short form of an event_id.
	shortKeySize = 4
	// maxName is the length beyond which a name is cut.
	maxName = 256
)

// shape is what many records have in common: the kind of event, and what each hook made of it.
type shape struct {
	event    abi.EventName
	tool     string
	decision abi.Decision
	// answer is empty unless the record has one. It is Ask if nobody answered.
	answer abi.Decision
	// shown is the verdict that an observer was told had been applied.
	shown verdict
	hooks []hookShape

	picked bool
	// counted is nil until a summary has met the shape.
	counted *countedShape
}

type hookShape struct {
	name, rule       string
	decision         abi.Decision
	failed, observed bool
}

// delivery reports whether the record is an observer's, so that the decision was not applied.
func (s *shape) delivery() bool {
	return len(s.hooks) == 1 && s.hooks[0].observed
}

// isAnswer reports whether the record is of a person's answer, and not of an event.
func (s *shape) isAnswer() bool { return s.answer != "" && len(s.hooks) == 0 }

func (s *shape) failed() bool {
	return slices.ContainsFunc(s.hooks, func(h hookShape) bool { return h.failed })
}

const originNames = 4

// origin has a record's person, machine, repository and version of the policy.
type origin struct {
	names [originNames]string

	picked bool
	// place is 0 until a summary has met the origin.
	place uint32
}

// EventKey is the same for all records of one event. A Stop is judged first and observed later,
// and the two halves need not share an event_id.
func EventKey(r *engine.Record) string {
	if r.EventName == abi.Stop && gjson.GetBytes(r.Event, "turn_id").Str != "" {
		return gjson.GetBytes(r.Event, "[session_id,turn_id,stop_blocks]").Raw
	}
	return r.EventID
}

func encodeFacts(r *engine.Record, conversation string) []byte {
	facts, cell := make([]byte, 0, 192), make([]byte, 0, 256)
	cell = appendNames(cell, string(r.EventName), r.ToolName, string(r.Outcome.Decision), string(answerOf(r)))
	cell = binary.AppendVarint(cell, int64(shownVerdict(r)))
	for i := range r.Outcome.Hooks {
		h := &r.Outcome.Hooks[i]
		cell = appendNames(cell, h.Name, h.Rule, string(h.Decision))
		cell = appendFlags(cell, h.Failure != "", h.Observed)
	}
	facts = appendCell(facts, cell)
	facts = appendCell(facts, appendNames(cell[:0], r.User, r.Machine, r.Repository, r.PolicyVersion))
	cell = cell[:0]
	for i := range r.Outcome.Hooks {
		cell = binary.AppendVarint(cell, min(max(r.Outcome.Hooks[i].Micros, 0), 1<<36))
	}
	facts = appendCell(facts, cell)
	facts = appendCell(facts, appendKey(cell[:0], EventKey(r)))
	shortID := shortKeyOf(approval.ShortID(r.EventID))
	facts = appendCell(facts, shortID[:])
	facts = appendCell(facts, appendKey(cell[:0], r.SessionID))
	return appendCell(facts, appendKey(cell[:0], conversation))
}

func answerOf(r *engine.Record) abi.Decision {
	switch answer := r.Outcome.Answer; {
	case answer == nil:
		return ""
	case answer.Decision == abi.Allow:
		return abi.Allow
	case answer.By == "":
		return abi.Ask
	}
	return abi.Block
}

func shownVerdict(r *engine.Record) verdict {
	if len(r.Outcome.Hooks) == 0 || !r.Outcome.Hooks[0].Observed {
		return passed
	}
	outcome := gjson.GetBytes(r.Event, "outcome")
	return verdictOf(abi.Decision(outcome.Get("decision").Str), outcome.Get("failed").Bool())
}

func decodeShape(from cursor) *shape {
	decision := func() abi.Decision { return cmp.Or(abi.Decision(from.cell()), abi.Pass) }
	s := &shape{event: abi.EventName(from.cell()), tool: string(from.cell()), decision: decision()}
	s.answer = abi.Decision(from.cell())
	s.shown = verdict(from.number())
	for len(from) > 0 {
		h := hookShape{name: string(from.cell()), rule: string(from.cell()), decision: decision()}
		h.failed, h.observed = from.flags()
		s.hooks = append(s.hooks, h)
	}
	return s
}

func decodeOrigin(from cursor) *origin {
	var o origin
	for i := range o.names {
		o.names[i] = string(from.cell())
	}
	return &o
}

// indexedName keeps long names apart by their hash. Its result is its own indexed name.
func indexedName(name string) string {
	if len(name) <= maxName {
		return name
	}
	return fmt.Sprintf("%s...%x", clip.Head(name, maxName-len("...")-2*keySize), appendKey(nil, name))
}

func appendCell[T string | []byte](to []byte, cell T) []byte {
	return append(binary.AppendVarint(to, int64(len(cell))), cell...)
}

func appendNames(to []byte, names ...string) []byte {
	for _, name := range names {
		to = appendCell(to, indexedName(name))
	}
	return to
}

func appendFlags(to []byte, first, second bool) []byte {
	var bits int64
	if first {
		bits |= 1
	}
	if second {
		bits |= 2
	}
	return binary.AppendVarint(to, bits)
}

func appendKey(to []byte, id string) []byte {
	h := fnv.New64a()
	_, _ = h.Write([]byte(id))
	return binary.LittleEndian.AppendUint64(to, h.Sum64())
}

// shortKey stands for the short form of an event_id. Several may have the same.
type shortKey [shortKeySize]byte

func shortKeyOf(shortID string) shortKey { return shortKey(appendKey(nil, shortID)) }

// cursor reads what the functions above append. Past its end, or in damaged data, it gives zeros.
type cursor []byte

func (c *cursor) number() int64 {
	value, size := binary.Varint(*c)
	if size <= 0 {
		size = len(*c)
	}
	*c = (*c)[size:]
	return value
}

func (c *cursor) take(size int64) []byte {
	size = min(max(size, 0), int64(len(*c)))
	taken := (*c)[:size]
	*c = (*c)[size:]
	return taken
}

func (c *cursor) cell() []byte { return c.take(c.number()) }

func (c *cursor) flags() (first, second bool) {
	bits := c.number()
	return bits&1 != 0, bits&2 != 0
}

// appendNumbers reads all that is left. It is what most of a count's time goes to.
func (c cursor) appendNumbers(to []int64) []int64 {
	var bits, shift uint64
	for _, b := range c {
		bits |= uint64(b&0x7f) << (shift & 63)
		shift += 7
		if b < 0x80 {
			to = append(to, int64(bits>>1)^-int64(bits&1))
			bits, shift = 0, 0
		}
	}
	return to
}
