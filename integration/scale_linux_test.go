package integration

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/devcluster"
)

const memoryLimitMB = 200

// peakMB runs a process to its end and returns its peak resident memory. Rusage would not do:
// it starts from that of this process, which forked it.
func (p *process) peakMB(code int) float64 {
	status, highWater := fmt.Sprintf("/proc/%d/status", p.start().Process.Pid), regexp.MustCompile(`VmHWM:\s*(\d+)`)
	var peak float64
	for {
		text, _ := os.ReadFile(status)
		match := highWater.FindSubmatch(text)
		if match == nil {
			p.exits(code)
			return peak
		}
		kilobytes, _ := strconv.ParseFloat(string(match[1]), 64)
		peak = kilobytes * 1024 / 1e6
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *site) largeFile(count int, open, between, closing string) string {
	file, err := os.Create(s.path("large"))
	require.NoError(s.t, err)
	out, corpus := bufio.NewWriter(file), newCorpus(largeDocuments)
	for i := range count {
		doc := corpus.next()
		_, _ = fmt.Fprintf(out, `%s{"id":%q,%s`, open, doc.id, doc.body[1:])
		if open = between; i == count-1 {
			_, _ = out.WriteString(closing)
		}
	}
	require.NoError(s.t, out.Flush())
	require.NoError(s.t, file.Close())
	return file.Name()
}

func TestImportMemoryDoesNotGrowWithTheInput(t *testing.T) {
	needLong(t)
	for name, shape := range map[string][3]string{"NDJSON": {"", "\n", "\n"}, "array": {"[", ",", "]"}} {
		var peaks []float64
		for _, count := range []int{100_000, 1_000_000} {
			s := newSiteAt(t, engineURL(t))
			s.command("init", "--indices", "~-*").exits(0)
			importer := s.importInto("~-1", s.largeFile(count, shape[0], shape[1], shape[2]), "--results", s.path("results"))
			peaks = append(peaks, importer.peakMB(0))
			require.Equal(t, count, importer.counts()["created"])
			s.clear()
		}
		t.Logf("%s: %.0f MB for 100,000 records, %.0f MB for 1,000,000", name, peaks[0], peaks[1])
		require.Less(t, max(peaks[0], peaks[1]), float64(memoryLimitMB))
		require.InEpsilon(t, peaks[0], peaks[1], 0.2)
	}
}

func TestImportMemoryDoesNotGrowWithTheRecords(t *testing.T) {
	needLong(t)
	const count, limitMB = 60, 400
	filler := strings.Repeat("x", 16<<20-100)
	for name, c := range map[string]struct {
		header, record string
		flags          []string
	}{
		"NDJSON":                {record: `{"id":"%d","blob":"%s"}`},
		"CSV":                   {header: "id,blob\n", record: "%d,%s"},
		"mostly left out again": {record: `{"id":"%d","blob":"%s"}`, flags: []string{"--drop-field", "blob"}},
	} {
		s := newSiteAt(t, engineURL(t))
		s.command("init", "--indices", "~-*").exits(0)
		s.do("PUT /~-1", `{"mappings":{"dynamic":false}}`)
		parts := []io.Reader{strings.NewReader(c.header)}
		before, after, _ := strings.Cut(c.record, "%s")
		for i := range count {
			parts = append(parts, strings.NewReader(fmt.Sprintf(before, i)), strings.NewReader(filler), strings.NewReader(after+"\n"))
		}
		importer := s.importInto("~-1", c.flags...).reading(io.MultiReader(parts...))
		peak := importer.peakMB(0)
		t.Logf("%s: %.0f MB", name, peak)
		require.Equal(t, count, importer.counts()["created"])
		require.Less(t, peak, float64(limitMB), name)
		s.clear()
	}
}

// BenchmarkAdoption reports the memory of a backfill and an audit, and their time as a ratio to loading.
func BenchmarkAdoption(b *testing.B) {
	const count, perLoad = 1_000_000, 100_000
	needLong(b)
	for b.Loop() {
		s, corpus := newSiteAt(b, engineURL(b)), newCorpus(largeDocuments)
		s.do("PUT /~-1")
		var loading time.Duration
		for range count / perLoad {
			loading += timed(bareBulks(s, s.client, corpus.take(perLoad), bulkShape{size: 1000, senders: 2}))
		}
		for _, args := range [][]string{{"init", "--indices", "~-*"}, {"audit"}} {
			run, began := s.command(args...), time.Now()
			peak := run.peakMB(0)
			b.ReportMetric(time.Since(began).Seconds()/loading.Seconds(), args[0]+"/load")
			b.ReportMetric(peak, args[0]+"-MB")
			require.Contains(b, run.stdout.String(), "1000000")
			require.Less(b, peak, float64(memoryLimitMB))
		}
		b.ReportMetric(loading.Seconds(), "load-s")
	}
}

func TestImportRidesOutAnEngineRestart(t *testing.T) {
	const count = 100_000
	needLong(t)
	cluster, err := devcluster.StartCluster(t.Context(), 1)
	requireEngine(t, err)
	t.Cleanup(cluster.Stop)
	s := newSiteAt(t, cluster.Nodes[0].URL)
	s.command("init", "--indices", "~-*").exits(0)
	importer := s.importInto("~-1", s.file("in", strings.Join(events(count), "\n"))).start()
	s.eventually(func() bool { return s.hasClaim(numberedID(count / 3)) })
	cluster.Nodes[0].Kill()
	require.NoError(t, cluster.Nodes[0].Start())
	counts := importer.exits(0).counts()
	require.Equal(t, count, counts["created"]+counts["located"])
	s.requireUnique(count)
}
