package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/store"
)

func hookPath(name, project string) string {
	return with("/hook", "name", clip.Head(name, 1000), "project", clip.Head(project, 4096))
}

func (v *visit) hooks() (*page, error) {
	policy, err := v.backend.Policy(v.ctx, v.Form.Get("project"))
	if err != nil {
		return nil, err
	}
	counts, err := v.summary(defaultSpan)
	if err != nil {
		return nil, err
	}
	advice := "`agent init` writes an agent.toml with the standard hooks, and `agent add` adds others."
	if v.isServer() {
		advice = "Upload a module with `POST /v1/modules`, and give it an entry with `PUT /v1/hooks/NAME`."
	}
	hooks := g.Group{empty("No hooks", advice), v.loggedHooks(&policy, counts)}
	if len(policy.Hooks) > 0 {
		hooks = g.Group{v.hookTable(&policy, counts), v.loggedHooks(&policy, counts), v.tryBox(&policy)}
	}
	files := list(policy.Files, func(file app.FileReport) g.Node {
		return g.Group{badge(string(file.Scope)), g.Text(" "), code(file.Path), g.If(file.SetAside, g.Text(" (set aside)"))}
	})
	return &page{
		section: "/hooks", title: "Hooks", tools: v.projectChoice("/hooks", &policy),
		lead: "What runs, with which rights, and what each did in the last " + defaultSpan.name + ".",
		body: g.Group{
			g.Map(policy.Problems, func(s string) g.Node { return alert("block", h.Strong(g.Text("Fault: ")), prose(s)) }),
			g.Map(policy.Warnings, func(s string) g.Node { return alert("ask", h.Strong(g.Text("Warning: ")), prose(s)) }),
			hooks, g.If(files != nil, card("Files, in the order in which they load", h.Div(h.Class("files"), files))),
		},
	}, nil
}

func (v *visit) projectChoice(path string, policy *Policy) g.Node {
	return g.If(len(policy.Projects) > 1, v.search(path, h.Div(h.Class("row bottom"),
		choice("Project", "project", policy.ProjectDir, policy.Projects), h.Button(g.Text("Show")))))
}

func (v *visit) hookTable(policy *Policy, counts *store.Summary) g.Node {
	headings := []string{"Hook", "Mode", "Events", "Grants", "Source", "#Runs", "#Blocks"}
	return sheet(table(headings, policy.Hooks, func(hook app.HookReport) []g.Node {
		runs, blocks := v.hookCounts(hook.Name, counts)
		hook.Module = cmp.Or(hook.Source, shortPath(hook.Module))
		source := g.Group{line(moduleOf(&hook)), small(line(sourceOf(&hook, shortPath(hook.File))))}
		return []g.Node{
			v.link(hookPath(hook.Name, policy.ProjectDir), h.Data("row", ""), h.Strong(line(hook.Name))),
			hookMode(&hook), list(hook.Events, func(name abi.EventName) g.Node { return text(string(name)) }),
			grantsOf(&hook), source, runs, blocks,
		}
	}))
}

// loggedHooks lists those that only the log knows, such as the hooks of machines that report to a server.
func (v *visit) loggedHooks(policy *Policy, counts *store.Summary) g.Node {
	var names []string
	for _, count := range counts.Hooks {
		if !slices.ContainsFunc(policy.Hooks, func(hook app.HookReport) bool { return hook.Name == count.Name }) {
			names = append(names, count.Name)
		}
	}
	slices.Sort(names)
	rows := table([]string{"Hook", "#Runs", "#Blocks"}, slices.Compact(names), func(name string) []g.Node {
		runs, blocks := v.hookCounts(name, counts)
		return []g.Node{v.link(hookPath(name, policy.ProjectDir), h.Data("row", ""), h.Strong(line(name))), runs, blocks}
	})
	return g.If(names != nil, card("Other hooks in the log", note(configuredElsewhere), rows))
}

