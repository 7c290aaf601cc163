package author

import (
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const stackHeading = "wasm stack trace:\n"

// panicFrames starts the names of the frames between a guest's mistake and the trap.
var panicFrames = []string{
	"__rustc::", "std::panicking::", "core::panicking::", "std::sys::backtrace::",
	"std::process::abort", "std::sys::pal::", "wasmhooks/runtime/hookAbort ", "abort ", "wh_panic ",
}

// readableStack rewrites the runtime's stack trace, if a log ends in one, with the names that the
// source has. Go guests print their own.
func readableStack(log string) string {
	printed, trace, found := strings.Cut(log, stackHeading)
	if !found {
		return log
	}
	if strings.Contains(printed, "\ngoroutine ") {
		return printed
	}
	var frames []string
	for line := range strings.Lines(trace) {
		frame := strings.TrimSpace(line)
		// A frame is MODULE.FUNCTION(TYPES), and the module has no name.
		if end := strings.LastIndex(frame, "("); strings.HasPrefix(frame, ".") && end > 0 {
			frame = demangle.Filter(frame[1:end], demangle.NoTemplateParams, demangle.MaxLength(10))
		}
		startsWith := func(prefix string) bool { return strings.HasPrefix(frame+" ", prefix) }
		if len(frames) > 0 || !slices.ContainsFunc(panicFrames, startsWith) {
			frames = append(frames, frame)
		}
	}
	return printed + "stack:\n\t" + strings.Join(frames, "\n\t")
}
