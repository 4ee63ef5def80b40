package names

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPatternsMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		matches       bool
	}{
		{"logs", "logs", true}, {"logs", "logs-1", false}, {"logs-*", "logs-", true}, {"*-a-*-b", "x-a-y-a-z-b", true},
		{"ab*ba", "aba", false}, {"a?[b]", "ax[b]", false}, {"*", ".tasks", false}, {".ds-*", ".ds-logs", true}, {"*", "", false},
	} {
		require.Equal(t, c.matches, Patterns{c.pattern}.Match(c.name), "%+v", c)
	}
}

func TestPatternsAreOnlyNamesAndWildcards(t *testing.T) {
	for _, pattern := range []string{"", "a,b", "-a*", "_all", "remote:a", "<a-{now/d}>", "a/b", ".."} {
		require.Error(t, Patterns{pattern}.Check(), pattern)
	}
}
