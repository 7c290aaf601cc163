package goal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
)

func TestBadAnswersPauseAndAGoodOneResetsTheStreak(t *testing.T) {
	r := newRig(t, `{"judge": ""} {"judge": "Looks done to me."}`+goOn+`{"judge": "{\"verdict\": \"done\"", "repeat": true}`)
	r.paused(r.say("/goal ship it"), JudgeParseFailure, 6)
	assert.Equal(t, "Set unjudged unjudged continue unjudged unjudged unjudged Pause:judge_parse_failure", r.heard())
}

func TestAFailingJudgeIsNamedAndNeverMeansDone(t *testing.T) {
	for _, test := range []struct {
		judge  string
		reason PauseReason
		words  string
		turns  int
	}{
		{`{"judge": true, "error": "auth", "repeat": true}`, APIError, "the request to the judge failed", 3},
		{`{"judge": true, "error": "passing"} {"judge": "prose"} {"judge": true, "error": "passing"}`, APIError, "HTTP 503", 3},
		{`{"judge": true, "error": "quota"}`, Quota, "has run out", 1},
		{`{"judge": {"verdict": "done"}, "stop_reason": "max_tokens", "repeat": true}`, JudgeFailure, "cut off at its output limit", 3},
		{`{"judge": {"verdict": "done"}, "stop_reason": "refusal", "repeat": true}`, JudgeFailure, "declined to answer", 3},
		{"", JudgeFailure, "there is no model to ask", 1},
	} {
		r := newRig(t, test.judge)
		assert.Contains(t, r.paused(r.say("/goal ship it"), test.reason, test.turns).Message, test.words)
	}
}

func TestTheJudgesOwnTimeoutIsInForce(t *testing.T) {
	r := newRig(t, `{"judge": {"verdict": "done"}, "delay": "1h", "repeat": true}`)
	assert.Contains(t, r.paused(r.run(Spec{JudgeTimeout: time.Millisecond}), JudgeTimeout, 3).Message, "within 1ms")
	r = newRig(t, `{"judge": {"verdict": "done"}, "delay": "20ms"}`)
	r.completed(r.run(Spec{JudgeTimeout: time.Hour}), 1)
}

func TestAFailingGateOutranksEveryJudgeAndRunsAgain(t *testing.T) {
	r := newRig(t, done, always(abi.GoalEvaluate, abi.Allow))
	r.work = func(_ context.Context, n int, turn *headless.Turn) error {
		turn.Text = "I wrote the file."
		if n < 2 {
			return nil
		}
		return os.WriteFile(filepath.Join(r.session.Cwd, "out.txt"), nil, 0o600)
	}
	r.completed(r.run(Spec{Gates: []string{"true", "test -f out.txt || { echo it is $((6*7)) short; exit 3; }"}}), 2)
	assert.Contains(t, r.prompts[1], "failed with exit status 3.\nit is 42 short")
	assert.Equal(t, "Set gate_failed done Complete", r.heard())
	assert.Empty(t, r.asked)
}

func TestGatesRunInTheirSessionsFolderAndEnvironment(t *testing.T) {
	db := newDatabase(t)
	for _, name := range []string{"one", "two"} {
		r := newRigOn(t, db, name, "")
		r.driver.Environ = func() []string { return []string{"WHO=" + name} }
		r.completed(r.run(Spec{Gates: []string{"echo $WHO > who"}}), 1)
		who, err := os.ReadFile(filepath.Join(r.session.Cwd, "who"))
		require.NoError(t, err)
		assert.Equal(t, name+"\n", string(who))
	}
}

func TestAGateThatHangsFails(t *testing.T) {
	r := newRig(t, done)
	g := r.paused(r.run(Spec{Gates: []string{"sleep 600"}, GateTimeout: 20 * time.Millisecond, Budget: Budget{Turns: 1}}), BudgetSpent, 1)
	assert.Contains(t, g.LastReason, "did not end within 20ms")
}

func TestHooksJudgeBeforeTheModel(t *testing.T) {
	r := newRig(t, goOnAll, always(abi.GoalEvaluate, abi.Allow))
	r.completed(r.say("/goal ship it"), 1)
	r.heard()
	assert.Equal(t, "the hook says so", r.events[2].Summary)
	assert.Empty(t, r.asked)

	r = newRig(t, done, always(abi.GoalEvaluate, abi.Allow), always(abi.GoalEvaluate, abi.Block))
	r.paused(r.say("/goal --turns 2 ship it"), BudgetSpent, 2)
	assert.Contains(t, r.prompts[1], "the hook says so")

	r = newRig(t, done, always(abi.GoalEvaluate, abi.Ask))
	r.paused(r.say("/goal ship it"), NeedsPerson, 1)

	ungranted := always(abi.GoalEvaluate, abi.Allow)
	ungranted.Grant = engine.Grant{}
	r = newRig(t, goOn+done, ungranted, always(abi.GoalEvaluate, abi.Pass))
	r.completed(r.say("/goal ship it"), 2)

	broken := hook("broken", abi.GoalEvaluate, func(context.Context, abi.Event) (abi.Verdict, error) { return abi.Verdict{}, errors.New("boom") })
	r = newRig(t, done, always(abi.GoalEvaluate, abi.Allow), broken)
	assert.Contains(t, r.paused(r.say("/goal ship it"), JudgeFailure, 3).Message, `hook "broken" failed`)
	assert.Empty(t, r.asked)
}

