package store

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

// MaxRecordBytes bounds a record as JSON. A larger one is clipped, and says so.
const MaxRecordBytes = 1 << 20

// encodeRecord returns r as JSON within MaxRecordBytes, unless it has thousands of hooks. It
// first cuts long strings. If that is not enough, only the verdicts are kept.
func encodeRecord(r *engine.Record) ([]byte, error) {
	if len(r.Event) <= MaxRecordBytes {
		if data, err := plainjson.Marshal(r); err == nil && len(data) <= MaxRecordBytes {
			return data, nil
		}
	}
	clipped := *r
	clipped.Clipped = true
	if data, err := marshalShortened(&clipped, 8<<10); err == nil && len(data) <= MaxRecordBytes {
		return data, nil
	}
	var err error
	if clipped.Event, err = plainjson.Marshal(clip.Start(string(r.Event), 8<<10)); err != nil {
		return nil, err
	}
	clipped.Outcome.UpdatedInput = nil
	clipped.Runs = slices.Clone(r.Runs)
	for i, run := range r.Runs {
		clipped.Runs[i] = engine.Run{Hook: run.Hook, Digest: run.Digest, Verdict: abi.Verdict{Decision: run.Verdict.Decision}}
	}
	return marshalShortened(&clipped, 1<<10)
}

func marshalShortened(r *engine.Record, longest int) ([]byte, error) {
	data, err := plainjson.Marshal(r)
	if err != nil {
		return nil, err
	}
	var out []byte
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(out, data...), nil
		}
		end, cut := start+1, 0
		for ; data[end] != '"'; end++ {
			// A cut falls between characters, and never inside an escape.
			if end-start <= longest && data[end]&0xc0 != 0x80 {
				cut = end
			}
			if data[end] == '\\' {
				if end++; data[end] == 'u' {
					end += 4
				}
			}
		}
		if end-start > longest {
			out = fmt.Appendf(out, `%s %s"`, data[:cut], clip.Note(end-cut))
		} else {
			out = append(out, data[:end+1]...)
		}
		data = data[end+1:]
	}
}
