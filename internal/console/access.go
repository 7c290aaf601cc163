package console

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

const (
	tokenCookie    = "wasmhooks_token"
	themeCookie    = "wasmhooks_theme"
	noticeCookie   = "wasmhooks_notice"
	tokenParameter = "token"

	// privatePath starts a random path that is known only to one browser. A browser sends a host's
	// cookies to every port, where a project's development server may listen, but only under their path.
	privatePath = "/-/"

	// maxOpenFormBytes bounds the forms that need no token.
	maxOpenFormBytes = 32 << 10
)

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	// With no-referrer, a form's Origin is "null", and over plain HTTP nothing else says where it is from.
	"Referrer-Policy":        "same-origin",
	"X-Content-Type-Options": "nosniff",
	"X-Frame-Options":        "DENY",
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		next.ServeHTTP(w, r)
	})
}

// Link returns the path and query that sign the holder of token in, for [Options.ByLink].
func Link(token string) string { return with(privatePath+rand.Text()+"/", tokenParameter, token) }

func (v *visit) hostname() string { return strings.ToLower((&url.URL{Host: v.Host}).Hostname()) }

// checkOrigin refuses another site's form, and a name that another site has pointed at this machine.
func (v *visit) checkOrigin() error {
	name, known := v.hostname(), v.options.Hostnames
	isName := func(other string) bool { return strings.EqualFold(name, other) }
	if known != nil && net.ParseIP(name) == nil && name != "localhost" && !slices.ContainsFunc(known, isName) {
		return &Error{http.StatusForbidden, "The console does not answer to this name. " +
			"If it is that of your own tunnel, give it to agent ui with --hostname."}
	}
	if new(http.CrossOriginProtection).Check(v.Request) != nil {
		return &Error{http.StatusForbidden, "This request came from another site, so nothing was changed."}
	}
	return nil
}

// signedIn runs act for the holder of a token.
func signedIn(act action) action {
	return func(v *visit) (*page, error) {
		if token := v.URL.Query().Get(tokenParameter); v.options.ByLink && token != "" {
			return v.enter(token, v.base == v.options.Root)
		}
		token := v.cookie(tokenCookie)
		if scheme, bearer, _ := strings.Cut(v.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			token = strings.TrimSpace(bearer)
		}
		if token == "" {
			return v.signInPage(""), nil
		}
		backend, err := v.options.Open(v.Request, token)
		if err != nil {
			return nil, err
		}
		v.token, v.backend, v.viewer = token, backend, backend.Viewer()
		if err := v.readForm(MaxFormBytes); err != nil {
			return nil, err
		}
		return act(v)
	}
}

func (v *visit) signIn() (*page, error) {
	if err := v.readForm(maxOpenFormBytes); err != nil {
		return nil, err
	}
	// Away from loopback the paths stay the same for everyone, so that people can share links.
	name := v.hostname()
	loopback := net.ParseIP(name).IsLoopback() || strings.HasSuffix("."+name, ".localhost")
	fromBrowser := v.Header.Get("Sec-Fetch-Site") != ""
	shown, err := v.enter(strings.TrimSpace(v.PostForm.Get("token")), v.options.ByLink || loopback && fromBrowser)
	if statusOf(err) == http.StatusForbidden {
		return v.signInPage(err.Error()), nil
	}
	return shown, err
}

// enter gives the holder of a good token its cookie, under a new private path if asked.
func (v *visit) enter(token string, newPath bool) (*page, error) {
	if _, err := v.options.Open(v.Request, token); err != nil {
		return nil, err
	}
	target := v.here()
	switch {
	case newPath:
		v.base = v.options.Root + privatePath + rand.Text()
	case !v.options.ByLink:
		v.base = v.options.Root
	}
	v.setCookie(tokenCookie, token, v.base)
	v.w.Header().Set("Location", v.base+target)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil, nil
}

func (v *visit) signOut() (*page, error) {
	v.setCookie(tokenCookie, "", v.base)
	return v.goBack("")
}

func (v *visit) cookie(name string) string {
	cookie, err := v.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// seal marks a notice as ours. A site on another port can set cookies, but does not know the token.
func (v *visit) seal(notice string) string {
	mac := hmac.New(sha256.New, []byte(v.token))
	mac.Write([]byte(notice))
	return hex.EncodeToString(mac.Sum(nil))
}

// takeNotice returns, once, what the last change had to say.
func (v *visit) takeNotice() string {
	const sealLength = 2 * sha256.Size
	sealed, _ := url.QueryUnescape(v.cookie(noticeCookie))
	if v.backend == nil || len(sealed) <= sealLength {
		return ""
	}
	v.setCookie(noticeCookie, "", v.base+"/")
	notice := sealed[sealLength:]
	if !hmac.Equal([]byte(sealed[:sealLength]), []byte(v.seal(notice))) {
		return ""
	}
	return notice
}

// setCookie deletes the cookie if value is empty. Only the theme outlasts the browser's session.
func (v *visit) setCookie(name, value, path string) {
	secure := v.TLS != nil || v.Header.Get("X-Forwarded-Proto") == "https" ||
		strings.HasPrefix(v.Header.Get("Origin"), "https:")
	cookie := &http.Cookie{
		Name: name, Value: value, Path: path, HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode,
	}
	switch {
	case value == "":
		cookie.MaxAge = -1
	case name == themeCookie:
		cookie.MaxAge = 365 * 24 * 60 * 60
	}
	http.SetCookie(v.w, cookie)
}

func (v *visit) signInPage(refusal string) *page {
	v.backend = nil
	v.w.Header().Set("WWW-Authenticate", "Bearer")
	if v.options.ByLink {
		return &page{title: "Open the console's link", status: http.StatusUnauthorized, body: h.P(
			g.Text("These pages need the whole URL that "), code("agent ui"),
			g.Text(" printed, with its secret. Each start prints a new one."),
		)}
	}
	return &page{title: "Sign in", status: http.StatusUnauthorized, body: g.Group{
		g.If(refusal != "", alert("block", text(sentence(refusal)))),
		v.form("/sign-in", h.ID("sign-in"), h.Class("stack"),
			field("Token", h.Input(h.Type("password"), h.Name("token"), h.Required(), h.AutoFocus(),
				h.AutoComplete("current-password"))),
			h.Button(h.Class("primary"), g.Text("Sign in")),
		),
		h.P(h.Class("muted"), g.Text("Use an admin, read or operator token. The server's operator makes one with "),
			code("agent tenant token NAME --kind read"), g.Text(".")),
	}}
}
