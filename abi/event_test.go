package abi

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEventAlwaysHasItsOwnFields(t *testing.T) {
	listed := CommonFields()
	for _, spec := range Events() {
		raw, err := json.Marshal(Event{Name: spec.Name})
		require.NoError(t, err)
		var fields map[string]any
		require.NoError(t, json.Unmarshal(raw, &fields))
		require.ElementsMatch(t, append([]string{"hook_event_name", "session_id", "cwd"}, spec.Fields...), slices.Collect(maps.Keys(fields)))
		require.NotContains(t, string(raw), "null")
		listed = append(listed, spec.Fields...)
	}
	require.Subset(t, listed, eventKeys(), "every field belongs to some event")
}

func TestExtraFieldsNeverRepeatAKey(t *testing.T) {
	raw, err := Event{Name: UserPromptSubmit, Prompt: "a<b", Extra: map[string]json.RawMessage{
		"prompt": []byte(`"other"`), "cwd": []byte(`"/p"`), "mine": []byte(`[1]`),
	}}.MarshalJSON()
	require.NoError(t, err)
	require.Equal(t, `{"hook_event_name":"UserPromptSubmit","session_id":"","prompt":"a<b","cwd":"/p","mine":[1]}`, string(raw))
}

func TestEventNamesMatchLoosely(t *testing.T) {
	for _, name := range []string{"GoalSet", "goalset", "goal_set", "on_goal_set", "ON_GOAL_SET"} {
		spec, known := LookupEvent(name)
		require.True(t, known, name)
		require.Equal(t, GoalSet, spec.Name)
	}
	_, known := LookupEvent("Goal")
	require.False(t, known)
}
