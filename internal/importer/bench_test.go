package importer

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkRecord is what one record of 1 KB costs on its way to the guard and into the ledger.
func BenchmarkRecord(b *testing.B) {
	const perRun = 100_000
	var lines, rows bytes.Buffer
	rows.WriteString("id,at,host,status,message\n")
	message := strings.Repeat("lorem ipsum ", 75)
	for i := range perRun {
		at := time.Unix(1_700_000_000+int64(i)*10, 0).UTC().Format(time.RFC3339)
		fmt.Fprintf(&lines, `{"id":"%032x","at":%q,"host":"web-%d","status":200,"message":%q}`+"\n", i, at, i%50, message)
		fmt.Fprintf(&rows, "%032x,%s,web-%d,200,%s\n", i, at, i%50, message)
	}
	for _, c := range []struct {
		name, index, results string
		text                 *bytes.Buffer
	}{
		{"NDJSON", "x-1", "", &lines},
		{"NDJSON by date", "x-{at:yyyy.MM.dd}", "", &lines},
		{"NDJSON with results", "x-1", os.DevNull, &lines},
		{"CSV", "x-1", "", &rows},
	} {
		b.Run(c.name, func(b *testing.B) {
			j := newJob(b, byID(c.index))
			j.DryRun, j.Results = true, c.results
			j.Files = []string{j.write(j.path("in"), c.text.String())}
			allocations := testing.AllocsPerRun(1, func() { _, _ = j.run(b.Context()) })
			for b.Loop() {
				summary, err := j.run(b.Context())
				require.NoError(b, err)
				require.EqualValues(b, perRun, summary.Unfinished)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*perRun), "ns/record")
			b.ReportMetric(allocations/perRun, "allocs/record")
		})
	}
}
