BENCH += bench-hooks
.PHONY: bench-hooks

bench-hooks:
	$(call conda,jq,jq=1.8)
	cd bench && go run ./hooks -jq $(TOOLS)/jq/bin/jq -script bridge/lean.sh
