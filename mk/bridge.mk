INTEROP += interop-hosts
BENCH += bench-bridge
.PHONY: interop-hosts bench-bridge

HOST_PACKAGES := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 @letta-ai/letta-code@0.34.98
HOSTS_INSTALLED := $(TOOLS)/hosts/.installed

$(HOSTS_INSTALLED): mk/bridge.mk | $(NODE)
	mkdir -p $(@D)
	PATH="$(dir $(NODE)):$$PATH" npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error $(HOST_PACKAGES)
	touch $@

interop-hosts: $(HOSTS_INSTALLED)
	HOSTS_MODULES=$(TOOLS)/hosts/node_modules HOSTS_NODE=$(NODE) go test -tags interop -count=1 ./interop/hosts

bench-bridge: build
	$(call conda,jq,jq=1.8)
	cd bench && go run ./bridge -agent $(CURDIR)/bin/agent -jq $(TOOLS)/jq/bin/jq
