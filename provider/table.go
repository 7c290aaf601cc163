package provider

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// traits is what differs by model. A zero field is unknown.
type traits struct {
	// window is the most input that a request may hold.
	window, maxOutput int64
	// efforts are the levels of reasoning that the model takes. "none" says that it can be turned off.
	efforts []string
	// budgeted says that the model takes a budget of tokens for reasoning.
	budgeted bool
	price    *price
	// retired says that the model's maker no longer serves it.
	retired bool
}

var (
	noEffort = []string{}
	toHigh   = []string{"low", "medium", "high"}
	noXHigh  = []string{"low", "medium", "high", "max"}
	toMax    = []string{"low", "medium", "high", "xhigh", "max"}
	offHigh  = []string{"none", "low", "medium", "high"}
	offXHigh = []string{"none", "low", "medium", "high", "xhigh"}
	offMax   = []string{"none", "low", "medium", "high", "xhigh", "max"}

	mistralNames = []string{"mistral", "magistral", "ministral", "devstral", "codestral", "mixtral", "pixtral"}

	haikuTier  = tier{above: 100_000, input: 5, output: 5}
	geminiTier = tier{above: 200_000, input: 2, output: 1.5}
	gptTier    = tier{above: 272_000, input: 2, output: 1.5}
)

// aliases are Claude Code's names for models.
var aliases = map[string]string{
	"fable": "claude-fable-5-2", "opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5-6", "haiku": "claude-haiku-5-5",
}

// table holds the makers' figures as of 2027-01-02. docs/reference/models.md names the sources. A row has
// the window, the cap, efforts, budgeted, the price (in, out, cache read, cache write) and retired.
var table = map[string]traits{
	"claude-fable-5-2":  {1_000_000, 128_000, toMax, false, &price{8, 40, 0.2, 10, tier{}}, false},
	"claude-fable-5-1":  {1_000_000, 128_000, toMax, false, &price{10, 50, 0.25, 12.5, tier{}}, false},
	"claude-fable-5":    {1_000_000, 128_000, toMax, false, &price{10, 50, 1, 12.5, tier{}}, false},
	"claude-opus-5-6":   {1_000_000, 128_000, toMax, false, &price{4, 20, 0.2, 5, tier{}}, false},
	"claude-opus-5-5":   {1_000_000, 128_000, toMax, false, &price{4, 20, 0.2, 5, tier{}}, false},
	"claude-opus-5":     {1_000_000, 128_000, offMax, false, &price{5, 25, 0.5, 6.25, tier{}}, false},
	"claude-opus-4-8":   {1_000_000, 128_000, offMax, false, &price{5, 25, 0.5, 6.25, tier{}}, false},
	"claude-opus-4-7":   {1_000_000, 128_000, offMax, false, &price{5, 25, 0.5, 6.25, tier{}}, false},
	"claude-opus-4-6":   {1_000_000, 128_000, noXHigh, false, &price{5, 25, 0.5, 6.25, tier{}}, false},
	"claude-opus-4-5":   {200_000, 64_000, toHigh, true, &price{5, 25, 0.5, 6.25, tier{}}, false},
	"claude-sonnet-5-6": {1_000_000, 128_000, toMax, false, &price{2, 10, 0.1, 2.5, tier{}}, false},
	"claude-sonnet-5-5": {1_000_000, 128_000, toMax, false, &price{2, 10, 0.1, 2.5, tier{}}, false},
	"claude-sonnet-5":   {1_000_000, 128_000, offMax, false, &price{2, 10, 0.2, 2.5, tier{}}, false},
	"claude-sonnet-4-6": {1_000_000, 128_000, noXHigh, false, &price{3, 15, 0.3, 3.75, tier{}}, false},
	"claude-sonnet-4-5": {200_000, 64_000, noEffort, true, &price{3, 15, 0.3, 3.75, tier{}}, true},
	"claude-haiku-5-5":  {1_000_000, 128_000, offMax, false, &price{0.1, 0.5, 0.01, 0.125, haikuTier}, false},
	"claude-haiku-4-5":  {200_000, 64_000, noEffort, true, &price{1, 5, 0.1, 1.25, tier{}}, false},

	"gpt-6.2-astra": {922_000, 128_000, toMax, false, &price{8, 40, 0.4, 10, gptTier}, false},
	"gpt-6.2-sol":   {922_000, 128_000, toMax, false, &price{2, 10, 0.1, 2.5, gptTier}, false},
	"gpt-6.1-sol":   {922_000, 128_000, toMax, false, &price{2, 10, 0.1, 2.5, gptTier}, false},
	"gpt-6.1-terra": {922_000, 128_000, offMax, false, &price{1, 5, 0.05, 1.25, gptTier}, false},
	"gpt-6-astra":   {922_000, 128_000, toMax, false, &price{10, 50, 1, 12.5, gptTier}, false},
	"gpt-6-sol":     {922_000, 128_000, offMax, false, &price{2, 10, 0.2, 2.5, gptTier}, false},
	"gpt-6-luna":    {922_000, 128_000, offMax, false, &price{0.1, 0.5, 0.01, 0.125, gptTier}, false},
	"gpt-5.6":       {922_000, 128_000, offMax, false, &price{4, 20, 0.4, 5, gptTier}, false},
	"gpt-5.6-sol":   {922_000, 128_000, offMax, false, &price{4, 20, 0.4, 5, gptTier}, false},
	"gpt-5.6-terra": {922_000, 128_000, offMax, false, &price{2, 12, 0.2, 2.5, gptTier}, false},
	"gpt-5.6-luna":  {922_000, 128_000, offMax, false, &price{0.2, 1.2, 0.02, 0.25, gptTier}, false},
	"gpt-5.5":       {922_000, 128_000, offXHigh, false, &price{5, 30, 0.5, 5, gptTier}, false},
	"gpt-5.4":       {922_000, 128_000, offXHigh, false, &price{2.5, 15, 0.25, 2.5, gptTier}, false},
	"gpt-5.4-mini":  {272_000, 128_000, offXHigh, false, &price{0.75, 4.5, 0.075, 0.75, tier{}}, false},
	"gpt-5.4-nano":  {272_000, 128_000, offXHigh, false, &price{0.2, 1.25, 0.02, 0.2, tier{}}, false},
	"gpt-5.2":       {272_000, 128_000, offXHigh, false, &price{1.75, 14, 0.175, 1.75, tier{}}, false},
	"gpt-5.1":       {272_000, 128_000, offHigh, false, &price{1.25, 10, 0.125, 1.25, tier{}}, false},
	"gpt-4.1":       {1_047_576, 32_768, noEffort, false, &price{2, 8, 0.5, 2, tier{}}, false},
	"gpt-4.1-mini":  {1_047_576, 32_768, noEffort, false, &price{0.4, 1.6, 0.1, 0.4, tier{}}, false},
	"gpt-4o":        {128_000, 16_384, noEffort, false, &price{2.5, 10, 1.25, 2.5, tier{}}, false},
	"gpt-4o-mini":   {128_000, 16_384, noEffort, false, &price{0.15, 0.6, 0.075, 0.15, tier{}}, false},
	// Its price is not that of gpt-4o.
	"gpt-4o-2024-05-13": {window: 128_000, efforts: noEffort},

	"gemini-3.8-flash":       {1_048_576, 65_536, toHigh, false, &price{1.5, 7.5, 0.15, 1.5, tier{}}, false},
	"gemini-3.7-flash":       {1_048_576, 65_536, toHigh, false, &price{1.5, 7.5, 0.15, 1.5, tier{}}, false},
	"gemini-3.5-flash":       {1_048_576, 65_536, toHigh, false, &price{1.5, 9, 0.15, 1.5, tier{}}, false},
	"gemini-3.1-pro-preview": {1_048_576, 65_536, toHigh, false, &price{2, 12, 0.2, 2, geminiTier}, false},
}

