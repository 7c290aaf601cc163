package main

import (
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
)

// extendSession is where every mode's session gets the slash commands and the continuations that
// the packages above headless provide.
func extendSession(session *headless.Session, opened *app.App, model engine.Model) {
	opened.AttachGoals(session, model)
}
