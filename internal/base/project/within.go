package project

import "path/filepath"

// Within returns path relative to dir, with slashes, and whether it is dir or lies below it. It
// looks at no disk, so resolve links first.
func Within(dir, path string) (string, bool) {
	relative, err := filepath.Rel(dir, path)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}
