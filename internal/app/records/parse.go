package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/store"
)

const maxParseBytes = 64 << 20

// Parse reads what "agent log --json" prints.
func Parse(from io.Reader) ([]store.Entry, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxParseBytes+1))
	if err == nil && len(data) > maxParseBytes {
		err = errors.New("they are over 64MiB: pick fewer")
	}
	if err == nil {
		data, err = textfile.Decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the records: %w", err)
	}
	var records []store.Entry
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var record store.Entry
		err := decoder.Decode(&record)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && record.Event == nil {
			err = errors.New("it has no event")
		}
		if err != nil {
			return nil, fmt.Errorf("record %d is not one from agent log --json: %w", len(records)+1, err)
		}
		records = append(records, record)
	}
	if len(records) == 0 {
		return nil, errors.New("there are no records on stdin: pipe agent log --json into this command")
	}
	return records, nil
}
