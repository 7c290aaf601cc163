package console

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

// page is what goes inside the frame that all pages share.
type page struct {
	// section is the path of the entry in the navigation that it belongs to.
	section     string
	title, lead string
	// tools stand beside the title.
	tools, body g.Node
	// live has the script fetch the page again, and bring its [live] parts up to date.
	live   bool
	status int
}

// section is an entry in the navigation. Its key follows "g", and its icon is an SVG path, 16 by 16.
type section struct{ path, name, key, icon string }

var (
	logSections = []section{
		{"/", "Overview", "o", "M3 13.5V8M8 13.5v-11M13 13.5V6"},
		{"/decisions", "Decisions", "d", "M2.5 4h11M2.5 8h11M2.5 12h7"},
		{"/approvals", "Approvals", "a", "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M5.5 8.2l1.8 1.8 3.2-3.7"},
		{"/hooks", "Hooks", "h", "M11.5 2v8a4 4 0 0 1-8 0V7.5L6 9.5"},
	}
	goalSection    = section{"/goals", "Goals", "g", "M3.5 14V2.5h9L10.5 6l2 3.5h-9"}
	outboxSection  = section{"/outbox", "Outbox", "x", "M2.5 9.5v4h11v-4M8 10V2.5M5 5.5l3-3 3 3"}
	tenantSection  = section{"/tenants", "Tenants", "t", "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z"}
	serverSections = []section{
		{"/usage", "Usage", "u", "M2 12l4-4.5 3 2.5 5-6"},
		{"/audit", "Audit", "l", "M3.5 2h9v12h-9zM6 5.5h4M6 8.5h4"},
	}
)

func (v *visit) sections() []section {
	first := logSections
	if v.viewer.Operator {
		first = []section{tenantSection}
	}
	if _, has := v.backend.(Goals); has {
		return slices.Concat(first, []section{goalSection, outboxSection})
	}
	return slices.Concat(first, []section{outboxSection}, serverSections)
}

func (v *visit) render(p *page) {
	notice := v.takeNotice()
	content := h.Main(h.ID("main"), h.TabIndex("-1"),
		h.Header(h.Class("title"),
			h.Div(h.H1(text(p.title)), g.If(p.lead != "", h.P(h.Class("muted"), text(p.lead)))),
			h.Div(h.Class("tools"), p.tools, g.If(p.live, liveSwitch())),
		),
		g.If(notice != "", h.Div(h.Class("alert allow"), h.Role("status"), text(notice))),
		p.body,
	)
	body := h.Body(h.Class("alone"), h.Header(brand()), content)
	if v.backend != nil {
		body = h.Body(
			h.A(h.Class("skip"), h.Href("#main"), g.Text("Skip to content")),
			h.Header(h.Class("side"), brand(), v.navigation(p.section)), content, v.footer(),
			h.Div(h.ID("news"), h.Role("status")),
		)
	}
	files := v.options.Root + "/assets/"
	var out bytes.Buffer
	_ = h.Doctype(h.HTML(h.Lang("en"), h.Data("theme", v.theme()), // a buffer takes all
		h.Data("root", v.options.Root), h.Data("base", v.base),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.TitleEl(g.Text(excerpt(p.title, 80)+" · wasmhooks")),
			h.Link(h.Rel("icon"), h.Href(files+"icon.svg")),
			h.Link(h.Rel("stylesheet"), h.Href(files+"console.css")),
			h.Script(h.Type("module"), h.Src(files+"console.js")),
		),
		body,
	)).Render(&out)
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = out.WriteTo(v.w) // the browser has gone
}

func icon(path string) g.Node {
	return h.SVG(h.Class("icon"), g.Attr("viewBox", "0 0 16 16"), h.Aria("hidden", "true"),
		g.El("path", g.Attr("d", path)))
}

func brand() g.Node {
	return h.Div(h.Class("brand"), icon("M11 3v6.5a3 3 0 0 1-6 0V7l2 1.8"), g.Text("wasmhooks"))
}

func (v *visit) navigation(current string) g.Node {
	return h.Nav(h.Aria("label", "Pages"), g.Map(v.sections(), func(s section) g.Node {
		return h.A(h.Href(v.base+s.path), h.Data("key", s.key), g.If(s.path == current, h.Aria("current", "page")),
			icon(s.icon), g.Text(s.name), g.Iff(s.path == "/approvals", v.waitingCount))
	}))
}

func (v *visit) waitingCount() g.Node {
	waiting, _ := v.waiting() // their own page shows the error
	return h.Span(h.ID("waiting"), h.Class("count"), g.If(len(waiting) > 0, g.Text(strconv.Itoa(len(waiting)))))
}

// liveSwitch is shown by the script.
func liveSwitch() g.Node {
	return h.Button(h.ID("live"), h.Type("button"), h.Aria("pressed", "true"), g.Attr("hidden"), g.Text("Live"))
}

// live marks a part of a page that the script replaces, unless someone is using it.
func live(id string, children ...g.Node) g.Node {
	return h.Div(h.ID(id), h.Class("stack"), h.Data("live", "replace"), g.Group(children))
}

var themes = []string{"Auto", "Light", "Dark"}

func (v *visit) theme() string { return themes[max(slices.Index(themes, v.cookie(themeCookie)), 0)] }

func (v *visit) setTheme() (*page, error) {
	if err := v.readForm(maxOpenFormBytes); err != nil {
		return nil, err
	}
	v.setCookie(themeCookie, url.QueryEscape(v.PostForm.Get("theme")), v.options.Root+"/")
	return v.goBack("")
}

func (v *visit) footer() g.Node {
	keys := [][2]string{{"j k", "Next, previous row"}, {"/", "Search, or try a command"}, {"?", "These keys"}}
	for _, s := range v.sections() {
		keys = append(keys, [2]string{"g " + s.key, s.name})
	}
	return h.Footer(
		h.Div(h.Strong(text(v.viewer.Name)), g.If(v.viewer.Kind != "", text(" · "+v.viewer.Kind+" token")),
			h.Div(g.Text("Times are in "+time.Now().Format("MST")))),
		v.form("/theme", h.Class("segments"), h.Aria("label", "Theme"), g.Map(themes, func(theme string) g.Node {
			pressed := strconv.FormatBool(theme == v.theme())
			return h.Button(h.Name("theme"), h.Value(theme), h.Aria("pressed", pressed), g.Text(theme))
		})),
		h.Div(h.Class("row"),
			h.Button(h.Class("plain"), g.Attr("popovertarget", "keys"), g.Text("Keys")),
			g.If(!v.options.ByLink, v.form("/sign-out", h.Button(h.Class("plain"), g.Text("Sign out")))),
		),
		h.Div(h.ID("keys"), h.Class("card"), g.Attr("popover"), h.H2(g.Text("Keys")),
			h.Dl(h.Class("facts"), g.Map(keys, func(key [2]string) g.Node {
				return g.Group{h.Dt(h.Kbd(g.Text(key[0]))), h.Dd(g.Text(key[1]))}
			}))),
	)
}

func (v *visit) errorPage(err error) *page {
	status := statusOf(err)
	if status == http.StatusUnauthorized {
		return v.signInPage("That token is not valid, or has expired.")
	}
	onward := v.link("/", g.Text("Go to the first page"))
	if v.Method == http.MethodPost {
		onward = v.link(v.here(), g.Text("Go back"))
	}
	return &page{title: http.StatusText(status), status: status, body: g.Group{
		alert("block", prose(sentence(err.Error()))), g.If(v.backend != nil, h.P(onward)),
	}}
}
