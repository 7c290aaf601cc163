// Package guide runs the commands that a page of the manual shows, and compares what they print.
//
// In a console block, a line that starts with "$ " is a command, and the lines after it are its
// output. A command must succeed, unless the next one is "echo $?". One that ends in "&" keeps running.
// Any other block but sh is written to a file if the line before it ends with the file's `name`
// and a colon. If that line says "Add this", the block is appended.
//
// In the output, "..." stands for any text in a line, or by itself for any lines. Dates, times,
// durations, sizes, ids, digests, and counts of fuel and tokens may differ. So may the spacing.
package guide

import (
	"regexp"
	"strings"
)

// step is a file to write, or else a command with its output.
type step struct {
	file    string
	appends bool
	command string
	text    string
}

var (
	fencedBlock = regexp.MustCompile("(?m)^(.*)\n+```(\\w*)\n((?s:.*?))^```$")
	fileName    = regexp.MustCompile("`([\\w./-]+\\.\\w+)`:$")
)

func parse(page string) (steps []step) {
	for {
		at := fencedBlock.FindStringSubmatchIndex(page)
		if at == nil {
			return steps
		}
		before, language, text := page[at[2]:at[3]], page[at[4]:at[5]], page[at[6]:at[7]]
		name := fileName.FindStringSubmatch(before)
		if language == "console" {
			steps = append(steps, parseConsole(text)...)
		} else if name != nil && language != "sh" {
			steps = append(steps, step{file: name[1], appends: strings.Contains(before, "Add this"), text: text})
		}
		page = page[at[1]:] // what is left of the closing line can stand before the next block
	}
}

func parseConsole(block string) (steps []step) {
	for line := range strings.Lines(block) {
		command, isCommand := strings.CutPrefix(line, "$ ")
		if isCommand || steps == nil {
			steps = append(steps, step{command: command})
			continue
		}
		last := &steps[len(steps)-1]
		if strings.HasSuffix(last.command, "\\\n") {
			last.command += line
		} else {
			last.text += line
		}
	}
	return steps
}

// varying has a pattern for each kind of text that differs between runs.
var varying = []string{
	`\d{4}-\d\d-\d\d`,
	`\d\d:\d\d(?::\d\d(?:\.\d+)?)?`,
	`\b[0-9a-f]{8}[0-9a-f-]*`,
	`\b(?:\d[\d.,]* ?(?:µs|ms|s|m|h))+\b`,
	`\b\d[\d.,]* (?:bytes|B|KiB|MiB|fuel|tokens)\b`,
	`(?:fuel |"fuel":|"micros":)[\d,]*\d`,
}

var anyVarying = regexp.MustCompile(strings.Join(varying, "|"))

// matches reports whether printed is the output that a page shows.
func matches(shown, printed string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(plain(shown)) {
		if line == "...\n" {
			pattern.WriteString(`(?:.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, `.*`))
		}
	}
	return regexp.MustCompile(`^` + pattern.String() + `$`).MatchString(plain(printed))
}

// machineNote is a warning that depends on what the kernel offers.
var machineNote = regexp.MustCompile(`no mount namespace here|this kernel's Landlock`)

// plain takes out of a text all that may differ.
func plain(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		words := strings.Join(strings.Fields(line), " ")
		if words != "" && !machineNote.MatchString(words) {
			kept.WriteString(anyVarying.ReplaceAllString(words, "#") + "\n")
		}
	}
	return kept.String()
}
