//go:build linux

package integration

// A contest is many short rounds, in which the entrants take turns at the same work. The machine's speed drifts,
// but little within one round, so each ratio is taken within a round, and its spread gives the interval.

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var benchRounds = flag.Int("bench-rounds", 80, "measured rounds of each benchmark, after two to warm up")

// round prepares the work on some documents, and returns it to be timed.
type round func(docs []document) (work func())

// entrant is one way to do a contest's work.
type entrant struct {
	name string
	// start sets up on a site of the entrant's own, which it keeps for all rounds.
	start func(s *site, e *entrant) round
	// stores says how many documents it leaves of those that it is given. The default is all.
	stores func(given int) int

	server *process // a process that works for it, whose time counts as the client's
	calls  latencies
	// One of each for a round. The times are µs for a document.
	rates, clientCPU, engineCPU, allocations []float64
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

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

// cpuOf returns the time that a process has run, or zero for one on another machine.
func cpuOf(pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0
	}
	const userField, tick = 11, 10 * time.Millisecond // after the name
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[userField+1])
	return time.Duration(user+system) * tick
}

func (e *entrant) cpu() time.Duration {
	if e.server == nil {
		return cpuOf(os.Getpid())
	}
	return cpuOf(os.Getpid()) + cpuOf(e.server.Process.Pid)
}

// untilQuiet waits for the engine's merges and collections, so that one entrant's do not slow the next.
func untilQuiet(engine int) {
	const look, longest = 30 * time.Millisecond, 300
	for range longest {
		before := cpuOf(engine)
		time.Sleep(look)
		if cpuOf(engine)-before <= look/3 {
			return
		}
	}
}

// measure times one turn. As under a steady load, the engine refreshes the last turn's documents meanwhile.
// Left to its timer, it would do that during some turns and spare others.
func (e *entrant) measure(s *site, engine int, work func(), documents int) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	client, server := e.cpu(), cpuOf(engine)
	took := timed(func() {
		var refreshing sync.WaitGroup
		refreshing.Go(func() { s.bare(http.MethodPost, "/~*/_refresh?expand_wildcards=all", "") })
		work()
		refreshing.Wait()
	})
	client = e.cpu() - client
	runtime.ReadMemStats(&after)
	untilQuiet(engine)

	count := float64(documents)
	e.rates = append(e.rates, count/took.Seconds())
	e.clientCPU = append(e.clientCPU, float64(client.Microseconds())/count)
	e.engineCPU = append(e.engineCPU, float64((cpuOf(engine)-server).Microseconds())/count)
	e.allocations = append(e.allocations, float64(after.Mallocs-before.Mallocs)/count)
}

// mapLike makes an empty index that has the sample's fields, so that no round pays for the mapping.
// Only measure refreshes it.
func (s *site) mapLike(index string, sample document) {
	s.do("PUT /"+index, `{"settings":{"index.refresh_interval":-1}}`)
	s.do("PUT /"+index+"/_doc/first", sample.text())
	s.do("DELETE /" + index + "/_doc/first")
}

// prepare makes one round's work for every entrant. Its garbage goes in one collection: a turn must not pay for it,
// and a second collection would empty the pools that a program under load keeps full.
func prepare(corpus *corpus, count int, rounds []round) (works []func()) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	docs := corpus.take(count)
	for _, prepareOne := range rounds {
		works = append(works, prepareOne(docs))
	}
	runtime.GC()
	return works
}

// contest gives each entrant count documents of a size in each round. The order of their turns rotates.
func contest(b *testing.B, size, count int, entrants ...*entrant) {
	const warmUps = 2
	corpus := newCorpus(size)
	sites, rounds := make([]*site, len(entrants)), make([]round, len(entrants))
	for i, e := range entrants {
		sites[i] = newSiteAt(b, engineURL(b))
		defer sites[i].clear()
		sites[i].mapLike("~-1", corpus.next())
		rounds[i] = e.start(sites[i], e)
	}
	engine := int(sites[0].do("GET /_nodes/_local/process").Get("nodes.*.process.id").Int())
	for n := range warmUps + *benchRounds {
		works := prepare(corpus, count, rounds)
		for turn := range entrants {
			i := (n + turn) % len(entrants)
			e := entrants[i]
			untilQuiet(engine)
			e.measure(sites[i], engine, works[i], count)
			if n < warmUps {
				e.rates, e.clientCPU, e.engineCPU, e.allocations, e.calls.all = nil, nil, nil, nil, nil
			}
		}
	}
	for i, e := range entrants {
		e.print()
		stored := count * (warmUps + *benchRounds)
		if e.stores != nil {
			stored = e.stores(stored)
		}
		sites[i].do("POST /~-*/_refresh")
		require.EqualValues(b, stored, sites[i].do("GET /~-*/_count").Get("count").Int(), e.name)
	}
}

func (e *entrant) print() {
	fmt.Printf("  %-36s %7.0f docs/s; for each: engine %6.1f ±%.1f µs, client %5.1f ±%.1f µs, %5.1f allocations",
		e.name, quantile(e.rates, 0.5), mean(e.engineCPU), margin(e.engineCPU), mean(e.clientCPU), margin(e.clientCPU), mean(e.allocations))
	if calls := e.calls.all; len(calls) > 0 {
		fmt.Printf("; p50 %v, p99 %v", quantile(calls, 0.5).Round(10*time.Microsecond), quantile(calls, 0.99).Round(10*time.Microsecond))
	}
	fmt.Println()
}

// margin is half the width of the 95% interval of the values' mean.
func margin(values []float64) float64 {
	center, squares := mean(values), 0.0
	for _, value := range values {
		squares += (value - center) * (value - center)
	}
	freedom := float64(len(values) - 1)
	student := 1.96 + 2.4/freedom + 3/(freedom*freedom) // close to Student's t from four rounds on
	return student * math.Sqrt(squares/freedom/float64(len(values)))
}

// ratio prints the geometric mean, over the rounds, of one entrant's rate over another's, with its 95% interval.
func ratio(of, to *entrant) {
	logs := make([]float64, len(of.rates))
	for i := range logs {
		logs[i] = math.Log(of.rates[i] / to.rates[i])
	}
	center, half := mean(logs), margin(logs)
	fmt.Printf("  RATIO %s / %s: %.2f (%.2f to %.2f)\n", of.name, to.name, math.Exp(center), math.Exp(center-half), math.Exp(center+half))
}

// compare runs a contest, and prints the ratio of each of the others to the first.
func compare(b *testing.B, size, count int, first *entrant, others ...*entrant) {
	contest(b, size, count, append([]*entrant{first}, others...)...)
	for _, e := range others {
		ratio(e, first)
	}
}
