//go:build !linux

package tools

func wipeStartingEnviron([]string) {}

func shieldMemory() {}
