package main

import (
	"slices"
	"testing"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
)

func TestOnlyAnUnaskedPauseIsPosted(t *testing.T) {
	var bodies []string
	status := 200
	host := guesttest.Host{Config: `{"url": "http://127.0.0.1:8080/notify"}`, HTTP: func(call abi.Call) (abi.HTTPResponse, error) {
		bodies = append(bodies, call.Body)
		return abi.HTTPResponse{Status: status}, nil
	}}
	hook, err := host.Load(setup)
	if err != nil {
		t.Fatal(err)
	}
	pause := abi.Event{Name: abi.GoalPause, GoalText: `say "<hi>"`, Message: "It is spent."}
	for _, pause.Reason = range []string{"paused_by_user", "budget"} {
		if _, err := host.Run(hook, pause); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{`{"text":"Goal paused (budget): say \"&lt;hi&gt;\"\nIt is spent."}`}; !slices.Equal(bodies, want) {
		t.Errorf("got %s, want %s", bodies, want)
	}
	status = 503
	if _, err := host.Run(hook, pause); err == nil {
		t.Error("a refused post counted as delivered")
	}
}