// families describe a model that is not in the table by its name. The first that matches counts.
var families = []struct {
	names []string
	traits
}{
	{[]string{"claude-3", "opus-4-0", "opus-4-1", "opus-4-2025", "sonnet-4-0", "sonnet-4-2025"},
		traits{efforts: noEffort, budgeted: true, retired: true}},
	{[]string{"claude-haiku-4", "claude-sonnet-4-5", "claude-opus-4-5"}, traits{efforts: noEffort, budgeted: true}},
	{[]string{"claude-"}, traits{window: anthropicWindow, efforts: toMax}},
	{[]string{"gpt-6"}, traits{window: 272_000, efforts: toMax}},
	{[]string{"gpt-5"}, traits{window: 128_000, efforts: toHigh}},
	{[]string{"gpt-4", "gpt-3"}, traits{efforts: noEffort}},
	{mistralNames, traits{efforts: noEffort}},
	{[]string{"gemini-"}, traits{window: 1_048_576, efforts: toHigh}},
	{[]string{"deepseek-flash", "deepseek-v4"}, traits{window: 1_000_000, efforts: toMax}},
}

// traitsOf returns what is known of a model, and whether the table lists it by this name. A gateway's
// name, such as anthropic/claude-sonnet-5.6, finds the row too, but the gateway may know better.
func traitsOf(name string) (_ traits, listed bool) {
	name = strings.ToLower(name)
	own := path.Base(name)
	if strings.HasPrefix(own, "claude-") {
		own = strings.ReplaceAll(own, ".", "-")
	}
	undated := regexp.MustCompile(`-20\d\d-?\d\d-?\d\d$`).ReplaceAllString(own, "")
	for _, key := range []string{own, undated} {
		if row, ok := table[key]; ok {
			return row, own == name
		}
	}
	for _, family := range families {
		if containsAny(name, family.names...) {
			return family.traits, false
		}
	}
	return traits{efforts: toHigh, budgeted: true}, false
}

// effort returns the highest level that the model takes up to the one that is wanted, or "".
func (t traits) effort(wanted string) string {
	for rank := slices.Index(toMax, wanted); rank >= 0; rank-- {
		if slices.Contains(t.efforts, toMax[rank]) {
			return toMax[rank]
		}
	}
	return ""
}

func (t traits) reasoningIsOptional() bool { return slices.Contains(t.efforts, "none") }

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
