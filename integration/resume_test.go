//go:build unix

package integration

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/devcluster"
)

func checkpointed(path string) int {
	text, _ := os.ReadFile(path) // it may not be there yet
	return int(gjson.GetBytes(text, "counts.read").Int())
}

func TestImportResumesAfterKills(t *testing.T) {
	const window = 8192
	count, interval, rate := 20_000, 500, "4000"
	if devcluster.IsLongRun() {
		count, interval, rate = 200_000, 10_000, "0"
	}
	s := importing(t)
	var lines, bad []string
	for i, event := range events(count) {
		if lines = append(lines, event); i%1000 == 7 {
			bad = append(bad, fmt.Sprintf(`{"id":"broken-%d",`, i))
			lines = append(lines, bad[len(bad)-1])
		}
	}
	input, checkpoint, results, rejects := s.file("in", lines...), s.path("checkpoint"), s.path("results"), s.path("rejects")
	run := func() *process {
		return s.importInto("~-1", input, "--checkpoint", checkpoint, "--checkpoint-every", fmt.Sprint(interval),
			"--results", results, "--rejects", rejects, "--rate", rate).start()
	}

	random := rand.New(rand.NewPCG(6, 6))
	for kill := range 5 {
		importer, due := run(), kill*count/7+1+random.IntN(count/7)
		s.eventually(func() bool { return checkpointed(checkpoint) >= due })
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		importer.kill()
		require.False(t, importer.ProcessState.Exited(), "it finished before the kill")
		s.do("POST /~/_refresh")
		resent := int(s.do("GET /~/_count").Get("count").Int()) - checkpointed(checkpoint)
		t.Logf("killed at %d; the next run resends %d", checkpointed(checkpoint), resent)
		require.LessOrEqual(t, resent, interval+window)
	}
	counts := run().exits(3).counts()
	require.Equal(t, len(lines), counts["read"])
	require.Equal(t, count, counts["created"]+counts["located"])
	s.requireUnique(count)
	require.Equal(t, strings.Join(bad, "\n")+"\n", s.read(rejects))
	outcomes := jsonLines(s.read(results))
	require.Equal(t, len(lines), len(outcomes)) //nolint:testifylint // Len would print every line.
	for i, outcome := range outcomes {
		if outcome.Get("outcome").Str != "rejected" {
			require.Equal(t, gjson.Get(lines[i], "id").Str, outcome.Get("id").Str)
		}
	}
	require.NoFileExists(t, checkpoint)
}

func TestInterruptDrainsAndSaves(t *testing.T) {
	s := importing(t)
	lines := events(3000)
	input, checkpoint := s.file("in", lines...), s.path("checkpoint")
	args := []string{input, "--checkpoint", checkpoint, "--checkpoint-every", "100"}
	importer := s.importInto("~-1", append(args, "--rate", "100")...).start()
	s.eventually(func() bool { return checkpointed(checkpoint) > 0 })
	require.NoError(t, importer.Process.Signal(syscall.SIGINT))
	read := importer.exits(1).counts()["read"]
	require.Equal(t, read, checkpointed(checkpoint))
	s.requireUnique(read)

	require.Contains(t, s.importInto("~-2", args...).exits(2).stderr.String(), "made with --index")
	original := s.read(input)
	info, err := os.Stat(input)
	require.NoError(t, err)
	rewrite := func(text string, modified time.Time) {
		require.NoError(t, os.WriteFile(input, []byte(text), 0o600))
		require.NoError(t, os.Chtimes(input, modified, modified))
	}
	rewrite(strings.Replace(original, "id-2999", "xx-2999", 1), time.Now())
	require.Contains(t, s.importInto("~-1", args...).exits(2).stderr.String(), "input has changed")
	rewrite(strings.Replace(original, "id-0", "xx-0", 1), info.ModTime())
	require.Contains(t, s.importInto("~-1", args...).exits(2).stderr.String(), "input has changed")

	rewrite(original, info.ModTime())
	require.Equal(t, map[string]int{"read": 3000, "created": 3000}, s.importInto("~-1", args...).exits(0).counts())
}

func TestInterruptEndsAnImportThatWaitsForInput(t *testing.T) {
	s := importing(t)
	importer := s.importInto("~-1")
	stdin, err := importer.StdinPipe()
	require.NoError(t, err)
	importer.start()
	_, err = io.WriteString(stdin, `{"id":"a"}`+"\n")
	require.NoError(t, err)
	s.eventually(func() bool { return s.hasClaim("a") })
	require.NoError(t, importer.Process.Signal(syscall.SIGINT))
	require.Equal(t, map[string]int{"read": 1, "created": 1}, importer.exits(1).counts())
}

func TestPendingRecordIsTriedAgainOnResume(t *testing.T) {
	s := importing(t)
	s.crashCreator(s.request("id-5", "~-other"))
	args := []string{s.file("in", events(10)...), "--checkpoint", s.path("checkpoint"), "--checkpoint-every", "1", "--grace", "10ms"}
	require.Equal(t, map[string]int{"read": 10, "created": 9, "unfinished": 1}, s.importInto("~-1", args...).exits(1).counts())
	s.expect(s.guard(guard.Config{}), guard.Request{ID: "id-5", Index: s.name("~-other"), Body: events(10)[5]}, guard.Created, "~-other")
	require.Equal(t, map[string]int{"read": 10, "created": 5, "located": 5}, s.importInto("~-1", args...).exits(0).counts())
	require.Equal(t, s.name("~-other"), s.requireUnique(10)["id-5"])
}