const configuredElsewhere = "A hook from another machine, project or file, or one that has been removed, " +
	"is known here only by its verdicts."

func (v *visit) hookCounts(name string, counts *store.Summary) (runs, blocks g.Node) {
	var total int64
	var links g.Group
	for _, count := range counts.Hooks {
		if count.Name != name {
			continue
		}
		total += count.Total
		path := defaultSpan.decisions("hook", name, "decision", "block")
		if count.Block > 0 && count.Observed {
			links = append(links, h.Div(v.link(with(path, "observed", "true"), g.Text("would block "+number(count.Block)))))
		} else if count.Block > 0 {
			links = append(links, h.Div(v.link(path, g.Text(number(count.Block)))))
		}
	}
	runs = v.link(defaultSpan.decisions("hook", name), g.Text(number(total)))
	return runs, append(links, g.If(len(links) == 0, g.Text("0")))
}

func hookMode(hook *app.HookReport) g.Node {
	if hook.Error != "" {
		return badge("broken")
	}
	return badge(string(cmp.Or(hook.Mode, abi.Enforce)))
}

func eventsOf(hook *app.HookReport) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(hook.Events), "[]"), " ", ", ")
}

func moduleOf(hook *app.HookReport) string {
	return joined(cmp.Or(hook.Unsandboxed, strings.Join(hook.Command, " "), hook.Module), hook.Version)
}

// sourceOf says whose hook it is, and where in file it is defined.
func sourceOf(hook *app.HookReport, file string) string {
	return joined(string(hook.Scope), strings.TrimSuffix(fmt.Sprint(file, ":", hook.Line), ":0"))
}

// shortPath leaves a bundle's or a module's reference as it is.
func shortPath(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Base(path)
	}
	return path
}

func grantsOf(hook *app.HookReport) g.Node {
	if hook.Unsandboxed != "" {
		return g.Text("All your rights: it is not sandboxed")
	}
	phrases := config.DescribeGrant(hook.Grant)
	return g.Group{
		list(phrases, func(phrase string) g.Node { return h.Code(line(phrase)) }),
		g.If(len(phrases) == 0, h.Span(h.Class("muted"), g.Text("none"))),
	}
}

func (v *visit) hook() (*page, error) {
	name := v.Form.Get("name")
	policy, err := v.backend.Policy(v.ctx, v.Form.Get("project"))
	if err != nil {
		return nil, err
	}
	var entries g.Group
	observes := false
	for i := range policy.Hooks {
		if hook := &policy.Hooks[i]; hook.Name == name {
			entries = append(entries, hookEntry(hook, &policy), v.hookConfig(hook))
			observes = observes || hook.Mode == abi.Observe
		}
	}
	versions, err := v.versions(name)
	if err != nil {
		return nil, err
	}
	blocks, err := v.backend.Search(v.ctx, store.Filter{Hook: name, Decision: abi.Block, Observed: observes, Limit: 10})
	if err != nil {
		return nil, err
	}
	if entries == nil {
		entries = g.Group{card("No entry here has this name", note(configuredElsewhere))}
		isApplied := func(entry store.Entry) bool { return !records.IsDelivery(&entry.Outcome) }
		observes = len(blocks.Entries) > 0 && !slices.ContainsFunc(blocks.Entries, isApplied)
	}
	title, none := "Latest blocks", "It has blocked nothing that the log still holds."
	if observes {
		title, none = "What it would have blocked", "Nothing so far. Its verdicts are logged, and not applied."
	}
	latest := card(title, note(none))
	if len(blocks.Entries) > 0 {
		latest = g.Group{h.H2(g.Text(title)), v.feed(blocks.Entries)}
	}
	return &page{
		section: "/hooks", title: "Hook " + excerpt(name, 200),
		body:  g.Group{h.Div(h.Class("grid top"), entries, versions), latest},
		tools: v.buttonLink(with("/decisions", "hook", name), "All its decisions"),
	}, nil
}

