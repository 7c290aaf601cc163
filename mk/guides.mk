INTEROP += interop-guides
.PHONY: interop-guides

interop-guides: $(TOOLS)/sdks/.installed
	$(call apt,curl,curl)
	$(call apt,docker-registry,docker-registry)
	SDKS_MODULES=$(TOOLS)/sdks/node_modules PATH="$(dir $(NODE)):$$PATH" go test -tags interop -count=1 ./interop/guides
