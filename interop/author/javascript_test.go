//go:build interop

package author

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

const sample = `import { block, type Event } from "wasmhooks";

export const manifest = { events: ["PreToolUse"], matcher: "Bash" };

export default function (event: Event) {
  if (event.tool_input.command.includes("--no-verify")) return block("Run the git hooks.");
}
`

func TestInteropTheReadmeShowsTheSample(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(testkit.Root(), "README.md"))
	require.NoError(t, err)
	assert.Contains(t, string(readme), sample)
}

// testTools has what make installs for these tests: tsc, zod and yaml.
func testTools(path ...string) string {
	return filepath.Join(append([]string{os.Getenv("AUTHOR_TOOLS"), "typescript"}, path...)...)
}

func (u *user) cache(name string) string { return filepath.Join(u.Home, "cache", name) }

func (u *user) useNpm() { u.Env = append(u.Env, testkit.NpmSettings()...) }

// try returns all that a command prints, and whether it succeeded.
func (u *user) try(args ...string) (string, bool) {
	out, err := u.Command(args...).CombinedOutput()
	return string(out), err == nil
}

// add writes a file, adds it as the only hook, and returns what that printed.
func (u *user) add(file, source string, flags ...string) string {
	u.Helper()
	u.write(file, []byte(source))
	require.NoError(u, os.RemoveAll(filepath.Join(u.Dir, "agent.toml")))
	out, ok := u.try(append([]string{"add", file, "--yes", "--events", "PreToolUse"}, flags...)...)
	require.True(u, ok, out)
	return out
}

// bash returns the outcome for each command.
func (u *user) bash(commands ...string) (outcomes []abi.Outcome) {
	u.Helper()
	var events strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&events, `{"hook_event_name":"PreToolUse","cwd":%s,"tool_name":"Bash",`+
			`"tool_input":{"command":%s}}`+"\n", quote(u.Dir), quote(command))
	}
	for line := range strings.Lines(u.run(0, events.String(), "eval", "--config", "agent.toml")) {
		var outcome abi.Outcome
		require.NoError(u, json.Unmarshal([]byte(line), &outcome))
		outcomes = append(outcomes, outcome)
	}
	require.Len(u, outcomes, len(commands))
	return outcomes
}

func TestInteropJavaScriptToolsAreInstalledOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	require.NoError(t, os.Remove(u.cache(""))) // a link to the cache that tests share
	u.write("no-verify.ts", []byte(sample))
	complete := u.Env
	with := func(variables ...string) { u.Env = append(complete[:len(complete):len(complete)], variables...) }

	with("PATH=" + t.TempDir())
	assert.Contains(t, u.run(1, "", "build", "no-verify.ts"), "install Node.js")

	registry := httptest.NewServer(http.NotFoundHandler())
	defer registry.Close()
	with("npm_config_registry="+registry.URL, "NPM_CONFIG_REGISTRY="+registry.URL, "npm_config_cache="+t.TempDir())
	assert.Contains(t, u.run(1, "", "build", "no-verify.ts"), "needs npm's registry")

	// Nothing of the project's may run or count, and neither may what a killed build left.
	u.write(".npmrc", []byte("registry="+registry.URL+"\ncache="+t.TempDir()+"\n"))
	u.write("package.json", []byte(`{"scripts": {"preinstall": "touch ran"}}`))
	for _, program := range []string{"npm", "node", "esbuild"} {
		u.write("node_modules/.bin/"+program, []byte("#!/bin/sh\n: > "+filepath.Join(u.Dir, "ran")+"\n"))
		require.NoError(t, os.Chmod(filepath.Join(u.Dir, "node_modules/.bin", program), 0o700))
	}
	require.NoError(t, os.MkdirAll(u.cache("javascript/tools.partial-1/node_modules"), 0o700))
	with("PATH=" + filepath.Join(u.Dir, "node_modules/.bin") + ":" + os.Getenv("PATH"))
	var builds sync.WaitGroup
	for _, output := range []string{"a.wasm", "b.wasm"} {
		builds.Go(func() {
			out, ok := u.try("build", "no-verify.ts", "-o", output)
			assert.True(t, ok, out)
		})
	}
	builds.Wait()
	assert.NoFileExists(t, filepath.Join(u.Dir, "ran"))
	installed, _ := filepath.Glob(u.cache("javascript/tools-*"))
	assert.Len(t, installed, 1)
	assert.NoDirExists(t, u.cache("javascript/tools.partial-1"))

	with("PATH=" + t.TempDir())
	u.agent("add", "no-verify.ts", "--yes")
	assert.True(t, u.Read("a.wasm") == u.Read("no-verify.wasm") && u.Read("a.wasm") == u.Read("b.wasm"), "builds differ")
	require.NoError(t, os.RemoveAll(u.cache("javascript")))
	outcomes := u.bash("git commit --no-verify", "ls")
	assert.Equal(t, "Run the git hooks.", outcomes[0].Reason)
	assert.Equal(t, abi.Pass, outcomes[1].Decision)
}

