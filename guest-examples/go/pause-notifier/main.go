// Pause-notifier tells a person when a goal stops without them. It posts {"text": "..."}, as the
// incoming webhooks of Slack and Mattermost expect.
//
//	events = ["on_goal_pause"]
//	[hook.config]
//	url = "http://127.0.0.1:8080/notify"
//	[hook.grant]
//	http = ["http://127.0.0.1:8080/notify"]
package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
)

func init() { guest.Setup(setup) }
func main() {}

func setup() (guest.Hook, error) {
	var config struct {
		URL string `json:"url"`
	}
	if err := guest.Config(&config); err != nil {
		return nil, err
	}
	if config.URL == "" {
		return nil, errors.New(`config.url is missing: add url = "https://..." under [hook.config]`)
	}
	// A chat would read <!channel> in the agent's words as a mention.
	plain := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	return func(e *guest.Event) (guest.Verdict, error) {
		if e.Name() != abi.GoalPause || e.Reason() == "paused_by_user" {
			return guest.Pass(), nil
		}
		text := "Goal paused (" + e.Reason() + "): " + e.GoalText() + "\n" + e.Message()
		response, err := guest.HTTP(guest.Request{
			Method: "POST", URL: config.URL,
			Headers: map[string]string{"Content-Type": "application/json", "Idempotency-Key": e.ID()},
			Body:    `{"text":` + guest.Text(plain.Replace(text)).Raw() + `}`,
		})
		// An error leaves the event in the outbox, to be tried again.
		if err == nil && response.Status/100 != 2 {
			err = errors.New("the receiver answered " + strconv.Itoa(response.Status))
		}
		return guest.Pass(), err
	}, nil
}
