package config

import (
	"reflect"
	"sync"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

// Placer puts an error at the line of a key. Indices of lists are given in decimal.
type Placer func(err error, keys ...string) *Problem

// ReadTOML reads a file of another kind into the struct at into, by the rules and with the
// messages of agent.toml. Keys are the fields' JSON names.
func ReadTOML(path string, limit int64, into any) (Placer, error) {
	data, err := textfile.Read(path, limit)
	if err != nil {
		return nil, err
	}
	table, err := parseTable(path, string(data))
	if err != nil {
		return nil, err
	}
	index := sync.OnceValue(func() lines { return indexLines(string(data)) })
	place := func(err error, keys ...string) *Problem {
		return &Problem{File: path, Line: index().of(append(keys, pathOf(err)...)), Err: err}
	}
	if err := assign("", table, reflect.ValueOf(into).Elem()); err != nil {
		return nil, place(err)
	}
	return place, nil
}
