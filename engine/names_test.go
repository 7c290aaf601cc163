package engine_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePackageHasUnderFiftyTopLevelNames(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	require.NoError(t, err)
	var names []string
	add := func(idents ...*ast.Ident) {
		for _, ident := range idents {
			if ident.IsExported() {
				names = append(names, ident.Name)
			}
		}
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.File, *ast.GenDecl:
				return true
			case *ast.TypeSpec:
				add(node.Name)
			case *ast.ValueSpec:
				add(node.Names...)
			case *ast.FuncDecl:
				if node.Recv == nil {
					add(node.Name)
				}
			}
			return false
		})
	}
	assert.Less(t, len(names), 50, names)
	assert.Subset(t, names, []string{
		"Compiler", "Dispatcher", "Engine", "Func", "Grant", "Hook", "Model", "New", "NewRuntime", "Options",
		"Outbox", "Recorder", "Runtime", "RuntimeOptions", "Scheduler", "StandIn", "State",
	}, "the manual shows these")
}
