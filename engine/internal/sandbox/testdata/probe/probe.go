// Package probe does what its event says, in a native guest and in a WASI command.
package probe

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"time"
	"unsafe"
)

//go:wasmimport wasmhooks read
func read(to unsafe.Pointer)

//go:wasmimport wasmhooks call
func call(from unsafe.Pointer, n uint32) uint32

// Receive returns the pending message.
func Receive(n uint32) []byte {
	message := make([]byte, n)
	read(unsafe.Pointer(unsafe.SliceData(message)))
	return message
}

var (
	config []byte
	calls  int
	kept   [][]byte
)

func init() {
	request := []byte(`{"op":"config"}`)
	config = Receive(call(unsafe.Pointer(&request[0]), uint32(len(request))))
}

// Act handles one event.
func Act(event []byte) []byte {
	var e struct {
		Do, Text string
		N        int
	}
	if err := json.Unmarshal(event, &e); err != nil {
		panic(err)
	}
	switch e.Do {
	case "count":
		calls++
		kept = append(kept, bytes.Repeat([]byte{1}, e.N))
		return fmt.Append(nil, calls, len(kept))
	case "config":
		return config
	case "echo":
		return []byte(e.Text)
	case "panic":
		panic(e.Text)
	case "exit":
		fmt.Fprintln(os.Stderr, e.Text)
		os.Exit(e.N)
	case "hoard":
		for {
			kept = append(kept, make([]byte, 1<<20))
		}
	case "recurse":
		return fmt.Append(nil, depth(e.N))
	case "look around":
		began := time.Now()
		time.Sleep(time.Millisecond)
		_, err := os.ReadFile("/etc/passwd")
		return fmt.Append(nil, len(os.Args), len(os.Environ()), err != nil, time.Since(began) >= time.Millisecond, began.Year() > 2020)
	case "random":
		return []byte(rand.Text())
	}
	return nil
}

func depth(n int) int {
	if n == 0 {
		return 0
	}
	return depth(n-1) + 1
}