func TestTheJudgeIsNotOverruledByTheWording(t *testing.T) {
	r := newRig(t, done)
	r.work = func(_ context.Context, _ int, turn *headless.Turn) error {
		turn.Text = "TestA still fails."
		return nil
	}
	r.completed(r.say("/goal Report which tests fail"), 1)
}

func TestNoPromptJudgeOrEventHoldsAHooksSecret(t *testing.T) {
	const secret = "ZZZZZZZZZZZZZZZZZZZZ"
	holder := always(abi.PreCompact, abi.Pass)
	holder.Grant.Secrets = map[string]engine.Secret{"KEY": {Value: secret}}
	r := newRig(t, done, holder)
	r.work = func(_ context.Context, _ int, turn *headless.Turn) error {
		turn.AddToolResult(abi.ToolResult{ToolName: "Bash", Output: strings.Repeat(secret+" ", 1000)})
		return nil
	}
	r.completed(r.run(Spec{Gates: []string{"yes " + secret + " | head -9999; test -f ran || ! touch ran"}}), 2)
	r.heard()
	assert.Contains(t, r.prompts[1], "[secret]\n[secret]")
	assert.NotContains(t, fmt.Sprint(r.prompts, r.standing, r.asked, r.events, r.goal().LastReason), "ZZ")
}

func TestAnImpossibleGoalOrAQuestionStopsOnce(t *testing.T) {
	for _, verdict := range []Verdict{Blocked, Ask} {
		r := newRig(t, fmt.Sprintf(`{"judge": {"verdict": %q, "reason": "Which account?"}}`, verdict))
		g := r.paused(r.say("/goal ship it"), NeedsPerson, 1)
		assert.Contains(t, g.Message, "Which account?")
		assert.Equal(t, verdict, g.LastVerdict)
		assert.Contains(t, r.say("/goal").Text, "paused (needs_person)\nWhy:          "+g.Message, "the status keeps the reason")
	}
}

func TestJudgesSeeTheEndOfTheReplyTheToolsAndEveryCriterion(t *testing.T) {
	var seen abi.Event
	r := newRig(t, done, hook("look", abi.GoalEvaluate, func(_ context.Context, event abi.Event) (abi.Verdict, error) {
		seen = event
		return abi.Verdict{}, nil
	}))
	filler := strings.Repeat("x", 40<<10)
	r.work = func(_ context.Context, _ int, turn *headless.Turn) error {
		turn.Text = filler + "proof in the reply"
		turn.AddToolResult(abi.ToolResult{ToolName: "Write", ToolInput: []byte(`{"content":"` + filler + `"}`)})
		turn.AddToolResult(abi.ToolResult{ToolName: "Bash", ToolInput: []byte(`{broken`), Output: filler + "proof in a tool"})
		return nil
	}
	spec := Spec{Text: strings.Repeat("é", maxText-1000), Gates: []string{"echo proof in a gate"}}
	for i := range maxCriteria {
		spec.Criteria = append(spec.Criteria, fmt.Sprintf("rule %03d", i))
	}
	r.completed(r.run(spec), 1)
	for _, wanted := range append([]string{spec.Text, "proof in the reply", "proof in a tool", `proof in a gate\n`}, spec.Criteria...) {
		assert.True(t, strings.Contains(r.asked[0], wanted), "%.40s", wanted)
	}
	assert.Equal(t, spec.Criteria, seen.Criteria)
	assert.True(t, strings.HasSuffix(seen.AssistantMessage, "proof in the reply"))
	assert.True(t, strings.HasSuffix(seen.ToolResults[1].Output, "proof in a tool"))
	assert.Equal(t, []abi.GateResult{{Command: spec.Gates[0], Passed: true, Output: "proof in a gate\n"}}, seen.GateResults)

	assert.ErrorContains(t, r.say("/goal "+strings.Repeat("x", maxText+1)).Err, "the limit is 16000")
	assert.Equal(t, Complete, r.goal().Status)
}

func TestTheJudgesReasonReachesTheAgentAndTheSummary(t *testing.T) {
	r := newRig(t, goOn+done)
	r.completed(r.say("/goal ship it"), 2)
	assert.Contains(t, r.prompts[1], "the docs are missing")
	require.Equal(t, "Set continue done Complete", r.heard())
	set, complete := r.events[0], r.events[3]
	assert.Equal(t, []any{"ship it", 20, "chat", r.session.SessionID}, []any{set.GoalText, set.MaxTurns, set.ConversationID, set.SessionID})
	assert.Equal(t, []any{set.GoalID, 2, "all there"}, []any{complete.GoalID, complete.TurnsUsed, complete.Summary})
}

func TestAJudgeThatCreditsNothingPauses(t *testing.T) {
	r := newRig(t, `{"judge": {"verdict": "continue", "reason": "my list", "progress": false}, "repeat": true}`)
	r.paused(r.say("/goal ship it"), NoProgress, 3)
	assert.NotContains(t, new(r.goal()).standing(), "my list", "a judge adds no criteria")
}

func TestACriterionAddedDuringTheJudgeIsNotSkipped(t *testing.T) {
	var r *rig
	r = newRig(t, done+done, hook("meanwhile", abi.GoalEvaluate, func(ctx context.Context, event abi.Event) (_ abi.Verdict, err error) {
		if len(event.Criteria) == 0 {
			_, err = r.driver.command(ctx, "criterion it has docs")
		}
		return abi.Verdict{}, err
	}))
	r.completed(r.say("/goal ship it"), 2)
	assert.Contains(t, r.prompts[1], "- it has docs")
	assert.Contains(t, r.asked[1], "it has docs")
}
