package engine

import (
	"context"
	"errors"
	"fmt"
)

// Model calls cost money, so a hook gets far fewer of them than of other calls.
const (
	maxModelCalls  = 16
	maxPromptBytes = 4 << 20
)

func (c *call) authoriseModel(prompt string) (effect, error) {
	c.modelCalls++
	switch {
	case !c.hook.Grant.Model:
		return nil, notGranted("model", "model = true")
	case c.modelCalls > maxModelCalls:
		return nil, fmt.Errorf("over the limit of %d model calls for one event", maxModelCalls)
	case prompt == "" || len(prompt) > maxPromptBytes:
		return nil, fmt.Errorf("model needs a prompt of at most %d MiB", maxPromptBytes>>20)
	}
	return func(ctx context.Context) (any, error) {
		model := c.evaluation.engine.options.Model
		if model == nil {
			return nil, errors.New("no model is configured: set AGENT_MODEL or pass --model")
		}
		text, err := model.Complete(ctx, c.hook.unescape(prompt))
		if len(text) > maxReplyBytes {
			return nil, fmt.Errorf("the model's reply is over the limit of %d MiB", maxReplyBytes>>20)
		}
		return text, err
	}, nil
}
