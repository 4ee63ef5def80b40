package integration

import (
	"flag"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

var (
	upkeepClaims = flag.Int("upkeep-claims", 6_000, "the smaller number of claims in BenchmarkUpkeepMemory")
	upkeepTurn   = flag.Duration("upkeep-turn", 5*time.Second, "how long each turn of BenchmarkUpkeepCost writes, which is also upkeep's interval")
)

// BenchmarkUpkeepCost imports at full speed, in turns with and without upkeep, and reports the ratio of the speeds.
// Each turn with upkeep has one round, so at the default it looks twelve times as often as it would in use.
func BenchmarkUpkeepCost(b *testing.B) {
	needLong(b)
	for b.Loop() {
		s, corpus := newSiteAt(b, engineURL(b)), newCorpus(smallDocuments)
		s.do("PUT /~-1")
		s.init(registry.Spec{Horizon: 4 * *upkeepTurn})
		g := s.guard(guard.Config{})
		var (
			stored [2]int
			spent  [2]time.Duration
		)
		turn := func(with int) {
			began := time.Now()
			hasHadRound := func() bool { return true }
			if with == 1 {
				u := s.upkeepVia(s.url)
				hasHadRound = func() bool { return len(u.all()) > 0 }
				defer func() {
					u.stop()
					require.NoError(b, u.all()[0].Err)
				}()
			}
			for time.Since(began) < *upkeepTurn*9/10 || !hasHadRound() {
				const batch = 4000
				importAll(s, g, corpus.take(batch))
				stored[with] += batch
			}
			spent[with] += time.Since(began)
		}
		turn(1) // a warm-up, in which upkeep makes its index and surveys the claims
		turn(0)
		stored, spent = [2]int{}, [2]time.Duration{}
		// A search makes its index refresh for the next 30 seconds, which would slow the turns without upkeep too.
		s.do("PUT /~-1,~/_settings", fmt.Sprintf(`{"index.search.idle.after":"%dms"}`, upkeepTurn.Milliseconds()/2))
		for range 3 {
			for _, with := range []int{0, 1, 1, 0} {
				turn(with)
			}
		}
		rate := func(with int) float64 { return float64(stored[with]) / spent[with].Seconds() }
		b.ReportMetric(rate(0), "without-docs/s")
		b.ReportMetric(rate(1)/rate(0), "with/without")
		// This counts all of the loss as a round's own. The refreshes that follow a search are part of it, and do not thin out.
		b.ReportMetric(100*(1-rate(1)/rate(0))*upkeepTurn.Minutes(), "%lost-at-one-round-a-minute")
	}
}

// BenchmarkUpkeepMemory has the command claim a bypass, and release those claims, at two sizes.
func BenchmarkUpkeepMemory(b *testing.B) {
	needLong(b)
	for b.Loop() {
		for _, count := range []int{*upkeepClaims, 10 * *upkeepClaims} {
			s := newSiteAt(b, engineURL(b))
			s.init(registry.Spec{Horizon: time.Second})
			s.load("~-1", count, `{}`)
			run := s.command("upkeep")
			var done sync.WaitGroup
			done.Go(func() { b.ReportMetric(run.peakMB(0), fmt.Sprintf("%d-MB", count)) })
			awaitSum := func(field string) time.Duration {
				return timed(func() { s.eventually(func() bool { return sumOf(field, run.stderr.String()) == count }) })
			}
			b.ReportMetric(float64(count)/awaitSum("claimed").Seconds(), fmt.Sprintf("%d-claimed/s", count))
			s.do("DELETE /~-1")
			b.ReportMetric(float64(count)/awaitSum("released").Seconds(), fmt.Sprintf("%d-released/s", count))
			require.NoError(b, run.Process.Signal(syscall.SIGTERM))
			done.Wait()
			s.clear()
		}
	}
}

// sumOf adds up one field of a log's lines.
func sumOf(field, log string) (sum int) {
	for _, rest := range strings.Split(log, " "+field+"=")[1:] {
		var count int
		_, _ = fmt.Sscan(rest, &count)
		sum += count
	}
	return sum
}
