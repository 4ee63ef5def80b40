package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/registry"
)

func TestChangeStreamExample(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	follow := func(index string, changes ...string) *process {
		input := strings.NewReader(strings.Join(changes, "\n"))
		return s.commandOf("examples/changestream", "-url", s.url, "-registry", "~", "-index", index, "-all", "~-*").reading(input)
	}
	first := []string{
		`{"op":"upsert","key":"a","lsn":1,"row":{"v":1}}`,
		`{"op":"upsert","key":"b","lsn":2,"row":{"v":2}}`,
		`{"op":"delete","key":"a","lsn":5}`,
	}
	require.Equal(t, "a created\ncommit 0\nb created\ncommit 1\na deleted\ncommit 2\n", follow(january, first...).exits(0).stdout.String())

	later := follow(february, append(first,
		`{"op":"upsert","key":"a","lsn":4,"row":{"v":4}}`,
		`{"op":"upsert","key":"b","lsn":6,"row":{"v":6}}`,
		`{"op":"upsert","key":"c","lsn":7}`,
		`{"op":"truncate","lsn":8}`)...).exits(1)
	// A change whose version equals the stored one is stored again, here in the other index.
	require.Regexp(t, `^a stale\ncommit 0\nb replaced\ncommit 1\n(a stale\ncommit \d\n){2}b replaced\ncommit 4\ndead-letter 5: .*\ncommit 5\n$`, later.stdout.String())
	require.Contains(t, later.stderr.String(), `offset 6: unknown op "truncate"`)
	require.Equal(t, map[string]string{"b": s.name(february)}, s.requireUnique(1))
	require.JSONEq(t, `{"v":6}`, s.source(february, "b"))
}
