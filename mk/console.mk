INTEROP += interop-console
.PHONY: interop-console lint-console screenshot

$(TOOLS)/console/.installed: mk/console.mk | $(NODE)
	mkdir -p $(@D)
	PATH="$(dir $(NODE)):$$PATH" npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error playwright-core@1.64.1 axe-core@4.11.0 @types/node@24.10.1 $(TYPESCRIPT)
	touch $@

lint: lint-console

# The sources are copied beside the packages, where tsc finds their types.
lint-console: $(TOOLS)/console/.installed
	rm -rf $(<D)/src && mkdir $(<D)/src && cp internal/console/assets/*.js interop/console/testdata/*.mjs $(<D)/src
	cd $(<D) && $(NODE) node_modules/typescript/bin/tsc --checkJs --strict --noEmit --skipLibCheck --types node \
		--target esnext --module preserve --moduleDetection force src/*

# With CONSOLE_SHOTS set to a folder, the test saves a picture of every page there.
interop-console: $(TOOLS)/console/.installed
	$(call apt,chromium,chromium)
	CONSOLE_TOOLS=$(TOOLS) go test -tags interop -count=1 ./interop/console

# Takes the README's picture again. It looks best with the font Inter installed.
screenshot:
	CONSOLE_SHOTS=$(CURDIR)/bin/shots $(MAKE) interop-console
	cp bin/shots/readme.png docs/console.png
