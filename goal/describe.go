package goal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

// Report is a goal as people and their scripts see it.
type Report struct {
	ConversationID string `json:"conversation_id"`
	GoalID         string `json:"goal_id"`
	GoalText       string `json:"goal_text"`
	abi.GoalState
	// Running says that a process drives the goal. A live goal without one was cut short.
	Running  bool     `json:"running"`
	Message  string   `json:"message,omitempty"`
	Summary  string   `json:"summary,omitempty"`
	Criteria []string `json:"criteria,omitempty"`
	Gates    []string `json:"gates,omitempty"`
	Protect  []string `json:"protect,omitempty"`
	// GateFiles are the first of the gates' own files, which are protected too.
	GateFiles []string `json:"gate_files,omitempty"`
	Changes
	Turns      []TurnRecord `json:"turns,omitempty"`
	WaitingFor *Barrier     `json:"waiting_for,omitempty"`
	// Warnings name what the run left out, if the report is all that it prints.
	Warnings []string `json:"warnings,omitempty"`
	Origin
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
}

func (g *Goal) report(conversation string, running bool) Report {
	r := Report{
		ConversationID: conversation, GoalID: g.ID, GoalText: g.Text, GoalState: g.Snapshot(),
		Running: running && g.Status.Live(), Message: g.Message, WaitingFor: g.Barrier,
		Criteria: g.Criteria, Gates: g.Gates, Protect: g.Protect, Changes: g.Changes,
		Origin: g.Origin, Created: g.Created, Updated: g.Updated,
	}
	if g.Baseline != nil {
		r.GateFiles = g.Baseline.Programs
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
			text = strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n              ")
			fmt.Fprintf(&out, "%-13s %s\n", label+":", text)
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
	line("Protected", strings.Join(slices.Concat(r.GateFiles, r.Protect), ", "))
	limit := Budget{Tokens: r.MaxTokens, Time: time.Duration(r.MaxSeconds) * time.Second, Cost: r.MaxCostUSD}
	used := spending(r.TokensUsed, r.CostUSD, float64(r.SecondsUsed))
	line("Used", fmt.Sprintf("%d of %s, %s", r.TurnsUsed, plural(r.MaxTurns, "turn"), used.describe(limit)))
	if r.TotalTurns != r.TurnsUsed || r.TotalTokens != r.TokensUsed || r.TotalSeconds != r.SecondsUsed {
		total := spending(r.TotalTokens, r.TotalCostUSD, float64(r.TotalSeconds))
		line("In all", plural(r.TotalTurns, "turn")+", "+total.describe(Budget{}))
	}
	line("Turns", r.describeTurns())
	line("Changed", r.describeChanges())
	if r.Summary != "" {
		line("Summary", r.Summary)
	} else if r.LastVerdict != "" {
		line("Last verdict", r.LastVerdict+": "+r.LastReason)
	}
	line("Conversation", r.ConversationID)
	if Status(r.Status).Open() && slices.ContainsFunc(r.Files, func(f abi.FileChange) bool { return f.Protected }) {
		line("First", "put the protected files back, or keep a change with agent goal accept FILE")
	}
	if Status(r.Status).Open() && !r.Running {
		line("Next", "agent goal resume")
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// How many lines a report has for its turns and its changed files. Its JSON has more.
const reportedTurns, reportedFiles = 50, 20

func (r Report) describeTurns() string {
	var lines []string
	earlier := max(len(r.Turns)-reportedTurns, 0)
	if earlier > 0 {
		lines = append(lines, fmt.Sprintf("(%d earlier: see --json)", earlier))
	}
	for _, turn := range r.Turns[earlier:] {
		lines = append(lines, turn.Began.Local().Format("Jan 2 15:04 ")+turn.String())
		if turn.Reply != "" {
			lines = append(lines, "  said: "+clip.Line(turn.Reply, 200))
		}
		if turn.Files != nil {
			lines = append(lines, "  changed: "+clip.Line(strings.Join(turn.Files, ", "), 200))
		}
	}
	return strings.Join(lines, "\n")
}

func (r Report) describeChanges() string {
	var lines []string
	for _, file := range r.Files {
		if len(lines) >= reportedFiles && !file.Protected && file.Weakened == "" {
			break
		}
		line := file.Change + " " + showPath(file.Path)
		if file.Protected {
			line += ": PROTECTED"
		}
		if file.Weakened != "" {
			line += ": TESTS WEAKENED: " + file.Weakened
		}
		lines = append(lines, line)
	}
	if more := r.Count - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	if r.Unknown != "" {
		lines = append(lines, "not all is known: "+r.Unknown)
	}
	return strings.Join(lines, "\n")
}

func (b Barrier) String() string {
	until := b.Until.Local().Format(time.DateTime)
	if b.PID != 0 {
		return fmt.Sprintf("for process %d, until %s at the latest", b.PID, until)
	}
	if b.Quota {
		return "for the quota to start again, until " + until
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
	if g.Budget.Cost > 0 {
		left = append(left, DescribeCost(new(g.Budget.Cost-g.Used.Cost)))
	}
	return fmt.Sprintf("goal: turn %d of %d (%s left)", g.Used.Turns+1, g.Budget.Turns, strings.Join(left, ", "))
}

// standing is what the model must know at every step, however its conversation is compacted.
func (g *Goal) standing() string {
	text := "You are working toward the goal below. It replaces any earlier goal, " +
		"and a later message from the user outranks it.\n\nGoal: " + g.Text
	if len(g.Criteria) > 0 {
		text += "\n\nThese must all hold too:\n- " + strings.Join(g.Criteria, "\n- ")
	}
	if len(g.Gates) > 0 {
		text += "\n\nThese commands run after each turn, and must succeed:\n- " + strings.Join(g.Gates, "\n- ")
	}
	var protected []string
	if g.Baseline != nil {
		protected = g.Baseline.Programs
	}
	protected = slices.Concat(protected, g.Protect)
	if len(protected) > 0 {
		text += "\n\nThese files must stay as they are, apart from any after a \"!\":\n- " +
			strings.Join(protected, "\n- ")
	}
	return text
}

// continuation is the prompt of the goal's next turn. advice goes with the last verdict.
func (g *Goal) continuation(advice string) string {
	parts := []string{g.standing()}
	switch g.LastVerdict {
	case Continue, GateFailed, ProtectedChanged:
		parts = append(parts, "The goal is not met yet. "+g.LastReason, advice)
	case Unjudged:
		parts = append(parts, "Your last turn could not be judged.")
	case Ask, Blocked:
		parts = append(parts, "The goal was paused for the reason below, and the user has resumed it.\n"+g.LastReason)
	case Wait:
		parts = append(parts, "You were waiting: "+g.LastReason)
	}
	const ending = "Take the next steps. When the goal is met, show the evidence in this turn. " +
		"If you need a person, or it cannot be met, say so plainly."
	return headless.JoinText(append(parts, g.News, ending)...)
}

func plural(n int, word string) string { return english.Plural(n, word, "") }
