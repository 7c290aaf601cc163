package console

import (
	"context"
	"embed"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

//go:embed assets
var assets embed.FS

// MaxFormBytes leaves room for an event of over 2 MiB, of which a form may triple each byte.
const MaxFormBytes = 8 << 20

// Options configure the pages.
type Options struct {
	// Root is the path under which they are served: "" or "/console".
	Root string
	// Open returns the backend for the holder of a token, or an [*Error]. It is called for each request.
	Open func(r *http.Request, token string) (Backend, error)
	// ByLink takes the token from a [Link], and has no form for it.
	ByLink bool
	// Hostnames, unless it is nil, has the only names beside localhost and IP addresses that are answered.
	Hostnames []string
}

// visit is one request.
type visit struct {
	*http.Request
	w       http.ResponseWriter
	ctx     context.Context
	options *Options
	// base starts the path of every page.
	base string
	// token and backend are empty until the viewer is known.
	token   string
	backend Backend
	viewer  Viewer
}

// action returns the page to show, or nil if it has answered in another way.
type action func(*visit) (*page, error)

// New returns the handler for Root and all below it.
func New(options Options) http.Handler {
	routes := map[string]action{
		"GET /{$}":                      signedIn((*visit).overview),
		"GET /decisions":                signedIn((*visit).decisions),
		"GET /decisions/{id}":           signedIn((*visit).decision),
		"GET /decisions/{id}/case.toml": signedIn((*visit).testCase),
		"GET /approvals":                signedIn((*visit).approvals),
		"POST /answer":                  signedIn((*visit).answer),
		"GET /hooks":                    signedIn((*visit).hooks),
		"GET /hook":                     signedIn((*visit).hook),
		"POST /hook/rollback":           signedIn(onServer((*visit).rollBack)),
		"GET /try":                      signedIn((*visit).tryForm),
		"POST /try":                     signedIn((*visit).try),
		"GET /goals":                    signedIn(withGoals((*visit).goals)),
		"GET /goal":                     signedIn(withGoals((*visit).goal)),
		"POST /goal":                    signedIn(withGoals((*visit).changeGoal)),
		"GET /outbox":                   signedIn((*visit).outbox),
		"POST /outbox/retry":            signedIn((*visit).retry),
		"GET /tenants":                  signedIn(onServer((*visit).tenants)),
		"GET /usage":                    signedIn(onServer((*visit).usage)),
		"GET /audit":                    signedIn(onServer((*visit).audit)),
		"POST /sign-in":                 (*visit).signIn,
		"POST /sign-out":                (*visit).signOut,
		"POST /theme":                   (*visit).setTheme,
		"GET /assets/{name}":            (*visit).asset,
		"GET /":                         signedIn(func(*visit) (*page, error) { return nil, errNoPage }),
	}
	mux := http.NewServeMux()
	for pattern, act := range routes {
		method, path, _ := strings.Cut(pattern, " ")
		mux.Handle(method+" "+options.Root+path, options.handler(act))
		mux.Handle(method+" "+options.Root+privatePath+"{private}"+path, options.handler(act))
	}
	if options.Root != "" {
		mux.Handle("GET "+options.Root, options.handler(routes["GET /{$}"]))
	}
	return withHeaders(mux)
}

var errNoPage = &Error{http.StatusNotFound, "There is no such page."}

func withGoals(act func(*visit, Goals) (*page, error)) action {
	return func(v *visit) (*page, error) {
		if backend, has := v.backend.(Goals); has {
			return act(v, backend)
		}
		return &page{status: http.StatusNotFound, title: "Goals", body: empty("A server has no goals",
			"A goal is kept on the machine that runs it. Open `agent ui` there to follow, pause or clear it.")}, nil
	}
}

func onServer(act func(*visit, Server) (*page, error)) action {
	return func(v *visit) (*page, error) {
		if backend, has := v.backend.(Server); has {
			return act(v, backend)
		}
		return nil, errNoPage
	}
}

func (v *visit) isServer() bool {
	_, is := v.backend.(Server)
	return is
}

func (o *Options) handler(act action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w, ctx: r.Context(), options: o, base: o.Root}
		if private := r.PathValue("private"); private != "" {
			v.base += privatePath + url.PathEscape(private)
		}
		var shown *page
		err := v.checkOrigin()
		if err == nil {
			shown, err = act(v)
		}
		if err != nil {
			shown = v.errorPage(err)
		}
		if shown != nil {
			v.render(shown)
		}
	}
}

func (v *visit) asset() (*page, error) {
	http.ServeFileFS(v.w, v.Request, assets, "assets/"+url.PathEscape(v.PathValue("name")))
	return nil, nil
}

// readForm reads a form of at most limit bytes.
func (v *visit) readForm(limit int64) error {
	v.Body = http.MaxBytesReader(v.w, v.Body, limit)
	err := v.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return &Error{http.StatusRequestEntityTooLarge, "The form is over its limit of " + size(limit) + "."}
	}
	return badRequest(err)
}

func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return &Error{http.StatusBadRequest, err.Error()}
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return http.StatusInternalServerError
}

// with adds pairs of keys and values to a path's query. An empty value takes its key out.
func with(path string, pairs ...string) string {
	path, encoded, _ := strings.Cut(path, "?")
	query, _ := url.ParseQuery(encoded)
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	for key := range query {
		if query.Get(key) == "" {
			query.Del(key)
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// here is the path of this page below the base, or after a form that of the page which had it.
func (v *visit) here() string {
	path := strings.TrimPrefix(v.URL.EscapedPath(), v.base) + "?" + v.URL.RawQuery
	if v.Method == http.MethodPost {
		path = v.PostForm.Get("back")
	}
	return with("/"+strings.TrimLeft(path, "/\\\t\r\n"), tokenParameter, "")
}

// goBack ends a change on the page that asked for it, which then shows notice once.
func (v *visit) goBack(notice string) (*page, error) {
	if notice != "" {
		v.setCookie(noticeCookie, v.seal(notice)+url.QueryEscape(notice), v.base+"/")
	}
	v.w.Header().Set("Location", v.base+v.here())
	v.w.WriteHeader(http.StatusSeeOther)
	return nil, nil
}
