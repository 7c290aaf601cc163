package console

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/store"
)

func (v *visit) tenants(server Server) (*page, error) {
	if name := v.Form.Get("name"); name != "" {
		return v.tenant(server, name)
	}
	tenants, err := server.Tenants(v.ctx)
	if err != nil {
		return nil, err
	}
	body := empty("No tenants", "`agent tenant add NAME` makes one, and prints its first token.")
	if len(tenants) > 0 {
		headings := []string{"Tenant", "Created", "#Events", "#Blocks", "#Refusals", "#Fuel"}
		body = sheet(table(headings, tenants, func(t TenantSummary) []g.Node {
			return []g.Node{
				v.link(with("/tenants", "name", t.Name), h.Data("row", ""), h.Strong(text(t.Name))), moment(t.Created),
				numeral(t.Events), numeral(t.Blocks), numeral(t.Refusals), numeral(t.Fuel),
			}
		}))
	}
	return &page{
		section: "/tenants", title: "Tenants", lead: "Who this server hosts, and what each has asked of it.",
		body: body,
	}, nil
}

func (v *visit) tenant(server Server, name string) (*page, error) {
	t, err := server.Tenant(v.ctx, name)
	if err != nil {
		return nil, err
	}
	var undelivered int64
	for _, queue := range t.Outbox {
		undelivered += queue.Waiting + queue.SetAside
	}
	tile := func(label, value string) g.Node {
		return h.Div(h.Class("card tile"), h.Span(h.Class("muted"), g.Text(label)), h.Strong(g.Text(value)))
	}
	tokens := table([]string{"ID", "Kind", "Label", "Expires"}, t.Tokens, func(token Token) []g.Node {
		return []g.Node{code(token.ID), badge(token.Kind), plain(token.Label), moment(token.Expires)}
	})
	var ceiling g.Group
	for key, value := range gjson.ParseBytes(t.Ceiling).ForEach {
		ceiling = append(ceiling, fact(key.Str, code(value.String())))
	}
	return &page{
		section: "/tenants", title: "Tenant " + t.Name,
		tools: g.Group{
			v.buttonLink(with("/usage", "tenant", t.Name), "Its usage"),
			v.buttonLink(with("/audit", "tenant", t.Name), "Its audit trail"),
		},
		body: g.Group{
			h.Div(h.Class("tiles"), tile("Events", number(t.Usage.Events)), tile("Hooks", number(t.Usage.Hooks)),
				tile("Stored", size(t.Usage.StoredBytes)), tile("In the outbox", number(undelivered))),
			h.Div(h.Class("grid top"), card("Tokens", tokens), card("Ceiling", h.Dl(h.Class("facts long"), ceiling))),
		},
	}, nil
}

const usageDays = 30

func (v *visit) usage(server Server) (*page, error) {
	first := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 1-usageDays)
	days, err := server.Usage(v.ctx, first)
	if err != nil {
		return nil, err
	}
	shown := &page{section: "/usage", title: "Usage", lead: fmt.Sprintf("The last %d days, by the day in UTC.", usageDays)}
	if name := v.Form.Get("tenant"); name != "" {
		days = slices.DeleteFunc(days, func(day store.UsageDay) bool { return day.Tenant != name })
	}
	if len(days) == 0 {
		shown.body = empty("No usage", "Send an event to `POST /v1/events`, and it is counted here.")
		return shown, nil
	}
	byDay, places := map[string]store.Consumption{}, map[string]int{}
	var totals []store.UsageDay
	for _, day := range days {
		sum := byDay[day.Day]
		sum.Add(&day.Consumption)
		byDay[day.Day] = sum
		if i, seen := places[day.TenantID]; seen {
			totals[i].Add(&day.Consumption)
		} else {
			places[day.TenantID] = len(totals)
			totals = append(totals, day)
		}
	}
	columns := make([]column, usageDays)
	for i := range columns {
		day := first.AddDate(0, 0, i)
		sum := byDay[day.Format(time.DateOnly)]
		others := max(sum.Events-sum.Blocks-sum.Refusals, 0)
		columns[i] = column{label: day.Format("Jan 2"), values: []int64{sum.Blocks, sum.Refusals, others}}
	}
	headings := []string{"Tenant", "#Events", "#Blocks", "#Refusals", "#Deliveries", "#Fuel", "#Model calls", "#Cost"}
	shown.body = g.Group{
		v.chart("Events", []series{{"Blocked", "block"}, {"Refused", "fail"}, {"Others", "pass"}}, columns),
		sheet(table(headings, totals, func(t store.UsageDay) []g.Node {
			return []g.Node{
				g.Group{h.Strong(text(t.Tenant)), g.If(t.Removed, small(g.Text("removed")))}, numeral(t.Events),
				numeral(t.Blocks), numeral(t.Refusals), numeral(t.Deliveries), numeral(t.Fuel),
				numeral(t.ModelCalls), g.Text("$" + t.Cost.String()),
			}
		})),
	}
	return shown, nil
}

func (v *visit) audit(server Server) (*page, error) {
	filter := store.AuditFilter{Tenant: v.Form.Get("tenant"), Action: v.Form.Get("action"), Limit: pageLength}
	filter.Before, _ = strconv.ParseInt(v.Form.Get("before"), 10, 64) // none is the newest
	entries, err := server.Audit(v.ctx, filter)
	if err != nil {
		return nil, err
	}
	trail, next := empty("No entries", "Each change to hooks, secrets, tokens and tenants is listed here. "+
		"If you have set a filter, take it away."), ""
	if len(entries) > 0 {
		trail = sheet(table([]string{"Action", "Tenant", "By", "Change", "Time"}, entries, auditCells))
	}
	if len(entries) == pageLength {
		next = fmt.Sprint(entries[pageLength-1].ID)
	}
	return &page{section: "/audit", title: "Audit", lead: "Who changed what, and what was refused.", body: g.Group{
		v.search("/audit", h.Div(h.Class("row bottom"), g.If(v.viewer.Operator, v.input("Tenant", "tenant", "")),
			v.input("Action", "action", "hook, token.add"), h.Button(h.Class("primary"), g.Text("Filter")))),
		trail, v.pager(next),
	}}, nil
}

func auditCells(entry store.AuditEntry) []g.Node {
	by := entry.By
	change := g.If(entry.Before != nil || entry.After != nil, h.Details(h.Summary(g.Text("Show")), facts(
		fact("Before", g.If(entry.Before != nil, maskedCode(indented(entry.Before)))),
		fact("After", g.If(entry.After != nil, maskedCode(indented(entry.After)))),
	)))
	if entry.Refused != 0 {
		times := g.If(entry.Count > 1, g.Textf(" %d times", entry.Count))
		change = g.Group{badge(fmt.Sprint("refused ", entry.Refused)), times, small(prose(entry.Reason))}
	}
	return []g.Node{
		g.Group{h.Strong(line(entry.Action)), small(line(entry.Target))}, plain(entry.Tenant),
		g.Group{line(joined(string(by.Role), by.User, by.Label)), small(line(joined(by.Via, by.Token, by.Address)))},
		change, moment(entry.Time),
	}
}
