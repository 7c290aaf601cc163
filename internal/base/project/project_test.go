package project_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// tree makes files, or links where the content starts with "->".
func tree(t *testing.T, files map[string]string) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, content := range files {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			require.NoError(t, os.Symlink(strings.ReplaceAll(target, "ROOT", root), path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return root
}

var linked = map[string]string{
	"a/b/f": "", "f": "", "deep": "->a/b", "abs": "->ROOT/a", "a/up": "->..", "dangling": "->deep/new", "loop": "->loop",
}

func TestResolve(t *testing.T) {
	root := tree(t, linked)
	for path, want := range map[string]string{
		"deep/f": "a/b/f", "deep/../x": "a/x", "dangling": "a/b/new", "abs/up/abs/new/er": "a/new/er",
		"missing/../deep/./f": "a/b/f", "loop": "loop", "/proc/self/cwd/deep": "a/b", root + "//deep/": "a/b",
	} {
		assert.Equal(t, filepath.Join(root, want), project.Resolve(root, path), path)
	}
	assert.Equal(t, filepath.Join(root, "a"), project.Resolve(root+"/deep", ".."))
	assert.Equal(t, "/", project.Resolve(root, strings.Repeat("../", 99)))
}

func TestResolveAgreesWithTheKernel(t *testing.T) {
	root := tree(t, linked)
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "f", "deep", "abs", "up", "..", "."}), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		path := strings.Join(names.Draw(t, "names"), "/")
		opened, err := os.Stat(root + "/" + path)
		if err != nil {
			return
		}
		resolved, err := os.Lstat(project.Resolve(root, path))
		require.NoError(t, err)
		assert.True(t, os.SameFile(opened, resolved))
	})
}

func TestDirAndBranch(t *testing.T) {
	root := tree(t, map[string]string{
		"repo/.git/HEAD": "ref: refs/heads/feature/x\n", "repo/src/f": "", "link": "->repo/src",
		"repo/.git/worktrees/w/HEAD": "ref: refs/heads/other\r\n", "work/.git": "gitdir: ../repo/.git/worktrees/w\n",
		"detached/.git/HEAD": strings.Repeat("a", 40), "plain/f": "",
	})
	for dir, want := range map[string][2]string{
		"link": {"repo", "feature/x"}, "work/sub": {"work", "other"}, "detached": {"detached", ""}, "plain": {"plain", ""},
	} {
		assert.Equal(t, filepath.Join(root, want[0]), project.Dir(filepath.Join(root, dir)))
		assert.Equal(t, want[1], project.Branch(filepath.Join(root, dir)))
	}
}
