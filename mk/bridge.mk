INTEROP += interop-hosts
BENCH += bench-bridge
.PHONY: interop-hosts bench-bridge

HOST_PACKAGES := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 @letta-ai/letta-code@0.34.98
HOSTS_INSTALLED := $(TOOLS)/hosts/.installed

$(HOSTS_INSTALLED): mk/bridge.mk | $(NODE)
	mkdir -p $(@D)
	PATH="$(dir $(NODE)):$$PATH" npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error $(HOST_PACKAGES)
	touch $@

# These are single programs. Their packages for all systems would bring several builds of each.
HOST_SYSTEM = $(shell go env GOOS)-$(subst amd64,x64,$(shell go env GOARCH))
MORE_HOST_PACKAGES = @github/copilot-$(HOST_SYSTEM)@1.0.102 opencode-$(HOST_SYSTEM)@1.19.6 @opencode/cli-$(HOST_SYSTEM)@2.2.5
MORE_HOSTS_INSTALLED := $(TOOLS)/more-hosts/.installed

$(MORE_HOSTS_INSTALLED): mk/bridge.mk | $(NODE)
	mkdir -p $(@D)
	PATH="$(dir $(NODE)):$$PATH" npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error $(MORE_HOST_PACKAGES)
	touch $@

interop-hosts: $(HOSTS_INSTALLED) $(MORE_HOSTS_INSTALLED) | $(POWERSHELL)
	$(call apt,docker-registry,docker-registry)
	HOSTS_MODULES=$(TOOLS)/hosts/node_modules HOSTS_MORE_MODULES=$(TOOLS)/more-hosts/node_modules HOSTS_NODE=$(NODE) \
		HOSTS_POWERSHELL=$(POWERSHELL) go test -tags interop -count=1 -timeout 15m ./interop/hosts

bench-bridge: build
	$(call conda,jq,jq=1.8)
	cd bench && go run ./bridge -agent $(CURDIR)/bin/agent -jq $(TOOLS)/jq/bin/jq
