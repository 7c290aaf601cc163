package console

import (
	"net/http"

	g "maragu.dev/gomponents"
)

// Options configure the pages.
type Options struct {
	// Root is the path under which they are served: "" or "/console".
	Root string
	// Open returns the backend for the holder of a token, or an [*Error]. It is called for each request.
	Open func(r *http.Request, token string) (Backend, error)
}

// New returns the handler for Root and all below it.
func New(Options) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = g.Text("").Render(w) })
}
