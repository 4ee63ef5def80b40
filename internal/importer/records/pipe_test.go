package records

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// Each piece ends with one record, which must be out before the next piece comes.
func TestAPipesRecordsDoNotWaitForLaterOnes(t *testing.T) {
	utf16 := encodeAs(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))
	for name, pieces := range map[string][]string{
		"NDJSON":       {"{\"id\":1}\n", "{\"id\":\"cut\n", "oops\n", "{\"id\":2}\n"},
		"concatenated": {`{"id":1}`, `{"id":2}`},
		"pretty":       {"{\n  \"id\": 1\n}\n", "{\n  \"id\": 2\n}\n"},
		"array":        {"[\n{\"id\":1}", ",\n{\"id\":2},\n"},
		"bulk":         {"{\"index\":{}}\n{\"id\":1}\n", "{\"index\":{}}\n{\"id\":2}\n"},
		"CSV":          {"Stock\nid;n\n1;a\n", "2;\"b\nc\"\n"},
		"TSV":          {"id\tn\r\n1\ta\r\n", "2\tb\r\n"},
		"UTF-16":       {utf16("\ufeffid,n\n1,a\n"), utf16("2,b\n")},
	} {
		for _, compressed := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				source, sink := io.Pipe()
				arrived := make(chan *Record, 10)
				go func() {
					reader, err := NewReader(source, Options{IsPipe: true, Named: []string{"id"}})
					for err == nil {
						var record *Record
						record, err = reader.Next()
						arrived <- record
					}
				}()
				archive := gzip.NewWriter(sink)
				for _, piece := range pieces {
					if compressed {
						_, _ = io.WriteString(archive, piece)
						_ = archive.Flush()
					} else {
						_, _ = io.WriteString(sink, piece)
					}
					time.Sleep(999 * time.Millisecond)
					require.Len(t, arrived, 1, "%s, compressed %v: %q", name, compressed, piece)
					require.NotNil(t, <-arrived)
				}
				require.NoError(t, sink.Close())
			})
		}
	}
}

func TestASlowPipeFindsTheHeaderThatAFileDoes(t *testing.T) {
	const text = "Stock, by shelf\nprinted today\nid;n\n1;2,5\n2;3\n"
	for _, named := range [][]string{nil, {"id"}} {
		synctest.Test(t, func(t *testing.T) {
			source, sink := io.Pipe()
			go func() {
				defer sink.Close() //nolint:errcheck // It cannot fail.
				for line := range strings.Lines(text) {
					_, _ = io.WriteString(sink, line)
					time.Sleep(time.Second)
				}
			}()
			require.Equal(t, readText(text, Options{Named: named}).records, read(source, Options{IsPipe: true, Named: named}).records)
		})
	}
}

func TestCutLinesAreRejectedOneByOne(t *testing.T) {
	// Together they are past the limit on a record, so a scan that ran on through them would show.
	const lines, pretty = 20_000, "{\n  \"a\": [\n    {\"b\": 1}\n  ]\n}\n"
	for _, cut := range []string{`{"id":`, `  {"id":1,"tags":[`} {
		got := readText(strings.Repeat(cut+"\n", lines)+pretty, Options{MaxBytes: 10_000})
		require.NoError(t, got.err)
		require.Equal(t, lines+1, len(got.records)) //nolint:testifylint // Len would print every record.
		require.JSONEq(t, pretty, got.records[lines])
	}
}

func BenchmarkCutLines(b *testing.B) {
	text := strings.Repeat("{\"id\":\n", 20_000)
	for b.Loop() {
		readText(text, Options{})
	}
}
