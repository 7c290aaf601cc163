package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The guests, which all hold the same rule.
const (
	cNative   = "c-native"
	cPlugin   = "c-plugin"
	goNative  = "native"
	goCold    = "cold"
	goPlugin  = "plugin"
	goCommand = "command"
	goSDK     = "sdk"
)

func (b *bench) path(guest string) string { return filepath.Join(b.dir, guest+".wasm") }

func (b *bench) wasm(guest string) []byte { return must(os.ReadFile(b.path(guest))) }

// buildGuests runs from the root of the bench module.
func (b *bench) buildGuests() {
	build := func(argv ...string) {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
		if out, err := cmd.CombinedOutput(); err != nil {
			check(fmt.Errorf("%v: %w\n%s", argv, err, out))
		}
	}
	for guest, define := range map[string]string{cNative: "-DNATIVE", cPlugin: "-DPLUGIN"} {
		build("clang", "--target=wasm32", "-O2", "-nostdlib", "-fno-builtin", "-Wl,--no-entry,--strip-all,-z,stack-size=16384",
			define, "-o", b.path(guest), "engine/guests/rule.c")
	}
	const reactor, cold = "-buildmode=c-shared", "-ldflags=-X github.com/wasmhooks/wasmhooks/bench/engine/guests/rule.cold=yes"
	for guest, args := range map[string][]string{
		goNative:  {reactor, "./engine/guests/native"},
		goCold:    {reactor, cold, "./engine/guests/native"},
		goPlugin:  {reactor, "./engine/guests/plugin"},
		goSDK:     {reactor, "./engine/guests/sdk"},
		goCommand: {cold, "./engine/guests/command"},
	} {
		build(append([]string{"go", "build", "-trimpath", "-o", b.path(guest)}, args...)...)
	}
}
