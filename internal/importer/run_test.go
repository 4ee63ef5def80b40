package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/testing/memengine"
)

func TestSummaryTellsDuplicatesApart(t *testing.T) {
	j := newJob(t, byID("x-{to}"))
	j.engine.Do(http.MethodPut, "/x-1", `{"aliases":{"x-alias":{}}}`)
	j.imports("id,to\na,1\nb,1\nc,1\n")
	j.Results, j.OnDuplicate = j.path("results"), skip
	summary := j.imports("id,to\na,alias\nb,two\nd,two\nd,two\n,two\n")
	require.Equal(t, Counts{Read: 5, Created: 1, Located: 3, Rejected: 1}, summary.Counts)
	require.Equal(t, Details{Repeated: 1, Elsewhere: 1}, summary.Details)
	lines := strings.Split(j.read(j.Results), "\n")
	require.JSONEq(t, `{"id":"b","index":"x-1","outcome":"located"}`, lines[1])
	require.JSONEq(t, fmt.Sprintf(`{"id":null,"index":null,"outcome":"rejected","file":%q,"line":6,"error":"the record has no field \"id\""}`, j.Files[0]), lines[4])
}

func TestSeenIDsGoOnWhenFull(t *testing.T) {
	seen := newSeenIDs()
	for i := range seenSlots + 1 {
		if seen.add(fmt.Sprint(i)) {
			require.Fail(t, "a new ID is taken for a repeat", i)
		}
	}
	require.True(t, seen.add(fmt.Sprint(seenSlots)))
}

func TestDryRunShowsRecordsAndIndices(t *testing.T) {
	j := newJob(t, byID("x-{to}"))
	j.DryRun, j.Connect = true, nil
	summary := j.imports("id,to\n" + strings.Repeat("a,p\nb,q\nc,q\n", 3))
	require.Len(t, summary.Sample, 5)
	require.Equal(t, Preview{ID: "b", Index: "x-q", Body: []byte(`{"id":"b","to":"q"}`)}, summary.Sample[1])
	require.Equal(t, map[string]int64{"x-p": 3, "x-q": 6}, summary.Indices)
	require.EqualValues(t, 6, summary.Details.Repeated)
}

func TestADryRunWritesNothing(t *testing.T) {
	j := newJob(t, byID("x-1"))
	j.DryRun, j.Rejects, j.Results = true, j.write(j.path("rejects"), "earlier\n"), j.path("results")
	require.EqualValues(t, 1, j.imports("id,t\na,1\n,2\n").Rejected)
	require.Equal(t, "earlier\n", j.read(j.Rejects))
	require.NoFileExists(t, j.Rejects+".2")
	require.NoFileExists(t, j.Results)
}

func TestAnEarlierRunsRejectsAreKept(t *testing.T) {
	j := newJob(t, byID("x-1"))
	j.Rejects, j.Checkpoint, j.MaxRejects = j.path("rejects"), j.path("checkpoint"), 1
	j.imports("id,t\na,1\n,first\n")
	j.imports("id,t\na,1\n")

	j.Guard.MaxInFlight = 1
	_, err := j.try("id,t\n,second\n,third\n" + strings.Repeat("a,1\n", 20) + ",fourth\n")
	require.ErrorContains(t, err, "--max-rejects")
	j.MaxRejects = -1
	_, err = j.run(t.Context())
	require.NoError(t, err)
	require.Contains(t, j.said(), "resuming after")
	require.Equal(t, "id,t\n,first\n", j.read(j.Rejects))
	require.Equal(t, "id,t\n,second\n,third\n,fourth\n", j.read(j.Rejects+".2"))
	require.Contains(t, j.said(), "keeping rejected records in "+j.Rejects+".2")
}

func TestAPipesRejectsAreKeptWithoutTheFlag(t *testing.T) {
	j := newJob(t, byID("x-1"))
	t.Setenv("TMPDIR", t.TempDir())
	j.Files, j.Stdin = []string{Stdin}, strings.NewReader("id,t\na,b\n,c\n")
	_, err := j.run(t.Context())
	require.NoError(t, err)
	_, path, _ := strings.Cut(j.said(), "keeping rejected records in ")
	require.Equal(t, "id,t\n,c\n", j.read(strings.TrimSpace(path)))
}

