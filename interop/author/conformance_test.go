//go:build interop

package author

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/author"
)

var sourceFiles = []string{"*.go", "*.c", "*.ts", "*.toml", "*.json", "src/*.rs", "tests/*.toml"}

func TestInteropScaffoldsPassTheirTestsAndBuildReproducibly(t *testing.T) {
	for _, language := range author.Languages() {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			first, second := newUser(t), newUser(t)
			first.agent("new", "demo", "--lang", language)
			assert.Contains(t, first.agent("test", "demo"), "3 passed, 0 failed")
			first.agent("build", "demo")

			second.Env = append(second.Env, "TZ=Asia/Tokyo", "LANG=C")
			second.agent("new", "another place/demo", "--lang", language)
			second.agent("build", "another place/demo")
			assert.Equal(t, digestOf([]byte(first.Read("demo/demo.wasm"))), digestOf([]byte(second.Read("another place/demo/demo.wasm"))), "two builds differ")
		})
	}
}

func TestInteropExamplesPassTheirTests(t *testing.T) {
	for _, language := range author.Languages() {
		examples, err := filepath.Glob("../../guest-examples/" + language + "/*")
		require.NoError(t, err)
		require.NotEmpty(t, examples)
		for _, example := range examples {
			t.Run(filepath.Base(example), func(t *testing.T) {
				t.Parallel()
				u := newUser(t)
				u.copyIn(".", example, sourceFiles...)
				assert.Contains(t, u.agent("test"), " 0 failed")
			})
		}
	}
}

func TestInteropConformance(t *testing.T) {
	for _, language := range author.Languages() {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.agent("new", "conformance", "--lang", language)
			u.copyIn("conformance", filepath.Join("testdata", language), sourceFiles...)
			u.copyIn("conformance", filepath.Join("testdata", "common"), sourceFiles...)
			if language == "typescript" {
				// Its numbers are doubles.
				const cases = "conformance/tests/cases.toml"
				u.write(cases, []byte(strings.ReplaceAll(u.Read(cases), "9007199254740993", "9007199254740991")))
			}
			u.agent("build", "conformance")
			u.agent("test", "conformance/conformance.wasm", "conformance/tests")
			u.agent("add", "conformance", "--yes")

			u.checkErrors()
			u.checkRandomText()
			u.checkLargeEvents()
			// The Go SDK reads JSON lazily and does not validate it; its own tests fuzz that.
			// TypeScript has the language's own parser.
			if language != "go" && language != "typescript" {
				u.checkParser()
			}
		})
	}
}

