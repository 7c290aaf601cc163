package goal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

// What a [TurnRecord] keeps.
const (
	recordTextBytes = 500
	recordFiles     = 10
)

// What a [TurnRecord] has as its verdict if the turn was not judged.
const (
	turnRunning  = "running"
	turnCutShort = "cut_short"
	turnFailed   = "failed"
)

const processEnded = "Its process ended during the turn."

// TurnRecord is what happened in one turn.
type TurnRecord struct {
	// Sequence counts the turns of all the conversation's goals.
	Sequence int64  `json:"sequence"`
	GoalID   string `json:"goal_id"`
	// Number counts the goal's judged turns. A turn that is not judged shares it with the next.
	Number int       `json:"turn"`
	TurnID string    `json:"turn_id,omitempty"`
	Began  time.Time `json:"began"`
	// Verdict is a [Verdict], or else "running", "failed" or "cut_short".
	Verdict string `json:"verdict"`
	Reason  string `json:"reason,omitempty"`
	// PauseReason is set if the goal paused with this turn.
	PauseReason PauseReason `json:"pause_reason,omitempty"`
	Reply       string      `json:"reply,omitempty"`
	// Files are the first of the FileCount files that changed in the turn.
	Files     []string `json:"files,omitempty"`
	FileCount int      `json:"file_count,omitempty"`
	// Tokens and CostUSD include the judges' and hooks' calls. CostUSD is nil if a price is unknown.
	Tokens  int64    `json:"tokens"`
	CostUSD *float64 `json:"cost_usd"`
	Seconds float64  `json:"seconds"`
}

// String describes the turn on one line.
func (r TurnRecord) String() string {
	spent := spending(r.Tokens, r.CostUSD, r.Seconds)
	line := fmt.Sprintf("turn %d: %s (%s", r.Number, r.Verdict, spent.describe(Budget{}))
	if r.FileCount > 0 {
		line += ", " + plural(r.FileCount, "file") + " changed"
	}
	if r.PauseReason != "" {
		line += "; paused: " + string(r.PauseReason)
	}
	return strings.TrimSpace(line + ") " + clip.Line(r.Reason, 200))
}

// LastTurn is the latest turn, which is stored with the goal so that a kill loses none of it.
type LastTurn struct {
	TurnRecord
	// Epoch is the goal's when the turn began.
	Epoch int64 `json:"epoch"`
	// Spent is what the goal's counts have had of the turn.
	Spent Budget `json:"spent"`
}

// charge is a turn as far as it has come. It counts even if the goal has been paused meanwhile, and
// taking it again changes nothing.
type charge struct {
	turn LastTurn
	// changes is nil unless the files were looked at.
	changes *Changes
}

func (in charge) apply(m *machine) error {
	last, turn := m.LastTurn, in.turn
	if turn.GoalID != m.ID || turn.Epoch < last.Epoch {
		return ErrLate
	}
	if last.Epoch != turn.Epoch || !last.Began.Equal(turn.Began) {
		last = LastTurn{
			TurnRecord: TurnRecord{Sequence: last.Sequence + 1, Number: m.TotalTurns + 1, Verdict: turnRunning},
		}
	}
	m.Used = m.Used.plus(turn.Spent.minus(last.Spent))
	turn.Sequence, turn.Number = last.Sequence, last.Number
	turn.Verdict, turn.Reason, turn.PauseReason = last.Verdict, last.Reason, last.PauseReason
	turn.Tokens, turn.CostUSD = turn.Spent.Tokens, turn.Spent.dollars()
	turn.Seconds = turn.Spent.Time.Round(time.Millisecond).Seconds()
	m.LastTurn = turn
	if m.Epoch != turn.Epoch && turn.Verdict == turnRunning {
		m.endTurn(turnCutShort, cmp.Or(m.Message, "The goal moved on."))
		m.LastTurn.PauseReason = m.PauseReason
	}
	if in.changes != nil {
		m.Changes = *in.changes
	}
	return nil
}

// endTurn completes the record of the turn in progress, if there is one.
func (m *machine) endTurn(verdict, reason string) {
	if m.LastTurn.Verdict == turnRunning {
		m.LastTurn.Verdict, m.LastTurn.Reason = verdict, clip.Brief(reason, recordTextBytes)
		m.turnEnded = true
	}
}

// dropTurn ends a turn that says nothing about the goal.
type dropTurn struct{ reason string }

func (in dropTurn) apply(m *machine) error {
	m.endTurn(turnFailed, in.reason)
	return nil
}

// archiveTurn records the turn that is about to make way for the next.
func (d *Driver) archiveTurn(ctx context.Context, before, after *Goal) error {
	archive, ok := d.Store.(Archive)
	last := before.LastTurn.TurnRecord
	if !ok || last.Sequence == 0 || last.Sequence == after.LastTurn.Sequence {
		return nil
	}
	data, err := json.Marshal(last)
	if err != nil {
		return err
	}
	return archive.SaveGoalTurn(ctx, d.Conversation, last.Sequence, data)
}

// Turns returns the turns of all the goals that a conversation has had, oldest first. A store that is
// no [Archive] has only the last.
func Turns(ctx context.Context, s Store, conversation string) (turns []TurnRecord, err error) {
	g, err := Load(ctx, s, conversation)
	last := g.LastTurn.TurnRecord
	if err != nil || last.Sequence == 0 {
		return nil, err
	}
	var stored [][]byte
	if archive, ok := s.(Archive); ok {
		stored, err = archive.GoalTurns(ctx, conversation)
	}
	if err != nil {
		return nil, err
	}
	for _, data := range stored {
		var turn TurnRecord
		if err := json.Unmarshal(data, &turn); err != nil {
			return nil, fmt.Errorf("a turn's record in conversation %s is damaged: %w", conversation, err)
		}
		if turn.Sequence < last.Sequence {
			turns = append(turns, turn)
		}
	}
	if last.Verdict == turnRunning {
		var running bool
		running, err = s.GoalLeased(ctx, g.ID)
		if !running {
			last.Verdict, last.Reason = turnCutShort, processEnded
		}
	}
	return append(turns, last), err
}