func hookEntry(hook *app.HookReport, policy *Policy) g.Node {
	limit := func(label string, value any, isSet bool) g.Node {
		return fact(label, g.If(isSet, g.Text(fmt.Sprint(value))))
	}
	blocks := "Cannot be lifted"
	if hook.Overridable {
		blocks = "A person can allow a call once"
	}
	return card("Entry",
		g.If(hook.Error != "", alert("block", prose("It fails every event that it matches: "+hook.Error))),
		facts(
			fact("Mode", hookMode(hook)), fact("Source", plain(sourceOf(hook, hook.File))),
			fact("Module", prose(moduleOf(hook))), fact("Fetched from", prose(hook.Source)),
			fact("SHA-256", code(hook.SHA256)),
			fact("Events", plain(eventsOf(hook))), fact("Matcher", code(hook.Matcher)),
			fact("When", list(slices.Sorted(maps.Keys(hook.When)), func(key string) g.Node {
				return code(key + " = " + strconv.Quote(hook.When[key]))
			})),
			fact("Grants", grantsOf(hook)), fact("Not granted", plain(strings.Join(hook.Wants, ", "))),
			fact("Its blocks", g.If(hook.Mode != abi.Observe, g.Text(blocks))),
			fact("On failure", plain(string(hook.OnFailure))), limit("Timeout", hook.Timeout, hook.Timeout != 0),
			limit("Memory", hook.Memory, hook.Memory != 0), limit("Fuel", number(int64(hook.Fuel)), hook.Fuel != 0),
			fact("Trust", g.If(!hook.Trusted && policy.ProjectDir != "", g.Text("None: it runs within your ceiling."))),
		))
}

// hookConfig is nil on a server, where each version shows its own.
func (v *visit) hookConfig(hook *app.HookReport) g.Node {
	if v.isServer() || len(hook.Config) == 0 {
		return nil
	}
	encoded, _ := plainjson.Marshal(hook.Config) // the hook gets it as JSON
	return card("Config", h.Pre(maskedCode(indented(encoded))))
}

// versions is nil unless a server keeps some.
func (v *visit) versions(name string) (g.Node, error) {
	server, isServer := v.backend.(Server)
	if !isServer {
		return nil, nil
	}
	versions, err := server.Versions(v.ctx, name)
	if err != nil && statusOf(err) != http.StatusNotFound {
		return nil, err
	}
	return g.If(len(versions) > 0, card("Versions", h.Ol(h.Class("ruled"), g.Map(versions, func(version Version) g.Node {
		current, deleted := version.Version == versions[0].Version, version.Entry == nil
		title := fmt.Sprint("Version ", version.Version)
		return h.Li(h.Class("stack"),
			h.Div(h.Class("row"), h.Strong(g.Text(title)), g.If(deleted, badge("deleted")),
				g.If(current && !deleted, badge("current")),
				small(moment(version.Created), g.If(version.Token != "", text(" by token "+version.Token))),
				g.If(!current && !deleted && !v.viewer.ReadOnly, h.Div(h.Class("end"), confirm("Roll back",
					"This entry becomes a new version, and applies to the next event.",
					v.form("/hook/rollback", hidden("name", name), hidden("version", fmt.Sprint(version.Version)),
						h.Button(h.Class("primary"), g.Textf("Roll back to version %d", version.Version))))))),
			g.If(!deleted, h.Details(g.If(current, g.Attr("open")), h.Summary(g.Text("Entry")),
				h.Pre(maskedCode(indented(version.Entry))))),
		)
	})))), nil
}

func (v *visit) rollBack(server Server) (*page, error) {
	version, err := strconv.ParseInt(v.PostForm.Get("version"), 10, 64)
	if err != nil {
		return nil, &Error{http.StatusBadRequest, "The version must be a number."}
	}
	if err := server.RollBack(v.ctx, v.PostForm.Get("name"), version); err != nil {
		return nil, err
	}
	return v.goBack(fmt.Sprintf("Rolled back to version %d.", version))
}
