INTEROP += interop-letta
BENCH += bench-small
.PHONY: interop-letta bench-small

LETTA_PEERS := @letta-ai/letta-code@0.34.98 @letta-ai/letta-code-sdk@0.1.14
LETTA_MODULES := $(TOOLS)/letta/node_modules

$(TOOLS)/letta/installed: | $(NODE)
	mkdir -p $(@D)
	PATH="$(dir $(NODE)):$$PATH" npm install --prefix $(@D) --no-audit --no-fund --no-package-lock --ignore-scripts --save-exact $(LETTA_PEERS)
	touch $@

interop-letta: $(TOOLS)/letta/installed
	INTEROP_NODE=$(NODE) INTEROP_LETTA_MODULES=$(LETTA_MODULES) go test -count=1 -tags interop ./interop/letta/

bench-small: build $(TOOLS)/letta/installed
	cd bench && go run ./small -agent ../bin/agent -node $(NODE) -letta $(LETTA_MODULES)/@letta-ai/letta-code/letta.js
