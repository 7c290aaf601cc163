package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
)

const maxTTL = 100 * 365 * 24 * time.Hour

func (c *call) authoriseState(call abi.Call) (effect, error) {
	switch {
	case !c.hook.Grant.State:
		return nil, notGranted(string(call.Op), "state = true")
	case call.Key == "" || len(call.Key) > maxStateKey || strings.ContainsRune(call.Key, 0):
		return nil, fmt.Errorf("%s needs a key of 1 to %d bytes, without NUL", call.Op, maxStateKey)
	case len(call.Value) > maxStateValue:
		return nil, fmt.Errorf("the value is over the limit of %d MiB", maxStateValue>>20)
	case call.TTL < 0 || call.TTL > maxTTL.Seconds():
		return nil, fmt.Errorf("ttl must be from 0 to %.0f seconds", maxTTL.Seconds())
	}
	value := call.Value
	if string(value) == "null" {
		value = nil
	}
	delta := int64(1)
	if call.Op == abi.OpAdd && value != nil && json.Unmarshal(value, &delta) != nil {
		return nil, fmt.Errorf("add needs a whole number, not %.32s", value)
	}
	state, id, ttl := c.evaluation.engine.options.State, c.hook.ID(), time.Duration(call.TTL*float64(time.Second))
	return func(ctx context.Context) (any, error) {
		switch call.Op {
		case abi.OpGet:
			return state.Get(ctx, id, call.Key)
		case abi.OpSet:
			return value, state.Set(ctx, id, call.Key, value, ttl)
		}
		sum, err := state.Add(ctx, id, call.Key, delta, ttl)
		return json.RawMessage(strconv.FormatInt(sum, 10)), err
	}, nil
}
