# Each file in mk/ adds its targets to INTEROP and BENCH.
TOOLS ?= $(CURDIR)/.tools
INTEROP :=
BENCH :=

# $(call conda,ENV,PACKAGES) installs conda-forge packages into $(TOOLS)/ENV, once.
conda = test -d $(TOOLS)/$(1)/conda-meta || micromamba create -y -q -p $(TOOLS)/$(1) -c conda-forge $(2)
# $(call apt,COMMAND,PACKAGES) installs Debian packages unless COMMAND is there already.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
apt = command -v $(1) >/dev/null || { $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(2); }

NODE := $(TOOLS)/node/bin/node
POWERSHELL := $(TOOLS)/powershell
LINTER := $(TOOLS)/lint/bin/golangci-lint
# A shared cache holds other checkouts' paths, and gives false findings once one is deleted.
export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache

.PHONY: build demo test lint interop bench chart

build:
	CGO_ENABLED=0 go build -ldflags "-s -w" -o bin/agent ./cmd/agent

# MODEL, such as anthropic/claude-sonnet-5-6, replaces the scripted model.
demo: build
	@sh examples/demo/run.sh "$(CURDIR)/bin/agent" "$(MODEL)"

# The race detector needs a C compiler, so a machine with only Go tests without it.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

test:
	go test $(RACE) ./...

lint: $(LINTER)
	@unformatted=$$(git ls-files '*.go' | xargs gofmt -l); test -z "$$unformatted" || { echo "gofmt: $$unformatted"; exit 1; }
	go vet -tags interop ./...
	$(LINTER) run --build-tags interop ./...
	cd bench && $(LINTER) run ./...
	@# The unused check takes all that only a go:wasmexport reaches for dead.
	GOOS=wasip1 GOARCH=wasm $(LINTER) run --tests=false --disable unused ./abi/... ./hooks/internal/module ./guest-examples/...

$(NODE):
	$(call conda,node,nodejs=24)

$(POWERSHELL):
	$(call conda,powershell,powershell=7.6)

$(LINTER):
	$(call conda,lint,golangci-lint=2.12.2)

include $(wildcard mk/*.mk)

interop: $(INTEROP)

bench: $(BENCH)

# Benchmarks run with userfaultfd forbidden, as in Docker.
ifeq ($(shell uname),Linux)
DENY := $(CURDIR)/bin/deny
$(BENCH): export GOFLAGS += -exec=$(DENY)
$(BENCH): $(DENY)
$(DENY): bench/deny/main_linux.go
	cd bench && go build -o $@ ./deny
endif

# Redraws the manual's chart from the last run of bench-engine.
chart:
	cd bench && go run ./chart < ../bin/bench-engine.json > ../docs/performance.svg