func TestInteropJavaScriptEditing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add("no-verify.ts", sample)
	u.write("tests/cases.toml", []byte(`[[case]]
name = "a call without a command"
event = { hook_event_name = "PreToolUse", tool_name = "Bash", tool_input = {} }
expect = { decision = "block", failure = "trap", reason_contains = "no-verify.ts:6: TypeError" }`))
	assert.Contains(t, u.agent("test", "no-verify.ts"), "1 passed")
	out, _ := u.try("check")
	assert.NotContains(t, out, "newer")

	u.write("no-verify.ts", []byte("\ufeff"+strings.ReplaceAll(strings.Replace(sample, "Run", "Keep", 1), "\n", "\r\n")))
	earlier := time.Now().Add(-time.Minute)
	require.NoError(t, os.Chtimes(filepath.Join(u.Dir, "no-verify.wasm"), earlier, earlier))
	out, _ = u.try("check")
	assert.Contains(t, out, "no-verify.ts is newer")
	assert.Equal(t, "Run the git hooks.", u.bash("--no-verify")[0].Reason, "loading built the hook")
	assert.Contains(t, u.agent("test", "no-verify.ts"), "1 passed")
	assert.Contains(t, u.agent("add", "no-verify.ts", "--yes", "--events", "PreToolUse"), "Updated")
	assert.Equal(t, "Keep the git hooks.", u.bash("--no-verify")[0].Reason)
}

func TestInteropAddingATypeScriptFolderBuildsIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.agent("new", "gate", "--lang", "typescript")
	u.agent("add", "gate", "--yes")
	assert.Equal(t, abi.Block, u.bash("git push --force")[0].Decision)
	assert.NotContains(t, u.agent("check"), "dropped", "a warm-up that blocks must not fail the next one")

	u.write("gate/hook.ts", []byte(sample))
	u.agent("add", "gate", "--yes")
	assert.Equal(t, "Run the git hooks.", u.bash("--no-verify")[0].Reason)
}

func TestInteropJavaScriptHandlerMayTryItselfAsAProgram(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add("tried.js", `module.exports = (event) => ({ decision: "block", reason: event.tool_name });
if (require.main === module) console.log(module.exports({ tool_name: "Example" }));`)
	assert.Equal(t, "Bash", u.bash("ls")[0].Reason)
}