func TestBadBytesInTheSampleStopTheRunBeforeItStoresAnything(t *testing.T) {
	summary, err := newJob(t, byID("x-1")).try("id,t\na,b\nc,\xe9\n")
	require.ErrorContains(t, err, "line 3")
	require.Zero(t, summary.Read)
}

func TestTheLimitOnNewIndicesHoldsPastTheSample(t *testing.T) {
	j := newJob(t, byID("x-{to}"))
	j.DryRun, j.MaxNewIndices = true, 2
	summary, err := j.try("id,to\n" + strings.Repeat("a,p\n", sampleRecords) + "b,q\nc,r\n")
	require.ErrorContains(t, err, `more than 2 new indices, such as "x-r"`)
	require.EqualValues(t, sampleRecords+1, summary.Read)
}

func TestASignalEndsALongStretchOfBlankLines(t *testing.T) {
	const blanks = 16 << 20
	for _, first := range []string{"id,t\na,b\n", "{\"id\":1}\n"} {
		j := newJob(t, byID("x-1"))
		j.Files = []string{j.write(j.path("in"), first+strings.Repeat("\n", blanks))}
		source, err := newSource(j.Config, newMessages(j.Config))
		require.NoError(t, err)
		source.onOpen = func(*openFile) error { return nil }
		_, err = source.next(endsAfter{t.Context(), &source.readBytes, blanks / 4})
		source.close()
		require.ErrorIs(t, err, context.Canceled)
		require.Less(t, source.readBytes.Load(), int64(blanks/2))
	}
}

// endsAfter is a context that is cancelled once some bytes have been read.
type endsAfter struct {
	context.Context
	read  *atomic.Int64
	bytes int64
}

func (c endsAfter) Err() error {
	if c.read.Load() > c.bytes {
		return context.Canceled
	}
	return nil
}

func TestRepeatedMessagesAreCounted(t *testing.T) {
	j := newJob(t, byID("x-{at:yyyy}"))
	var text strings.Builder
	for i := range 100 {
		fmt.Fprintf(&text, "id,at\nb,day %d\n", i)
	}
	j.imports("id,at\na,2024-06-07\n" + text.String() + "c,\n")
	require.Equal(t, shownOfAKind+1, strings.Count(j.said(), "cannot read a date"))
	require.Contains(t, j.said(), `95 more like: rejected: cannot read a date from "day 0"`)
	require.Contains(t, j.said(), "95 more like: skipping line 3")
	require.Contains(t, j.said(), `in:203: rejected: the record has no field "at"`)
}

func TestAFolderStandsForItsFiles(t *testing.T) {
	j := newJob(t, byID("x-1"))
	folder := t.TempDir()
	for name, text := range map[string]string{"b.csv": "id\nb\n", "a/1.json": `{"id":"a"}`, "_SUCCESS": "", ".hidden": "\x00", ".git/x": "\x00"} {
		j.write(filepath.Join(folder, name), text)
	}
	j.Files, j.DryRun = []string{folder}, true
	summary, err := j.run(t.Context())
	require.NoError(t, err)
	require.Len(t, summary.Sample, 2)
	require.Equal(t, []string{"a", "b"}, []string{summary.Sample[0].ID, summary.Sample[1].ID})

	j.Rejects = filepath.Join(folder, "a", "rejects")
	_, err = j.run(t.Context())
	require.ErrorContains(t, err, "put it elsewhere")
	j.Files = []string{t.TempDir()}
	_, err = j.run(t.Context())
	require.ErrorContains(t, err, "holds no file")
}

// ended is the end of a run in the background.
type ended struct {
	Summary
	err error
}

// startOnPipe returns a function that writes to the run's standard input.
func (j *job) startOnPipe(ctx context.Context) (write func(string), stdin io.Closer, done <-chan ended) {
	reader, writer := io.Pipe()
	j.Files, j.Stdin = []string{Stdin}, reader
	result := make(chan ended, 1)
	go func() {
		summary, err := j.run(ctx)
		result <- ended{summary, err}
	}()
	return func(text string) { _, _ = io.WriteString(writer, text) }, writer, result
}

func TestOutputsFollowAPipeWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, byID("x-1"))
		j.Results, j.Rejects = j.path("results"), j.path("rejects")
		write, stdin, done := j.startOnPipe(t.Context())
		write("id,t\na,b\n")
		time.Sleep(time.Second)
		require.Contains(t, j.read(j.Results), `"created"`)
		write(",c\n")
		time.Sleep(time.Second)
		require.Equal(t, "id,t\n,c\n", j.read(j.Rejects))
		stdin.Close()
		require.NoError(t, (<-done).err)
	})
}

func TestASignalFinishesWhatAPipeHasGiven(t *testing.T) {
	for _, text := range []string{"id,t\na,1\nb,2\nc,3\nd,cu", "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n{\"id\":4", `[{"id":1},{"id":2},{"id":3},{"id`} {
		synctest.Test(t, func(t *testing.T) {
			j := newJob(t, byID("x-1"))
			j.Rate = 1
			ctx, signal := context.WithCancel(t.Context())
			write, stdin, done := j.startOnPipe(ctx)
			defer stdin.Close()
			write(text)
			signal()
			end := <-done
			require.ErrorAs(t, end.err, new(Unfinished))
			require.Equal(t, Counts{Read: 3, Created: 3}, end.Counts)
			require.Contains(t, j.said(), "had not arrived whole")
		})
	}
}

func TestARowCutByTheSignalThatEndedItsWriterIsNotStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, byID("x-1"))
		ctx, signal := context.WithCancel(t.Context())
		write, stdin, done := j.startOnPipe(ctx)
		write("id,t\na,whole\nb,cu")
		stdin.Close()
		time.Sleep(time.Millisecond)
		signal()
		require.Equal(t, Counts{Read: 1, Created: 1}, (<-done).Counts)
	})
}

func TestAnEngineThatIsAwayIsWaitedForAndShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, byID("x-1"))
		var away atomic.Bool
		j.via(memengine.Transport(func(_ *http.Request, req memengine.Request) (memengine.Reply, error) {
			if away.Load() {
				return memengine.Reply{}, errors.New("no route")
			}
			return j.engine.Handle(req), nil
		}).Client())
		away.Store(true)
		write, stdin, done := j.startOnPipe(t.Context())
		for outage := 1; outage <= 2; outage++ {
			away.Store(true)
			go write(fmt.Sprintf("{\"id\":%d}\n", outage))
			time.Sleep(10 * time.Second)
			require.Equal(t, outage, strings.Count(j.said(), "the engine is away"))
			away.Store(false)
			time.Sleep(10 * time.Second)
			require.Equal(t, outage, strings.Count(j.said(), backMessage))
		}
		stdin.Close()
		end := <-done
		require.NoError(t, end.err)
		require.EqualValues(t, 2, end.Created)
	})
}

func TestADroppedConnectionIsNotTheEndOfTheInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t, byID("x-{to}"))
		j.via(memengine.Transport(func(raw *http.Request, req memengine.Request) (memengine.Reply, error) {
			if strings.Contains(raw.URL.Path, "x-lost") {
				return memengine.Reply{}, io.EOF
			}
			return j.engine.Handle(req), nil
		}).Client())
		summary, err := j.try("id,to\na,1\nb,lost\nc,1\n")
		require.True(t, fault.Classify(err).Transient(), "the run ended with %v", err)
		require.Equal(t, Counts{Read: 1, Created: 1}, summary.Counts)
	})
}

func TestTheCheckpointDoesNotPassARejectThatWasNotKept(t *testing.T) {
	j := newJob(t, byID("x-1"))
	j.Files = []string{j.write(j.path("first"), "id,n\na,1\n,2\n"), j.write(j.path("second"), "id,m\n,3\nb,4\n")}
	j.Rejects, j.Checkpoint = j.path("rejects"), j.path("checkpoint")
	secondRejects := j.Rejects + ".2"
	require.NoError(t, os.Mkdir(secondRejects, 0o700))
	_, err := j.run(t.Context())
	require.ErrorContains(t, err, "--rejects")

	require.NoError(t, os.Remove(secondRejects))
	_, err = j.run(t.Context())
	require.NoError(t, err)
	require.Equal(t, "id,n\n,2\n", j.read(j.Rejects))
	require.Equal(t, "id,m\n,3\n", j.read(secondRejects))
}
