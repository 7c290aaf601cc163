// Store times the decision log: how fast it takes records, and how fast it answers when it is large.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

func main() {
	records := flag.Int("records", 1_000_000, "how many decisions to write")
	flag.Parse()
	dir, err := os.MkdirTemp("", "bench-store")
	if err == nil {
		err = measure(context.Background(), filepath.Join(dir, "agent.db"), *records)
		_ = os.RemoveAll(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func record(i int) *engine.Record {
	id, session := fmt.Sprintf("0193a1b2-7c3d-7e4f-8a5b-%012d", i), fmt.Sprint("session-", i/1000)
	decision := abi.Pass
	if i%1000 == 0 {
		decision = abi.Block
	}
	return &engine.Record{
		Time: time.Now(), EventID: id, EventName: abi.PreToolUse, SessionID: session, ToolName: "Bash",
		Event: fmt.Appendf(nil, `{"hook_event_name":"PreToolUse","event_id":%q,"timestamp":"2027-01-02T03:04:05.678Z","session_id":%q,`+
			`"conversation_id":%[2]q,"cwd":"/home/dev/project","tool_name":"Bash","tool_input":{"command":"go test ./... && git status --short"},"tool_use_id":"toolu_%[3]d"}`, id, session, i),
		Outcome: abi.Outcome{
			Verdict: abi.Verdict{Decision: decision}, Hooks: []abi.HookResult{
				{Name: "guard", Decision: decision, Fuel: 52000, Micros: 20},
			},
		},
		Runs: []engine.Run{
			{
				Hook: engine.HookID{
					Source: "/home/dev/project/agent.toml", Name: "guard",
				}, Digest: fmt.Sprintf("%064x", 1),
			},
		},
	}
}

type step struct {
	name string
	do   func() error
}

func measure(ctx context.Context, path string, records int) error {
	s, err := store.Open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	write := func(n int) func() error {
		return func() error {
			for i := range n {
				s.Record(record(i))
				if i%1000 == 999 {
					if err := s.FlushLog(ctx); err != nil {
						return err
					}
				}
			}
			return s.FlushLog(ctx)
		}
	}
	find := func(f store.Filter) func() error {
		return func() error {
			_, err := s.Decisions(ctx, f)
			return err
		}
	}
	for _, step := range []step{
		{"lift the size limit", func() error { return s.SetLimits(ctx, "", store.Limits{LogBytes: 1 << 40}) }},
		{fmt.Sprintf("mask and write %d records", records), write(records)},
		{"open again", func() error {
			again, err := store.Open(ctx, path)
			if err != nil {
				return err
			}
			return again.Close()
		}},
		{"the last 100", find(store.Filter{})},
		{"the last 100 blocks", find(store.Filter{Decision: abi.Block})},
		{"the oldest session", find(store.Filter{Session: "session-0"})},
		{"the oldest conversation", find(store.Filter{Conversation: "session-0"})},
		{"a hook that never ran", find(store.Filter{Hook: "absent"})},
		{"text that is nowhere", find(store.Filter{Text: "absent"})},
		{"delete a conversation", func() error {
			_, err := s.DeleteConversations(ctx, "session-0")
			return err
		}},
		{"rewrite the file without it", func() error { return s.Scrub(ctx) }},
		{"limit the log to its size", func() error {
			usage, err := s.Usage(ctx, "")
			if err != nil {
				return err
			}
			return s.SetLimits(ctx, "", store.Limits{LogBytes: usage.LogBytes})
		}},
		{fmt.Sprintf("write %d more, trimming as many", records/10), write(records / 10)},
	} {
		began := time.Now()
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		fmt.Printf("%-40s %10.1f ms\n", step.name, time.Since(began).Seconds()*1000)
	}
	return nil
}