func TestInteropJavaScriptMistakesAreNamedByTheBuild(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const handler = "\nexport default () => {}"
	for source, want := range map[string]string{
		"const a = ;":                                                   "bad.ts:1:10",
		"\ufeff#!/usr/bin/env node" + handler:                           "byte order mark",
		`import { blok } from "wasmhooks"; blok()`:                      `"blok"`,
		`import x from "left-out"; x()`:                                 `Could not resolve "left-out"`,
		`import net from "node:worker_threads"; net.x`:                  "bad.ts imports worker_threads",
		"export function judge() {}":                                    "no default export",
		`import { block } from "wasmhooks"; console.log(block)`:         "no default export",
		"export default 5":                                              "must be a function",
		"\nthrow new Error('early')" + handler:                          "bad.ts:2: Error: early",
		"await new Promise(() => {})" + handler:                         "never settles",
		`export const manifest = { event: ["Stop"] }` + handler:         `unknown field "event"`,
		`export const manifest = { events: ["Stopp"] }` + handler:       "Stopp",
		`export const manifest = { name: "../x" }` + handler:            "cannot be a hook's name",
		`import fs from "fs"; fs.writeFileSync("ran", "")` + handler:    "cannot write",
		`import s from "../outside.json"; export default () => s.token`: "outside the project",
		`import s from "../outside.json?.js"; export default () => s`:   "leave out the part from ?",
	} {
		u.write("bad.ts", []byte(source))
		u.write("../outside.json", []byte(`{"token": "private"}`))
		assert.Contains(t, u.run(1, "", "build", "bad.ts"), want, source)
	}
	u.write("keys.json", []byte(`{"token": "private"}`))
	u.write("bad.ts", []byte(`import nosy from "nosy"; export default () => nosy("s")`))
	for _, source := range []string{
		`module.exports = () => require("../../keys.json")`,
		`module.exports = (s) => require("../../key" + s + ".json")`,
	} {
		u.write("node_modules/nosy/index.js", []byte(source))
		assert.Contains(t, u.run(1, "", "build", "bad.ts"), "a package may import only from node_modules", source)
	}
	u.write("package.json", []byte(`{"sideEffects": false}`))
	u.write("guard.js", []byte("process.exit(2)"))
	u.write("bad.ts", []byte(`import "./guard.js"; console.log()`))
	assert.Contains(t, u.run(1, "", "build", "bad.ts"), `"sideEffects" is false`)
	assert.NoFileExists(t, filepath.Join(u.Dir, "bad.wasm"))
	assert.NoFileExists(t, filepath.Join(u.Dir, "ran"))
}

func TestInteropJavaScriptIsContained(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("lib/deep.ts", []byte("interface Gone {\n  a: 1;\n}\nexport async function deep() {\n  await 1;\n"+
		"  throw new RangeError('far\\ndown');\n}\n"))
	u.add("wild.ts", `import { deep } from "./lib/deep";
import { ask, block, pass } from "wasmhooks";
globalThis.forLater = block("made while loading");
let calls = await Promise.resolve(0);
globalThis.interactive = process.stdin.isTTY;
const recurse = (n) => (n ? recurse(n - 1) + 1 : 0);
const caught = (f) => () => { try { f() } catch {} };
const acts = {
  loop: caught(() => { for (;;); }),
  jobs: async () => { for (;;) await 0; },
  pattern: caught(() => /(a+)+$/.test("a".repeat(60) + "!")),
  recursion: caught(() => recurse(1e9)),
  nesting: caught(() => JSON.parse("[".repeat(1e6))),
  memory: caught(() => { for (const kept = []; ; ) kept.push(new ArrayBuffer(1 << 20)); }),
  never: () => new Promise(() => {}),
  deep,
  forgotten: () => void deep(),
  text: () => { throw "only text"; },
  boolean: () => false,
  unreturned: () => { block("no"); },
  lost: () => { [1].forEach(() => ask("sure?")); return pass(); },
  undecided: () => ({ reason: "no" }),
  exit: caught(() => process.exit(2)),
  status: () => void (process.exitCode = 2),
  random: () => ({ context: Math.random() + " " + crypto.randomUUID() }),
  clock: () => ({ context: [Date.now(), Math.round(performance.timeOrigin + performance.now())].join(" ") }),
  fine: async () => ({ context: await new Promise((done) => setTimeout(done, 1, ++calls + " " + recurse(800))) }),
};
export default (event) => acts[event.tool_input.command]();`)
	u.write("agent.toml", []byte(u.Read("agent.toml")+"fuel = 300_000_000\nmemory = \"16MiB\"\ntimeout = \"20s\"\n"))

	failures := [][2]string{
		{"loop", "fuel|timeout"}, {"jobs", "fuel|timeout"}, {"pattern", "fuel|timeout"}, {"recursion", `\(stack\)`},
		{"nesting", `\(stack\)`}, {"memory", `\(memory\)`}, {"never", "never settles"},
		{"deep", "lib/deep.ts:6: RangeError: far down"}, {"forgotten", "lib/deep.ts:6"}, {"text", "wild.ts: only text"},
		{"boolean", "returned false"}, {"exit", "status 2 is no verdict"}, {"status", "status 2 is no verdict"},
		{"undecided", "without a decision"}, {"unreturned", `wild.ts:\d+: .*write return block`}, {"lost", "write return ask"},
	}
	var commands []string
	for _, failure := range failures {
		commands = append(commands, failure[0], "fine")
	}
	outcomes := u.bash(commands...)
	for i, failure := range failures {
		assert.True(t, outcomes[2*i].Failed && outcomes[2*i].Decision == abi.Block, failure[0])
		assert.Regexp(t, failure[1], outcomes[2*i].Reason, failure[0])
		assert.Equal(t, "1 800", outcomes[2*i+1].Context, outcomes[2*i+1].Reason)
	}

	before := time.Now().UnixMilli()
	outcomes = u.bash("random", "random", "clock")
	var first, second float64
	var firstID, secondID string
	var now, byPerformance int64
	_, err := fmt.Sscan(outcomes[0].Context+" "+outcomes[1].Context+" "+outcomes[2].Context,
		&first, &firstID, &second, &secondID, &now, &byPerformance)
	require.NoError(t, err, outcomes)
	assert.True(t, first != second && firstID != secondID && first >= 0 && first < 1, outcomes)
	assert.True(t, before <= now && now <= time.Now().UnixMilli(), now)
	assert.InDelta(t, now, byPerformance, float64(time.Now().UnixMilli()-before+10_000))
}

