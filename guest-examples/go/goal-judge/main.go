// Goal-judge is a GoalEvaluate hook that finds a goal met when a checklist has no open item.
// Without the checklist it has no opinion, and the model judges.
//
//	events = ["GoalEvaluate"]
//	[hook.config]
//	file = "TASKS.md"
//	[hook.grant]
//	read = ["TASKS.md"]
//	approve = true  # without it, allow counts as no opinion
package main

import (
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi/guest"
)

func init() { guest.Setup(setup) }
func main() {}

func setup() (guest.Hook, error) {
	config := struct {
		File string `json:"file"`
	}{File: "TASKS.md"}
	if err := guest.Config(&config); err != nil {
		return nil, err
	}
	return func(e *guest.Event) (guest.Verdict, error) {
		text, err := guest.ReadFile(config.File)
		if err != nil {
			guest.Log(err.Error())
		}
		open, ticked := items(text)
		switch {
		case len(open) > 0:
			return guest.Block(config.File + " still has open items: " + strings.Join(open, "; ")), nil
		case ticked == 0 || len(e.Criteria()) > 0:
			// A checklist says nothing about the user's extra criteria.
			return guest.Pass(), nil
		}
		return guest.Allow("Every item in " + config.File + " is ticked (" + strconv.Itoa(ticked) + " in all)."), nil
	}, nil
}

func items(markdown string) (open []string, ticked int) {
	for line := range strings.Lines(markdown) {
		item := strings.TrimLeft(line, " \t-*+.)0123456789")
		if title, isOpen := strings.CutPrefix(item, "[ ]"); isOpen {
			open = append(open, strings.TrimSpace(title))
		} else if strings.HasPrefix(strings.ToLower(item), "[x]") {
			ticked++
		}
	}
	return open, ticked
}
