//go:build unix

package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheReleasesCheckpointResumes(t *testing.T) {
	const count = 2000
	s, old := newSite(t), asRelease(t)
	old(s.command("init", "--indices", "~-*")).exits(0)
	rows := []string{"id,city,kg", ",first,1"}
	for i := range count {
		rows = append(rows, fmt.Sprintf("%s,K\xf6ln,\\N", numberedID(i)))
	}
	checkpoint, results, rejects := s.path("checkpoint"), s.path("results"), s.path("rejects")
	args := []string{
		s.file("in", append(rows, ",last,2")...),
		"--checkpoint", checkpoint, "--checkpoint-every", "10", "--results", results, "--rejects", rejects,
	}
	before := old(s.importInto("~-1", append(args, "--rate", "100")...)).start()
	s.eventually(func() bool { return checkpointed(checkpoint) > 0 })
	require.NoError(t, before.Process.Signal(syscall.SIGINT))
	done := before.exits(1).counts()["read"]
	require.Less(t, done, count)

	require.Contains(t, s.importInto("~-1", args...).exits(2).stderr.String(), "--encoding")
	after := s.importInto("~-1", append(args, "--encoding", "windows-1252")...).exits(3)
	require.Contains(t, after.stderr.String(), fmt.Sprintf("resuming after %d records", done))
	require.Equal(t, map[string]int{"read": count + 2, "created": count, "rejected": 2}, after.counts())
	require.Equal(t, count+2, strings.Count(s.read(results), "\n"))
	require.Equal(t, "id,city,kg\n,first,1\n,last,2\n", s.read(rejects))
	s.requireUnique(count)
}

func TestInputThatTheReleaseAcceptedKeepsItsIDs(t *testing.T) {
	old := asRelease(t)
	byHash, byID := []string{"--id-hash-record"}, []string{"--id-field", "id"}
	for name, c := range map[string]struct {
		text         string
		rule, needed []string
	}{
		"null markers":    {"id,kg\na,\\N\nb,NULL", byHash, []string{"--on-duplicate", "skip"}},
		"hashed markers":  {"id,kg\na,\\N\nb,NULL", []string{"--id-hash", "id,kg"}, []string{"--as-written"}},
		"Windows-1252":    {"id,city\na,K\xf6ln \x80", byHash, []string{"--encoding", "windows-1252"}},
		"doubtful header": {"1,bolt\n2,nut", byHash, []string{"--header-line", "1"}},
		"damaged IDs":     {"id,n\n7.0,1\nnan,2\n8 ,3", byID, []string{"--as-written"}},
		"ruler and total": {"id,n\n--,-\na,1\nTotal,1", byHash, []string{"--as-written"}},
		"wrapper":         {`{"items":[{"n":1},{"n":2}]}`, byHash, []string{"--as-written"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			old(s.command("init", "--indices", "~-*")).exits(0)
			args := append([]string{"import", "--json", "--index", "~-1", s.file("in", c.text)}, c.rule...)
			stored := old(s.command(args...)).exits(0).counts()["created"]
			require.Positive(t, stored)
			require.Equal(t, map[string]int{"read": stored, "located": stored}, s.command(append(args, c.needed...)...).exits(0).counts())
		})
	}
}
