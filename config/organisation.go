package config

import (
	"path/filepath"

	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// OrganisationFile returns the path of the organisation's policy, which need not exist. Nothing moves it.
func OrganisationFile() string { return filepath.Join(rootonly.PolicyDir(), FileName) }
