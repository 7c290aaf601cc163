// Generate rebuilds module.wasm.gz and module.sum in the current folder, which is package hooks.
// The same sources and Go release give the same bytes. With -check it only reports whether the
// sources have changed since.
package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
)

const (
	mainPackage = "./internal/module"
	moduleFile  = "module.wasm.gz"
	sumFile     = "module.sum"
)

var buildFlags = []string{"-trimpath", "-buildvcs=false", "-buildmode=c-shared", "-ldflags=-s -w -buildid="}

func main() {
	check := flag.Bool("check", false, "fail if the module is older than its sources")
	flag.Parse()
	if err := run(*check); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(check bool) error {
	manifests, err := readManifests()
	if err != nil {
		return err
	}
	sources, err := hashSources(manifests)
	if err != nil {
		return err
	}
	if check {
		sums, err := os.ReadFile(sumFile)
		if err == nil && !bytes.Contains(sums, []byte(sources)) {
			err = errors.New("the standard hooks' sources have changed: run go generate ./hooks")
		}
		return err
	}
	module, err := build()
	if err != nil {
		return err
	}
	module = append(module, customSection(abi.ManifestSection, manifests)...)
	compressed, err := compress(module)
	if err != nil {
		return err
	}
	sums := fmt.Appendf(nil, "%x  module\n%s  sources\n", sha256.Sum256(module), sources)
	return errors.Join(os.WriteFile(moduleFile, compressed, 0o644), os.WriteFile(sumFile, sums, 0o644))
}

func goCommand(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOWASM=", "GOEXPERIMENT=", "CGO_ENABLED=0")
	cmd.Stderr = os.Stderr
	return cmd.Output()
}

func readManifests() ([]byte, error) {
	files, err := filepath.Glob("internal/*/manifest.json")
	if err != nil {
		return nil, err
	}
	manifests := make([]json.RawMessage, len(files))
	for i, file := range files {
		manifests[i], err = os.ReadFile(file)
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(manifests)
}

// hashSources covers the files that the compiler reads from this module, and the versions of
// other modules. It leaves out the Go release, so that a newer one does not fail the tests.
func hashSources(manifests []byte) (string, error) {
	const format = `{{if .Module}}{{if .Module.Main}}` +
		`{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}` +
		`{{else}}{{.ImportPath}}@{{.Module.Version}}{{end}}{{end}}`
	listing, err := goCommand("list", "-deps", "-f", format, mainPackage)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	hash.Write(fmt.Appendf(nil, "%q %s", buildFlags, manifests))
	for line := range strings.Lines(string(listing)) {
		line = strings.TrimSpace(line)
		content := []byte(line)
		if filepath.IsAbs(line) {
			content, err = os.ReadFile(line)
			if err != nil {
				return "", err
			}
		}
		hash.Write(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func build() ([]byte, error) {
	scratch, err := os.MkdirTemp("", "wasmhooks")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	output := filepath.Join(scratch, "module.wasm")
	if _, err := goCommand(append(append([]string{"build", "-o", output}, buildFlags...), mainPackage)...); err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

func customSection(name string, content []byte) []byte {
	body := append(append(binary.AppendUvarint(nil, uint64(len(name))), name...), content...)
	return append(binary.AppendUvarint([]byte{0}, uint64(len(body))), body...)
}

func compress(module []byte) ([]byte, error) {
	var out bytes.Buffer
	writer, err := gzip.NewWriterLevel(&out, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	_, err = writer.Write(module)
	err = errors.Join(err, writer.Close())
	return out.Bytes(), err
}
