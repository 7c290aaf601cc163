package provider

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
)

// mainModelKey is where [BindPrices] puts the main model's name. No real variable has such a name.
const mainModelKey = envPrices + "=main"

// maxDollars is far above any price or cost, and keeps sums finite.
const maxDollars = 1e9

// price is in dollars for a million tokens.
type price struct {
	input, output, cacheRead, cacheWrite float64
	long                                 tier
}

// tier multiplies the prices of a whole request whose input is above a size.
type tier struct {
	above         int64
	input, output float64
}

// Priced reports whether the model's usage comes with its cost, which a model says with a method of
// the same name. Like [Model.ContextWindow], it may ask the server.
func Priced(model Model) bool {
	m, ok := model.(interface{ Priced() bool })
	return ok && m.Priced()
}

// Price returns usage with its cost, for tokens that another program spent on the named model. It
// takes usage for one request's, since a long request may cost more. An unknown price, or a
// mistake in AGENT_TOKEN_PRICES, leaves the cost nil.
func Price(name string, usage abi.Usage, getenv func(string) string) abi.Usage {
	spec := resolve(name, getenv)
	if !strings.Contains(spec, "/") {
		spec = "openai/" + spec
	}
	traits, _ := traitsOf(spec)
	stated, err := statedPrice(spec, getenv)
	usage.CostUSD = nil
	if err == nil {
		usage.CostUSD = cmp.Or(stated, traits.price).cost(usage)
	}
	return usage
}

// statedPrice returns what AGENT_TOKEN_PRICES says of a model, or nil.
func statedPrice(spec string, getenv func(string) string) (*price, error) {
	main := getenv(mainModelKey)
	return setting(envPrices, spec, main == "" || resolve(main, getenv) == spec, getenv, parsePrice)
}

// BindPrices returns the environment in which to open any model beside a run's main one, such as a
// judge. In it, prices in AGENT_TOKEN_PRICES that name no model are those of main alone.
func BindPrices(main string, getenv func(string) string) func(string) string {
	return func(name string) string {
		if name == mainModelKey {
			return main
		}
		return getenv(name)
	}
}

// parsePrice reads "IN,OUT", or "IN,OUT,CACHE_READ" or "IN,OUT,CACHE_READ,CACHE_WRITE".
func parsePrice(text string) (*price, error) {
	problem := errors.New("write the dollars for a million tokens in and out, such as 3,15")
	var dollars []float64
	for field := range strings.SplitSeq(text, ",") {
		n, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(field), "$"), 64)
		if err != nil || n < 0 || math.IsNaN(n) || n > maxDollars {
			return nil, problem
		}
		dollars = append(dollars, n)
	}
	if len(dollars) < 2 || len(dollars) > 4 {
		return nil, problem
	}
	all := [4]float64{2: dollars[0] / 10, 3: dollars[0] * 1.25}
	copy(all[:], dollars)
	return &price{input: all[0], output: all[1], cacheRead: all[2], cacheWrite: all[3]}, nil
}

// reportedCost returns the cost that OpenRouter puts into a reply's usage, or nil.
func reportedCost(usage gjson.Result) *float64 {
	cost := usage.Get("cost")
	dollars := cost.Num
	if usage.Get("is_byok").Bool() { // the user's own key pays the model's maker
		dollars += usage.Get("cost_details.upstream_inference_cost").Num
	}
	if cost.Type != gjson.Number || dollars < 0 || dollars > maxDollars {
		return nil
	}
	return &dollars
}

// cost returns nil for a nil price.
func (p *price) cost(u abi.Usage) *float64 {
	if p == nil {
		return nil
	}
	fresh := max(u.InputTokens-u.CacheReadTokens-u.CacheWriteTokens, 0)
	in := float64(fresh)*p.input + float64(u.CacheReadTokens)*p.cacheRead + float64(u.CacheWriteTokens)*p.cacheWrite
	out := float64(u.OutputTokens) * p.output
	if p.long.above > 0 && u.InputTokens > p.long.above {
		in *= p.long.input
		out *= p.long.output
	}
	return new(max(in+out, 0) / 1e6)
}
