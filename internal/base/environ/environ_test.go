package environ

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLastValueWinsAndAllAreRemoved(t *testing.T) {
	env := []string{"A=1", "AB=2", "A=x=3"}
	require.Equal(t, "x=3", Getenv(env)("A"))
	require.Empty(t, Getenv(env)("B"))
	require.Equal(t, []string{"AB=2"}, Without(env, "A"))
	require.NotNil(t, Without(nil))
}
