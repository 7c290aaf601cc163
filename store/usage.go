package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// Consumption is what a tenant has cost its host.
type Consumption struct {
	Activity
	// Observed are the events that were sent for observers alone.
	Observed   int64 `json:"observed"`
	EventBytes int64 `json:"event_bytes"`
	// Deliveries are the calls of observers that succeeded, and FailedDeliveries the rest.
	Deliveries       int64 `json:"deliveries"`
	FailedDeliveries int64 `json:"failed_deliveries"`
	ModelCalls       int64 `json:"model_calls"`
	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	// UnpricedTokens are those that Cost leaves out, since their price is unknown.
	UnpricedTokens int64 `json:"unpriced_tokens"`
	Cost           Money `json:"cost_usd"`
}

// usageColumns and counts are in the same order.
var usageColumns = [...]string{
	"events", "blocks", "refusals", "fuel", "observed", "event_bytes", "deliveries", "failed_deliveries",
	"model_calls", "input_tokens", "output_tokens", "unpriced_tokens", "cost",
}

func (c *Consumption) counts() [len(usageColumns)]*int64 {
	return [...]*int64{
		&c.Events, &c.Blocks, &c.Refusals, &c.Fuel, &c.Observed, &c.EventBytes, &c.Deliveries, &c.FailedDeliveries,
		&c.ModelCalls, &c.InputTokens, &c.OutputTokens, &c.UnpricedTokens, (*int64)(&c.Cost),
	}
}

// Add adds more to c.
func (c *Consumption) Add(more *Consumption) {
	sums := c.counts()
	for i, count := range more.counts() {
		*sums[i] += *count
	}
}

// eachColumn joins the copies of pattern in which # is a column and ? its number, counted from first.
func eachColumn(pattern string, first int) string {
	var parts []string
	for i, column := range usageColumns {
		parts = append(parts, strings.NewReplacer("#", column, "?", strconv.Itoa(first+i)).Replace(pattern))
	}
	return strings.Join(parts, ", ")
}

// Money is in billionths of a US dollar, so that sums are exact. Its text and JSON are in dollars.
type Money int64

// Dollars rounds an amount to [Money].
func Dollars(amount float64) Money { return Money(math.Round(amount * 1e9)) }

func (m Money) String() string { return strconv.FormatFloat(float64(m)/1e9, 'f', -1, 64) }

// MarshalJSON implements [json.Marshaler].
func (m Money) MarshalJSON() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Money) UnmarshalJSON(text []byte) error {
	var amount float64
	err := json.Unmarshal(text, &amount)
	*m = Dollars(amount)
	return err
}

// UsageDay is one tenant's usage on one day.
type UsageDay struct {
	// Day is in UTC, as 2006-01-02.
	Day    string `json:"day"`
	Tenant string `json:"tenant"`
	// TenantID tells a removed tenant from a later one of the same name.
	TenantID string `json:"tenant_id"`
	Removed  bool   `json:"removed"`
	Consumption
}

// UsageFilter selects days of usage.
type UsageFilter struct {
	// From and To are the first and the last day.
	From, To string
	// TenantID and Name may be empty. Name finds removed tenants too.
	TenantID, Name string
	Limit          int
}

// DailyUsage returns usage by day and then by name. A day without any has no row.
func (s *Store) DailyUsage(ctx context.Context, filter UsageFilter) ([]UsageDay, error) {
	where := conditions{args: []any{filter.From, filter.To, filter.Limit}}
	where.add(filter.TenantID != "", `tenant = ?`, filter.TenantID)
	where.add(filter.TenantID == "" && filter.Name != "", `name = ?`, filter.Name)
	days := []UsageDay{}
	err := s.each(ctx, func(rows *sql.Rows) error {
		var day UsageDay
		into := []any{&day.Day, &day.Tenant, &day.TenantID, &day.Removed}
		for _, count := range day.counts() {
			into = append(into, count)
		}
		err := rows.Scan(into...)
		days = append(days, day)
		return err
	}, `SELECT day, max(name), tenant,
		NOT EXISTS (SELECT 1 FROM tenants WHERE id = daily_usage.tenant AND tenants.name IS NOT NULL), `+
		eachColumn("CAST(sum(#) AS BIGINT)", 0)+` FROM daily_usage WHERE day >= $1 AND day <= $2 AND `+where.sql()+`
		GROUP BY day, tenant ORDER BY 1, 2, 3 LIMIT $3`, where.args...)
	return days, err
}

// HadUsage reports whether a tenant of that name, perhaps a removed one, has usage on any day.
func (s *Store) HadUsage(ctx context.Context, name string) (had bool, err error) {
	err = s.get(ctx, `SELECT EXISTS (SELECT 1 FROM daily_usage WHERE name = $1)`, name).Scan(&had)
	return had, err
}