// judge sends each text, already in JSON, to the conformance guest.
func (u *user) judge(action string, texts ...string) []abi.Outcome {
	u.Helper()
	var events strings.Builder
	for _, text := range texts {
		fmt.Fprintf(&events, `{"hook_event_name":"PreToolUse","tool_name":"T","do":%q,"tool_input":{"text":%s}}`+"\n", action, text)
	}
	var outcomes []abi.Outcome
	for line := range strings.Lines(u.run(0, events.String(), "eval")) {
		var outcome abi.Outcome
		require.NoError(u, json.Unmarshal([]byte(line), &outcome))
		outcomes = append(outcomes, outcome)
	}
	require.Len(u, outcomes, len(texts))
	return outcomes
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func (u *user) checkErrors() {
	outcome := u.judge("error", `"the list is empty"`)[0]
	assert.True(u, outcome.Failed)
	assert.Equal(u, abi.Block, outcome.Decision)
	assert.Contains(u, outcome.Reason, "the list is empty")
}

// checkRandomText writes each character either plainly or as escapes.
func (u *user) checkRandomText() {
	random := rand.New(rand.NewPCG(1, 2))
	var plain, written []string
	for range 300 {
		text, escaped := "<", `"<`
		for range random.IntN(40) {
			char := string(random.Int32N([]int32{0x30, 0x80, 0x900, 0x10000, 0x110000}[random.IntN(5)]))
			text += char
			if random.IntN(2) == 0 {
				escaped += quote(char)[1 : len(quote(char))-1]
				continue
			}
			for _, unit := range utf16.Encode([]rune(char)) {
				escaped += fmt.Sprintf([]string{`\u%04x`, `\u%04X`}[random.IntN(2)], unit)
			}
		}
		plain, written = append(plain, text+">"), append(written, escaped+`>"`)
	}
	for i, outcome := range u.judge("block", written...) {
		require.Equal(u, plain[i], outcome.Reason, written[i])
	}
}

func (u *user) checkLargeEvents() {
	const line = "\tname := \"größe 😀\" // a line of a file that is being written\n"
	small, large := strings.Repeat(line, (1<<20)/len(line)), strings.Repeat(line, 10*((1<<20)/len(line)))
	outcomes := u.judge("length", quote(small), quote(large))
	require.Equal(u, strconv.Itoa(len(small)), outcomes[0].Context, outcomes[0].Reason)
	require.Equal(u, strconv.Itoa(len(large)), outcomes[1].Context, outcomes[1].Reason)
	assert.Less(u, outcomes[1].Hooks[0].Fuel, 20*outcomes[0].Hooks[0].Fuel, "work grows faster than the event")

	rewritten := u.judge("rewrite", quote(small))[0]
	var input struct{ Text, Seen string }
	require.NoError(u, json.Unmarshal(rewritten.UpdatedInput, &input), rewritten.Reason)
	assert.True(u, input.Text == small && input.Seen == small, "a large rewrite changed the text")
}

// checkParser damages documents at random, and holds the SDK's parser to encoding/json.
func (u *user) checkParser() {
	seeds := []string{
		`{"a": [1, -0.5e+10, 0, true, false, null], "b\n": {"c": "\ud83d\ude00\u0041\/", "": []}, "a": {}}`,
		`[[["\\"]], 10E2, "é"]`, ` "\ud800\u" `, `-1`,
	}
	alphabet := []rune("{}[]\",:\\ue-+.019dD \t\x01é")
	random := rand.New(rand.NewPCG(3, 4))
	documents := append([]string{"", strings.Repeat("[", 500) + strings.Repeat("]", 500), strings.Repeat("[", 100_000)}, seeds...)
	for range 3000 {
		document := []rune(seeds[random.IntN(len(seeds))])
		for range 1 + random.IntN(2) {
			at := random.IntN(len(document) + 1)
			extra := alphabet[random.IntN(len(alphabet)):][:random.IntN(2)]
			document = []rune(string(document[:at]) + string(extra) + string(document[min(at+random.IntN(3), len(document)):]))
		}
		documents = append(documents, string(document))
	}
	var quoted []string
	for _, document := range documents {
		quoted = append(quoted, quote(document))
	}
	decode := func(text string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		require.NoError(u, decoder.Decode(&value), text)
		return value
	}
	for i, outcome := range u.judge("parse", quoted...) {
		require.False(u, outcome.Failed, "%.200s: %s", documents[i], outcome.Reason)
		if json.Valid([]byte(documents[i])) {
			require.Equal(u, decode(documents[i]), decode(outcome.Context), documents[i])
		} else {
			require.Equal(u, "invalid", outcome.Context, "%.200s", documents[i])
		}
	}
}

func TestInteropAssemblyScriptDrawsNewNumbersInEachCall(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.agent("new", "dice", "--lang", "assemblyscript")
	u.write("dice/hook.ts", []byte(`import { Event, Verdict, handle } from "./wasmhooks";
export { wasmhooks_v1 } from "./wasmhooks";

Math.random(); // seeds the generator before the snapshot
handle((_: Event): Verdict => Verdict.pass().withContext(Math.random().toString()));
`))
	u.agent("build", "dice")
	u.agent("add", "dice", "--yes")
	outcomes := u.bash("roll", "roll")
	assert.NotEmpty(t, outcomes[0].Context)
	assert.NotEqual(t, outcomes[0].Context, outcomes[1].Context)
}
