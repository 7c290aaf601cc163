package providertest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/provider/internal/strict"
)

const (
	largeWindow, smallWindow = 1_000_000, 200_000
	largeCap, smallCap       = 128_000, 64_000
	// maxMarks is how many cache marks a request may have, and lookBack how many blocks before
	// each one Claude searches for an entry.
	maxMarks, lookBack = 4, 20
	// endEvents is how many of a stream's last events a cut leaves out.
	endEvents = 3
)

// claude45 matches the models that take a budget for thinking, and have the smaller limits.
var claude45 = regexp.MustCompile(`claude-\w+-4[-.]5`)

// input is a request in the terms that all APIs share.
type input struct {
	strict.Request
	body  gjson.Result
	model string
	// marks are the numbers of tools and blocks that each cache mark follows.
	marks []int
	// onlyMarked says that the server caches nothing but what is marked.
	onlyMarked bool
	// unbound says that thinking may follow a changed prefix.
	unbound bool
	// sign signs the reply's thinking, once the input is checked.
	sign func(thinking string) string

	number, window int
}

func newInput(body gjson.Result) *input {
	model := body.Get("model").Str
	return &input{body: body, model: model, unbound: strings.Contains(model, "-4-")}
}

// add adds a block, and the cache mark that its source may have.
func (in *input) add(block strict.Block, source gjson.Result) {
	in.Blocks = append(in.Blocks, block)
	in.mark(source)
}

func (in *input) mark(source gjson.Result) {
	if source.Get("cache_control").IsObject() {
		in.marks = append(in.marks, len(in.Tools)+len(in.Blocks))
	}
}

// addContent adds a string, or each of a list of parts.
func (in *input) addContent(role string, content gjson.Result) {
	for _, part := range content.Array() {
		in.add(strict.Block{Role: role, Text: textOf(part)}, part)
	}
}

// textOf returns content's text, with a digest for each image or document.
func textOf(content gjson.Result) string {
	var text strings.Builder
	for _, part := range content.Array() {
		file := part.Get("[source,image_url,file,file_data,document_url]")
		text.WriteString(part.Str + part.Get("text").Str)
		if file.Get("0").Exists() {
			text.WriteString(strict.Digest(file.Raw))
		}
	}
	return text.String()
}

// pieces returns the input in the units in which it is cached.
func (in *input) pieces() (pieces []string) {
	for _, tool := range in.Tools {
		pieces = append(pieces, tool.Name+tool.Definition)
	}
	for _, block := range in.Blocks {
		pieces = append(pieces, block.Role+block.ID+block.Text)
	}
	return pieces
}

func (in *input) size() (bytes int) {
	for _, piece := range in.pieces() {
		bytes += len(piece)
	}
	return bytes
}

// check applies the rules that all APIs share.
func (in *input) check() error {
	checker := strict.NewChecker(in.Request, in.unbound)
	in.sign = checker.Signer()
	if err := checker.Err(); err != nil {
		return err
	}
	window, limit := largeWindow, int64(largeCap)
	if claude45.MatchString(in.model) {
		window, limit = smallWindow, smallCap
	}
	window = cmp.Or(in.window, window)
	asked := in.body.Get("[max_tokens,max_completion_tokens,max_output_tokens].0").Int()
	tokens := in.size() / bytesPerToken
	switch {
	case in.model == "":
		return rejection{message: "model: field required"}
	case len(in.marks) > maxMarks:
		return fmt.Errorf("a maximum of %d blocks with cache_control is allowed, found %d", maxMarks, len(in.marks))
	case asked > limit:
		return fmt.Errorf("max_tokens: %d > %d, which is the most output tokens for %s", asked, limit, in.model)
	case tokens > window:
		message := fmt.Sprintf("prompt is too long: %d tokens > %d maximum", tokens, window)
		return rejection{code: "context_length_exceeded", message: message}
	}
	return nil
}

func (in *input) usage(request Request, reply Reply) abi.Usage {
	if in.window == 0 {
		return abi.Usage{InputTokens: InputTokens, OutputTokens: OutputTokens}
	}
	size := len(reply.Reasoning) + len(reply.Text)
	for _, call := range reply.Calls {
		size += len(call.Name) + len(call.Input)
	}
	return abi.Usage{
		InputTokens: int64(request.InputBytes / bytesPerToken), OutputTokens: int64(size/bytesPerToken + 1),
		CacheReadTokens: int64(request.CachedBytes / bytesPerToken),
	}
}

func (in *input) play(w http.ResponseWriter, api api, reply Reply) {
	events, whole := api.write(in, reply)
	if reply.Cut || reply.Stall {
		events = events[:max(len(events)-endEvents, 0)]
	} else if !in.body.Get("stream").Bool() {
		send(w, http.StatusOK, whole)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		flush(w, event)
	}
}

// cache holds the hashes of the prefixes that a server has kept.
type cache map[[sha256.Size]byte]bool

// use returns the size of the longest prefix that the server would find, and keeps the request's.
func (c cache) use(in *input) (cached int) {
	// Another model, or another setting of reasoning, starts afresh.
	hash := sha256.Sum256([]byte(in.body.Get("[model,thinking,output_config.effort,reasoning.effort]").Raw))
	size := 0
	for i, piece := range in.pieces() {
		hash = sha256.Sum256(append(hash[:], piece...))
		size += len(piece)
		read, written := !in.onlyMarked, !in.onlyMarked
		for _, mark := range in.marks {
			read = read || mark > i && mark-i <= lookBack
			written = written || mark == i+1
		}
		if read && c[hash] {
			cached = size
		}
		if written {
			c[hash] = true
		}
	}
	return cached
}