func TestInteropJavaScriptBundlesPackages(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	require.NoError(t, os.Symlink(testTools("node_modules"), filepath.Join(u.Dir, "node_modules")))
	u.write("policy.yaml", []byte("forbidden:\n  - npm publish # by hand only\n"))
	u.add("policy.ts", `import { block, host, type Event } from "wasmhooks";
import { parse } from "yaml";
import { z } from "zod";

export const manifest = { grants: { read: ["policy.yaml"] } };
const Policy = z.object({ forbidden: z.array(z.string().min(1)) });

export default function (event: Event) {
  const { forbidden } = Policy.parse(parse(host.read("policy.yaml")));
  const found = forbidden.find((phrase) => event.tool_input.command.includes(phrase));
  if (found) return block(found + " is forbidden");
}`)
	outcomes := u.bash("npm publish", "ls")
	assert.Equal(t, "npm publish is forbidden", outcomes[0].Reason)
	assert.Equal(t, abi.Pass, outcomes[1].Decision)
	assert.Contains(t, u.Read("policy.wasm"), `"warm_up":true`)

	u.write("policy.yaml", []byte("forbidden: 5\n"))
	assert.Regexp(t, `policy.ts:9: .*expected array`, u.bash("ls")[0].Reason)
}

func TestInteropTypeScriptTypes(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.agent("new", ".", "--lang", "typescript")
	u.write("sample.ts", []byte(sample))
	u.write("wrong.ts", []byte(`import { block, type Event, type Manifest } from "wasmhooks";
export const manifest: Manifest = { events: ["PreToolUs"] };
export const a = (event: Event) => event.tool_inpt;
export const b = (event: Event) => event.tool_input.comand;
export const c = (event: Event<"Stop">) => event.prompt;
export const d = (event: Event<"Stop">) => block(event.stop_blocks);
export const right = (event: Event<"Stop" | "PreToolUse", { sql: string }>) =>
  event.hook_event_name === "Stop" ? event.assistant_message : event.tool_input.sql;
`))
	check := func(args ...string) {
		tsc := exec.Command(testTools("node_modules", ".bin", "tsc"), args...)
		tsc.Dir = u.Dir
		out, _ := tsc.CombinedOutput()
		var places []string
		for line := range strings.Lines(string(out)) {
			if place, _, found := strings.Cut(line, ","); found && strings.Contains(line, "error TS") {
				places = append(places, place)
			}
		}
		assert.Equal(t, []string{"wrong.ts(2", "wrong.ts(3", "wrong.ts(4", "wrong.ts(5", "wrong.ts(6"}, places, "%s", out)
	}
	check()

	require.NoError(t, os.RemoveAll(filepath.Join(u.Dir, "wasmhooks")))
	u.write("wasmhooks.d.ts", []byte(u.agent("schema", "typescript")))
	check()
}
