package integration

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// flood sends bulks all at once, each until it is taken, and requires that the proxy's peak memory is within its bound.
// It returns the peak in MB.
func flood(s *site, limit, bulks, actions int, lines func(id string) string) float64 {
	s.do("PUT /~-1", `{"mappings":{"enabled":false}}`)
	s.command("init", "--indices", "~-*").exits(0)
	p := s.serve("--max-in-flight-bytes", strconv.Itoa(limit), "--retry-for", "1m")
	var sending sync.WaitGroup
	for bulk := range bulks {
		var body strings.Builder
		for i := range actions {
			body.WriteString(lines(numberedID(bulk*actions + i)))
		}
		sending.Go(func() {
			for {
				res, text := send(s.t, http.MethodPost, p.url+s.name("/~-1/_bulk"), body.String(), nil)
				if res.StatusCode != http.StatusTooManyRequests {
					assert.Equal(s.t, "false", gjson.Get(text, "errors").Raw, "%.500s", text)
					return
				}
				time.Sleep(300 * time.Millisecond)
			}
		})
	}
	sending.Wait()
	require.LessOrEqual(s.t, p.peakBytes(), float64(3*limit+50e6))
	return p.peakBytes() / 1e6
}

func (p proxied) peakBytes() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.server.Process.Pid))
	require.NoError(p.t, err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(p.t, err)
	return float64(kilobytes) * 1024
}

func deleteLine(id string) string { return act("delete", id) + "\n" }

func TestManySmallActionsStayWithinTheMemoryBound(t *testing.T) {
	flood(newSite(t), 8<<20, 12, 2000, deleteLine)
}

// BenchmarkProxyMemory reports the peak of serve under more load than its limit of 64 MiB admits.
func BenchmarkProxyMemory(b *testing.B) {
	create := func(document string) func(string) string {
		return func(id string) string { return act("create", id) + "\n" + document + "\n" }
	}
	upsert := func(document string) func(string) string {
		return func(id string) string {
			return act("update", id) + "\n" + `{"doc_as_upsert":true,"doc":` + document + "}\n"
		}
	}
	small, large := `{"text":"`+strings.Repeat("x", 1000)+`"}`, `{"text":"`+strings.Repeat("x", 1_000_000)+`"}`
	for _, load := range []struct {
		name           string
		bulks, actions int
		lines          func(id string) string
	}{
		{"creates", 50, 2000, create(small)},
		{"upserts", 50, 2000, upsert(small)},
		{"deletes", 50, 2000, deleteLine},
		{"long bulks of deletes", 2, 60_000, deleteLine},
		{"large creates", 6, 30, create(large)},
		{"large updates", 6, 15, func(id string) string { return strings.Repeat(upsert(large)(id), 2) }},
	} {
		b.Run(load.name, func(b *testing.B) {
			var peak float64
			for b.Loop() {
				peak = max(peak, flood(newSiteAt(b, engineURL(b)), 64<<20, load.bulks, load.actions, load.lines))
			}
			b.ReportMetric(peak, "peak-MB")
		})
	}
}
