// Exchange-log is an observer of Stop that writes each exchange to the decision log, where
// "agent log" shows it.
package main

import "github.com/wasmhooks/wasmhooks/abi/guest"

func init() { guest.Handle(observe) }
func main() {}

func observe(e *guest.Event) (guest.Verdict, error) {
	guest.Log("user: " + e.UserMessage())
	guest.Log("assistant: " + e.AssistantMessage())
	return guest.Pass(), nil
}
