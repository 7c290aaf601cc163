package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheSDKsMatchTheABI(t *testing.T) {
	for name, want := range files() {
		got, err := os.ReadFile(filepath.Join("..", "sdk", name))
		require.NoError(t, err)
		assert.Equal(t, want, string(got), "%s is out of date: run go generate ./author", name)
	}
}
