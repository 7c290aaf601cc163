INTEROP += interop-author
BENCH += bench-author

.PHONY: interop-author lint-assemblyscript lint-typescript bench-author

ASSEMBLYSCRIPT := $(shell sed -n 's/.*"assemblyscript": "\(.*\)".*/\1/p' internal/author/scaffold/assemblyscript/package.json)
TYPESCRIPT := typescript@6.0.3
ASC := $(TOOLS)/assemblyscript/node_modules/.bin/asc
WITH_ASC := PATH="$(dir $(ASC)):$(dir $(NODE)):$$PATH"

$(ASC): | $(NODE)
	$(WITH_ASC) npm install --prefix $(TOOLS)/assemblyscript --no-package-lock --no-audit --no-fund assemblyscript@$(ASSEMBLYSCRIPT)

TSC := $(TOOLS)/typescript/node_modules/.bin/tsc

# zod and yaml are for the test that bundles them.
$(TSC): | $(NODE)
	$(WITH_ASC) npm install --prefix $(TOOLS)/typescript --ignore-scripts --no-package-lock --no-audit --no-fund $(TYPESCRIPT) zod@4.6.7 yaml@2.9.1

interop-author: $(ASC) $(TSC)
	$(call conda,rust,rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0)
	$(call apt,clang,clang)
	$(call apt,wasm-ld,lld)
	test -f /usr/lib/wasm32-wasi/crt1-reactor.o && clang --target=wasm32-wasi -print-libgcc-file-name | xargs test -f || { $(call apt,wasi-libc,wasi-libc libclang-rt-dev-wasm32); }
	$(call apt,docker-registry,docker-registry)
	PATH="$(TOOLS)/rust/bin:$(dir $(ASC)):$(dir $(NODE)):$$PATH" AUTHOR_TOOLS=$(TOOLS) \
		GOFLAGS=-tags=verifymarks go test -tags interop -count=1 ./interop/author

lint: lint-assemblyscript lint-typescript

lint-typescript: $(TSC)
	$(WITH_ASC) $(TSC) -p mk/tsconfig.hooks.json
	$(WITH_ASC) $(TSC) -p mk/tsconfig.runtime.json

# The compiler checks only the code that an entry reaches, so a second entry calls every getter.
lint-assemblyscript: $(ASC)
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	cp -R internal/author/sdk/assemblyscript "$$scratch/wasmhooks"; \
	cp internal/author/scaffold/assemblyscript/asconfig.json "$$scratch"; \
	awk -F '[ (]+' '/^export class/ { class = $$3; print "import { " class " } from \"./wasmhooks\";" } \
		/^  get [a-z]/ { print "export function " class "_" $$3 "(value: " class "): void { value." $$3 "; }" }' \
		internal/author/sdk/assemblyscript/types.ts internal/author/sdk/assemblyscript/json.ts > "$$scratch/getters.ts"; \
	for hook in internal/author/scaffold/assemblyscript/hook.ts guest-examples/assemblyscript/*/hook.ts interop/author/testdata/assemblyscript/hook.ts; do \
		echo "asc --noEmit $$hook"; \
		cp "$$hook" "$$scratch/hook.ts"; \
		(cd "$$scratch" && $(WITH_ASC) asc --noEmit getters.ts); \
	done

bench-author: build | $(NODE)
	cd bench && $(WITH_ASC) go run ./author ../bin/agent
