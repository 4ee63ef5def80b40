//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

// benchClientCost runs one program, built against this code and against the release, in turn.
func benchClientCost(b *testing.B) {
	source, err := filepath.Abs("testdata/cost/main.go")
	require.NoError(b, err)
	builds := []string{program(b, "integration/testdata/cost"), buildInRelease(b, "cost", source)}
	old := asRelease(b)
	var cpu, allocations, rates [2][2][]float64 // by build, and then by pass
	corpus := newCorpus(largeDocuments)
	for round := range *benchRounds {
		var lines []string
		for _, doc := range corpus.take(30_000) {
			lines = append(lines, doc.id+" "+doc.text())
		}
		for turn := range builds {
			build := (turn + round) % len(builds)
			path, s := builds[build], newSiteAt(b, engineURL(b))
			old(s.command("init", "--indices", "~-*")).exits(0) // both builds know its format
			s.do("PUT /~-1")
			out, err := exec.CommandContext(b.Context(), path, s.url, s.prefix, s.name("~-1"), s.file("in", lines...)).Output()
			require.NoError(b, err)
			for pass, line := range slices.Collect(strings.Lines(string(out))) {
				var micros, count, rate float64
				_, err := fmt.Sscan(line, &micros, &count, &rate)
				require.NoError(b, err)
				cpu[build][pass] = append(cpu[build][pass], micros)
				rates[build][pass] = append(rates[build][pass], rate)
				allocations[build][pass] = append(allocations[build][pass], count)
			}
			s.clear()
		}
	}
	for pass, work := range []string{"new", "duplicate"} {
		for build, name := range []string{"this code", "the release"} {
			fmt.Printf("  %-9s %-11s %5.1f µs CPU/doc %5.1f allocs/doc\n", work, name, quantile(cpu[build][pass], 0.5), quantile(allocations[build][pass], 0.5))
		}
		ratio(&entrant{name: "CPU of this code", rates: cpu[0][pass]}, &entrant{name: "the release's", rates: cpu[1][pass]})
		ratio(&entrant{name: "speed of this code", rates: rates[0][pass]}, &entrant{name: "the release's", rates: rates[1][pass]})
	}
}

// importCommand is the whole binary, from its start to its exit, on a file of NDJSON.
func importCommand(onDuplicate string) *entrant {
	return &entrant{name: "import --on-duplicate " + onDuplicate, prepare: func(s *site, docs []document, _ *latencies) func() {
		if status, _ := s.try(http.MethodGet, "/~", ""); status == http.StatusNotFound {
			s.init(registry.Spec{})
		}
		lines := make([]string, len(docs))
		for i, doc := range docs {
			lines[i] = `{"id":"` + doc.id + `",` + doc.text()[1:]
		}
		run := s.importInto("~-1", s.file("in", lines...), "--on-duplicate", onDuplicate)
		return func() { run.exits(0) }
	}}
}

// benchDistant delays every request, in the client, by the time of a round trip to another zone or region.
func benchDistant(b *testing.B) {
	const away = 25 * time.Millisecond
	distant := func(e *entrant) *entrant {
		return &entrant{name: e.name, prepare: func(s *site, docs []document, calls *latencies) func() {
			far := *s
			far.client = s.distantClient(away)
			return e.prepare(&far, docs, calls)
		}}
	}
	limits, guarded := bestShapes(b, largeDocuments, distant), distant(guardedImport())
	contest(b, largeDocuments, 30_000, append(slices.Clone(limits), guarded)...)
	ratio(guarded, fastest(limits...))
}

// benchVersioned writes every ID with external version 1, and in a second contest raises that to 2.
func benchVersioned(b *testing.B) {
	unguarded := func(s *site, docs []document, version int) func() {
		action := fmt.Sprintf(`{"index":{"version":%d,"version_type":"external",`, version)
		var bodies []string
		for chunk := range slices.Chunk(docs, 2000) {
			bodies = append(bodies, strings.ReplaceAll(bulkOfCreates(chunk, document.text), `{"create":{`, action))
		}
		return func() { inParallel(4, bodies, func(body string) { s.bare(http.MethodPost, "/~-1/_bulk", body) }) }
	}
	guarded := func(s *site, docs []document, version int) func() {
		g := s.guard(guard.Config{})
		like := guard.Request{Index: s.name("~-1"), Version: int64(version), VersionType: guard.VersionExternal}
		return func() { importLike(s, g, docs, like) }
	}
	for _, version := range []int{1, 2} {
		entrantOf := func(name string, write func(*site, []document, int) func()) *entrant {
			return &entrant{name: fmt.Sprint(name, ", version ", version), prepare: func(s *site, docs []document, _ *latencies) func() {
				if version > 1 {
					write(s, docs, 1)()
					s.refreshAll()
				}
				return write(s, docs, version)
			}}
		}
		ours, theirs := entrantOf("Import", guarded), entrantOf("unguarded", unguarded)
		contest(b, largeDocuments, 20_000, ours, theirs)
		ratio(ours, theirs)
	}
}
