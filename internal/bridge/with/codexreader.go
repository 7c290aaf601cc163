package with

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/provider"
)

// codexLostSession is on standard error when Codex does not have the session to resume.
const codexLostSession = "no rollout found for thread"

// codexReader reads codex exec --json. That has tokens only at the end, leaves out the calls that
// were refused, and shows output from before hooks masked it. So the steps come from the session's
// [rollout], and from the output only for a run that has none.
type codexReader struct {
	reading
	rollout rollout
	// items are the last of the output's, in case there is no rollout.
	items []gjson.Result

	reply  string
	ending gjson.Result
}

const maxItems = 1000

func newCodexReader(r reading) reader {
	c := &codexReader{reading: r}
	c.rollout = newRollout(&c.reading)
	return c
}

func (c *codexReader) poll() { c.rollout.poll() }

func (c *codexReader) line(line gjson.Result) {
	switch line.Get("type").Str {
	case "thread.started":
		c.session = line.Get("thread_id").Str
		c.started(c.session)
	case "item.completed":
		item := line.Get("item")
		if item.Get("type").Str == "agent_message" {
			c.reply = item.Get("text").Str
		}
		if item.Get("type").Str != "error" && !c.rollout.hasItems {
			c.items = append(c.items[max(0, len(c.items)-maxItems):], item)
		}
	case "error":
		c.troubled(line.Get("message").Str)
	case "turn.completed", "turn.failed":
		c.ending = line
	}
}

func (c *codexReader) replay(item gjson.Result) {
	id, kind := "call-"+uuid.NewString(), item.Get("type").Str
	output := item.Get("status").Str
	switch kind {
	case "agent_message":
		c.said(provider.Part{Kind: provider.Text, Text: item.Get("text").Str})
		return
	case "command_execution":
		c.said(toolCall(id, "Bash", item.Get("{command}").Raw))
		output = item.Get("aggregated_output").Str
	case "mcp_tool_call":
		c.said(toolCall(id, "mcp__"+item.Get("server").Str+"__"+item.Get("tool").Str, item.Get("arguments").Raw))
		output = cmp.Or(item.Get("error.message").Str, textOf(item.Get("result.content")))
	case "file_change":
		c.said(toolCall(id, "apply_patch", item.Get("{changes}").Raw))
	default:
		return
	}
	status := item.Get("status").Str
	denied := status == "declined"
	if !denied {
		c.ran(id)
	}
	c.returned(id, output, denied || status == "failed" || item.Get("exit_code").Int() != 0, denied)
}

func codexUsage(usage gjson.Result) abi.Usage {
	return abi.Usage{
		InputTokens: usage.Get("input_tokens").Int(), OutputTokens: usage.Get("output_tokens").Int(),
		CacheReadTokens:  usage.Get("cached_input_tokens").Int(),
		CacheWriteTokens: usage.Get("cache_write_input_tokens").Int(),
		ReasoningTokens:  usage.Get("reasoning_output_tokens").Int(),
	}
}

func (c *codexReader) end() (string, error) {
	c.rollout.search()
	c.rollout.countSubagents()
	if !c.rollout.hasItems {
		for _, item := range c.items {
			c.replay(item)
		}
	}
	worked := c.rollout.hasItems || c.rollout.hasUsage || len(c.items) > 0
	// The usage at the end is the whole session's.
	if total := codexUsage(c.ending.Get("usage")); total != (abi.Usage{}) {
		added := total
		if total.InputTokens > c.total.InputTokens {
			added = tokensSince(*c.total, total)
		}
		if worked && !c.rollout.hasUsage {
			c.spent(headless.Spend{Purpose: headless.ForStep, Model: c.model, Usage: c.price(c.model, added)})
		}
		*c.total = total
	}
	switch {
	case !c.ending.Exists():
		return c.reply, errNoResult
	case c.ending.Get("type").Str == "turn.failed":
		return c.reply, c.failure(c.ending.Get("error.message").Str)
	case !worked:
		return "", failed(headless.PromptBlocked, "Codex ended the turn without asking its model, "+
			"as it does when a hook in its settings refuses the prompt")
	}
	return c.reply, nil
}

// failure goes by Codex's words, since its output has no code for an error.
func (c *codexReader) failure(text string) error {
	e := &modelError{message: "Codex: " + text}
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool {
			return strings.Contains(strings.ToLower(text), phrase)
		})
	}
	status := 0
	if found := regexp.MustCompile(`status:? (\d{3})`).FindStringSubmatch(text); found != nil {
		status, _ = strconv.Atoi(found[1])
	}
	switch {
	case has("usage limit", "quota exceeded", "out of credits", "spend cap"):
		e.quota, e.resetAt = true, c.rollout.resetAt
		if e.resetAt.IsZero() {
			e.resetAt = codexResetTime(text, time.Now())
		}
	case status == 401 || has("missing environment variable", "sign in again", "log in again"):
		e.message = "Codex is not logged in (" + text + "): run codex login, or check its key"
	default:
		e.passing = passingStatus(status) ||
			has("at capacity", "high demand", "stream disconnected", "rate limit", "connection failed", "timed out")
	}
	return e.failure()
}

// codexResetTime reads "try again at Jan 3rd, 2027 6:13 PM.", which has no date on the same day. It
// returns the end of that minute, or zero.
func codexResetTime(text string, now time.Time) time.Time {
	found := regexp.MustCompile(`ry again at (?:(\w+ \d+)\w\w(, \d+) )?(\d+:\d+ [AP]M)`).FindStringSubmatch(text)
	if found == nil {
		return time.Time{}
	}
	const day = "Jan 2, 2006"
	at, err := time.ParseInLocation(day+" 3:04 PM", cmp.Or(found[1]+found[2], now.Format(day))+" "+found[3],
		now.Location())
	if err != nil {
		return time.Time{}
	}
	return at.Add(time.Minute)
}
