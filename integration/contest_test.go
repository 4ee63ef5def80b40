//go:build unix

package integration

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var benchRounds = flag.Int("bench-rounds", 5, "measured rounds of each benchmark, after one to warm up")

// entrant is one way to do a contest's work.
type entrant struct {
	name string
	// prepare sets up on a fresh site, and returns the work to time.
	prepare func(s *site, docs []document, calls *latencies) func()
	empties bool // its work deletes the documents

	rates, cpu, allocations []float64 // one of each for a round; the last two for a document
	calls                   latencies
}

type latencies struct {
	mu  sync.Mutex
	all []time.Duration
}

func (l *latencies) time(call func()) {
	took := timed(call)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, took)
}

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (e *entrant) run(b *testing.B, docs []document) {
	s := newSiteAt(b, engineURL(b))
	defer s.clear()
	s.mapLike("~-1", docs[0])
	work := e.prepare(s, docs, &e.calls)

	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	cpu := processCPU()
	took := timed(work)
	cpu = processCPU() - cpu
	runtime.ReadMemStats(&after)

	count := float64(len(docs))
	e.rates = append(e.rates, count/took.Seconds())
	e.cpu = append(e.cpu, float64(cpu.Microseconds())/count)
	e.allocations = append(e.allocations, float64(after.Mallocs-before.Mallocs)/count)
	if e.empties {
		docs = nil
	}
	s.do("POST /~-*/_refresh")
	require.EqualValues(b, len(docs), s.do("GET /~-*/_count").Get("count").Int(), e.name)
}

// mapLike makes an empty index that has the sample's fields, so that no round pays for the mapping.
func (s *site) mapLike(index string, sample document) {
	s.do("PUT /"+index+"/_doc/first", sample.text())
	s.do("DELETE /" + index + "/_doc/first")
}

// contest runs the entrants in turn on the same documents, in an order that alternates.
func contest(b *testing.B, size, count int, entrants ...*entrant) {
	corpus := newCorpus(size)
	for round := range *benchRounds + 1 {
		docs, order := corpus.take(count), slices.Clone(entrants)
		if round%2 == 1 {
			slices.Reverse(order)
		}
		for _, e := range order {
			if e.run(b, docs); round == 0 {
				e.rates, e.cpu, e.allocations, e.calls.all = nil, nil, nil, nil
			}
		}
	}
	for _, e := range entrants {
		fmt.Printf("  %-34s %7.0f docs/s %7.1f µs CPU/doc %6.1f allocs/doc", e.name, quantile(e.rates, 0.5), quantile(e.cpu, 0.5), quantile(e.allocations, 0.5))
		if calls := e.calls.all; len(calls) > 0 {
			fmt.Printf("   p50 %v, p99 %v", quantile(calls, 0.5).Round(10*time.Microsecond), quantile(calls, 0.99).Round(10*time.Microsecond))
		}
		fmt.Println()
	}
}

// ratio prints the median and the range, over the rounds, of one entrant's rate over another's.
func ratio(of, to *entrant) {
	ratios := make([]float64, len(of.rates))
	for i := range ratios {
		ratios[i] = of.rates[i] / to.rates[i]
	}
	fmt.Printf("  RATIO %s / %s: %.2f (%.2f to %.2f)\n", of.name, to.name, quantile(ratios, 0.5), slices.Min(ratios), slices.Max(ratios))
}

func fastest(entrants ...*entrant) *entrant {
	return slices.MaxFunc(entrants, func(a, b *entrant) int { return cmp.Compare(quantile(a.rates, 0.5), quantile(b.rates, 0.5)) })
}
