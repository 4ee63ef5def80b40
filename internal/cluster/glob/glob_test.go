package glob

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOverlap(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a", "a"}: true, {"a", "b"}: false, {"a-*", "a-1"}: true, {"a-*", "a"}: false, {"a-*", "a-b-*"}: true, {"a-*", "ab-*"}: false,
		{"a-*", "*-eu"}: true, {"*-us", "*-eu"}: false, {"a-*-x-*", "a-*-y-*"}: true,
	} {
		require.Equal(t, want, Overlap(pair[0], pair[1]), pair)
		require.Equal(t, want, Overlap(pair[1], pair[0]), pair)
	}
}
