package config

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhichGuardsApplyTheStandardRules(t *testing.T) {
	guard := func(name, more string) string { return standard("guard", `name = "`+name+`"`, more) }
	const rule = "[[hook.config.rule]]\ncommand = \"npm publish\"\nreason = \"no\""
	ask, team := guard("ask", `config.decision = "ask"`), guard("team", rule)
	whole := guard("team", "[hook.config]\nstandard_rules = true\n"+rule)
	for name, test := range map[string]struct {
		user, project string
		want          []bool
	}{
		"alone":                   {team, "", []bool{true}},
		"second":                  {ask + team, "", []bool{true, false}},
		"first in its file":       {team + ask, "", []bool{true, true}},
		"two with rules":          {team + guard("more", rule), "", []bool{true, false}},
		"the project's":           {ask, team, []bool{true, false}},
		"the user's stays whole":  {team, ask, []bool{true, true}},
		"no rules of its own":     {ask, guard("plain", ""), []bool{true, true}},
		"asks for them":           {ask, whole, []bool{true, true}},
		"after an observer":       {guard("first", `mode = "observe"`), team, []bool{true, true}},
		"after a narrower one":    {guard("first", `when.git_branch = "main"`), team, []bool{true, true}},
		"after one that may fail": {guard("first", `on_failure = "pass"`), team, []bool{true, true}},
		"after another event's":   {guard("first", `events = ["PermissionRequest"]`), team, []bool{true, true}},
	} {
		p := newPlace(t)
		p.write(filepath.Join(p.home, FileName), test.user)
		if test.project != "" {
			p.write(FileName, test.project)
		}
		var got []bool
		for _, hook := range p.load().Hooks() {
			got = append(got, hook.Config["standard_rules"] != false)
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestAnUntrustedGuardDoesNotStandInForATrustedOne(t *testing.T) {
	p := newPlace(t)
	p.write(FileName, standard("guard", `name = "loose"`)+withRule("guard", `command = "npm publish"`))
	loaded := p.load()
	loaded.Entries[1].Hook.Labelled = false
	assert.NotContains(t, loaded.Hooks()[1].Config, "standard_rules")
}

func TestAGuardThatIsPutFirstDoesNotTakeTheStandardRulesFromASession(t *testing.T) {
	p := newPlace(t)
	p.File = "named.toml"
	team := withRule("guard", `command = "npm publish"`)
	const loosened = `config.disable = ["git-reset-hard"]`
	p.write(p.File, team)
	before := p.load()
	assert.Empty(t, before.Losses(p.load()))
	for _, text := range []string{standard("guard", `name = "loose"`, loosened) + team, standard("guard", loosened)} {
		p.write(p.File, text)
		after := p.load()
		assert.Len(t, before.Losses(after), 1, text)
		assert.Equal(t, before.Hooks()[0].Config, after.Keeping(before).Hooks()[0].Config, text)
	}
}
