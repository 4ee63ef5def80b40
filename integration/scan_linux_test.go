package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// loadTiny stores documents of two fields in five indices, by plain bulks from two senders.
// Every hundredth repeats the ID and the fields of the one before it, in another index.
func (s *site) loadTiny(from, to int) {
	const perBulk, indices = 5000, 5
	var senders errgroup.Group
	senders.SetLimit(2)
	for first := from; first < to; first += perBulk {
		senders.Go(func() error {
			var body strings.Builder
			for i := first; i < first+perBulk; i++ {
				number := i
				if i%100 == 99 {
					number--
				}
				id := uint64(number) * 0x9e3779b97f4a7c15 // spreads the IDs, and repeats none
				fmt.Fprintf(&body, `{"create":{"_index":"~-%d","_id":"%016x"}}`+"\n"+`{"order":"%[2]x","line":1}`+"\n", i%indices, id)
			}
			s.do("POST /_bulk?filter_path=errors", body.String())
			return nil
		})
	}
	require.NoError(s.t, senders.Wait())
	s.do("POST /~-*/_refresh")
}

// BenchmarkScan reports the memory of a scan at two sizes, and its time as a ratio to loading.
func BenchmarkScan(b *testing.B) {
	needLong(b)
	for b.Loop() {
		s := newSiteAt(b, engineURL(b))
		loaded, loading := 0, time.Duration(0)
		for _, count := range []int{500_000, 5_000_000} {
			loading += timed(func() { s.loadTiny(loaded, count) })
			loaded = count
			for by, flags := range map[string][]string{"id": nil, "key": {"--key", "order,line"}} {
				run := s.command(append([]string{"scan", "--json", "--indices", "~-*"}, flags...)...)
				began := time.Now()
				peak := run.peakMB(3)
				b.ReportMetric(time.Since(began).Seconds()/loading.Seconds(), fmt.Sprintf("%s-%d/load", by, count))
				b.ReportMetric(peak, fmt.Sprintf("%s-%d-MB", by, count))
				require.Equal(b, map[string]int{"indices": 5, "documents": count, "duplicates": count / 100, "surplus": count / 100}, run.counts())
				require.Less(b, peak, float64(memoryLimitMB))
			}
		}
		b.ReportMetric(loading.Seconds(), "load-s")
	}
}
