# make dist writes an archive for each platform, a .deb for each Linux one, and their checksums.
PLATFORMS ?= linux/amd64 linux/arm64 linux/arm darwin/amd64 darwin/arm64 windows/amd64
DIST ?= dist
# A Debian version starts with a digit, and a hyphen in it would start the package's revision.
VERSION ?= $(or $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null | sed 's/^v//; s/-/+/g'),0.0.0+$(or $(shell git rev-parse --short HEAD 2>/dev/null),source))

.PHONY: dist

dist:
	$(call apt,zip,zip)
	$(call apt,dpkg-deb,dpkg)
	sh mk/dist.sh "$(DIST)" "$(VERSION)" $(PLATFORMS)
