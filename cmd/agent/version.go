package main

import (
	"runtime/debug"
	"strings"
)

// releaseVersion is set by "make dist".
var releaseVersion string

// version is the release's, or else the one that the go command takes from the checkout.
func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version[1:]
	}
	return "0.0.0+source"
}
