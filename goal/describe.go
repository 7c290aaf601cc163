package goal

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Report is a goal as people and their scripts see it.
type Report struct {
	ConversationID string `json:"conversation_id"`
	GoalID         string `json:"goal_id"`
	GoalText       string `json:"goal_text"`
	abi.GoalState
	// Running says that a process drives the goal. A live goal without one was cut short.
	Running    bool     `json:"running"`
	Message    string   `json:"message,omitempty"`
	Summary    string   `json:"summary,omitempty"`
	TotalTurns int      `json:"total_turns"`
	Criteria   []string `json:"criteria,omitempty"`
	Gates      []string `json:"gates,omitempty"`
	WaitingFor *Barrier `json:"waiting_for,omitempty"`
	Origin
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
}

func (g *Goal) report(conversation string, running bool) Report {
	r := Report{
		ConversationID: conversation, GoalID: g.ID, GoalText: g.Text, GoalState: g.Snapshot(), Running: running && g.Status.Live(),
		Message: g.Message, TotalTurns: g.TotalTurns, Criteria: g.Criteria, Gates: g.Gates, WaitingFor: g.Barrier,
		Origin: g.Origin, Created: g.Created, Updated: g.Updated,
	}
	if g.Status == Complete {
		r.Summary = g.LastReason
	}
	return r
}

// State is the status in a few words, with the reason for a pause.
func (r Report) State() string {
	switch status := Status(r.Status); {
	case status == Paused:
		return "paused (" + r.PauseReason + ")"
	case status.Live() && !r.Running:
		return r.Status + " (interrupted)"
	}
	return r.Status
}

// String describes the goal in a few lines. They hold other people's text as it came.
func (r Report) String() string {
	var out strings.Builder
	line := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "%-13s %s\n", label+":", strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n              "))
		}
	}
	line("Goal", r.GoalText)
	line("Status", r.State())
	line("Why", r.Message)
	if Status(r.Status).Live() && !r.Running {
		line("Why", "Its process has ended. Resuming goes on from the last stored turn.")
	}
	if r.WaitingFor != nil {
		line("Waiting", r.WaitingFor.String())
	}
	for _, criterion := range r.Criteria {
		line("Criterion", criterion)
	}
	for _, gate := range r.Gates {
		line("Gate", gate)
	}
	used := fmt.Sprintf("%d of %s, %s", r.TurnsUsed, plural(r.MaxTurns, "turn"), humanize.Comma(r.TokensUsed))
	if r.MaxTokens > 0 {
		used += " of " + humanize.Comma(r.MaxTokens)
	}
	used += " tokens, " + seconds(r.SecondsUsed)
	if r.MaxSeconds > 0 {
		used += " of " + seconds(r.MaxSeconds)
	}
	line("Used", used)
	if r.Summary != "" {
		line("Summary", r.Summary)
	} else if r.LastVerdict != "" {
		line("Last verdict", r.LastVerdict+": "+r.LastReason)
	}
	line("Conversation", r.ConversationID)
	if Status(r.Status).Open() && !r.Running {
		line("Next", "agent goal resume, or /goal resume in that conversation")
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func (b Barrier) String() string {
	until := b.Until.Local().Format(time.DateTime)
	if b.PID != 0 {
		return fmt.Sprintf("for process %d, until %s at the latest", b.PID, until)
	}
	return "until " + until
}

// turnLine announces the next turn to someone who watches.
func (g *Goal) turnLine() string {
	left := []string{plural(g.Budget.Turns-g.Used.Turns, "turn")}
	if g.Budget.Tokens > 0 {
		left = append(left, humanize.Comma(g.Budget.Tokens-g.Used.Tokens)+" tokens")
	}
	if g.Budget.Time > 0 {
		left = append(left, (g.Budget.Time - g.Used.Time).Round(time.Second).String())
	}
	return fmt.Sprintf("goal: turn %d of %d (%s left)", g.Used.Turns+1, g.Budget.Turns, strings.Join(left, ", "))
}

// standing is what the model must know at every step, however its conversation is compacted.
func (g *Goal) standing() string {
	text := "You are working toward the goal below. It replaces any earlier goal, and a later message from the user outranks it.\n\nGoal: " + g.Text
	if len(g.Criteria) > 0 {
		text += "\n\nThese must all hold too:\n- " + strings.Join(g.Criteria, "\n- ")
	}
	if len(g.Gates) > 0 {
		text += "\n\nThese commands run after each turn, and must succeed:\n- " + strings.Join(g.Gates, "\n- ")
	}
	return text
}

// continuation is the prompt of the goal's next turn.
func (g *Goal) continuation() string {
	parts := []string{g.standing()}
	switch g.LastVerdict {
	case Continue, GateFailed:
		parts = append(parts, "The goal is not met yet. "+g.LastReason)
	case Unjudged:
		parts = append(parts, "Your last turn could not be judged.")
	case Ask, Blocked:
		parts = append(parts, "The goal was paused for the reason below, and the user has resumed it.\n"+g.LastReason)
	case Wait:
		parts = append(parts, "You were waiting: "+g.LastReason)
	}
	if g.News != "" {
		parts = append(parts, g.News)
	}
	return strings.Join(append(parts,
		"Take the next steps. When the goal is met, show the evidence in this turn. If you need a person, or it cannot be met, say so plainly."), "\n\n")
}

func plural(n int, word string) string { return english.Plural(n, word, "") }

func seconds(n int64) string { return (time.Duration(n) * time.Second).String() }
