package records

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// FuzzReader holds every reader to this: it ends, and gives only records that can be sent or kept.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{"{\"a\":1}\n{\"b\":[{}]}", `[{"a":"\""},1]`, "a;b\n\"1\n\";2", "\xff\xfea\x00", `{"index":{}}` + "\n{}", `{"d":[{}]}`} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		options := []Options{{}, {MaxBytes: 16}, {Format: JSON}, {Format: CSV}, {Format: Bulk}, {RecordsAt: "d"}}[choice%6]
		got := readText(text, options)
		require.NotContains(t, "\n"+strings.Join(got.records, "\n"), "\nunusable")
		for _, record := range got.all {
			require.NotEmpty(t, record.Text)
			require.NotNil(t, record.Preamble)
		}
	})
}

// FuzzJSONLosesNothing: whatever is not space or the framing of an array is in some record's text.
func FuzzJSONLosesNothing(f *testing.F) {
	f.Add("{\"a\":\n{\"b\":1}\n x\n[1]")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\x1f"+byteOrderMark) {
			return
		}
		got := readText(text, Options{Format: JSON})
		if got.err != nil {
			return
		}
		var kept strings.Builder
		for _, record := range got.all {
			kept.WriteString(record.Text)
		}
		content := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "", "\x1e", "", ",", "", "[", "", "]", "")
		require.Equal(t, content.Replace(text), content.Replace(kept.String()))
	})
}

// eachExample checks a property on a fixed series of a generator's values.
func eachExample[V any](generator *rapid.Generator[V], check func(V)) {
	for seed := range 300 {
		check(generator.Example(seed))
	}
}

var awkwardText = rapid.StringOfN(rapid.RuneFrom([]rune("ab é😀\"',;\t\n\\{}[]:")), 0, 8, -1)

func TestWhatTheStandardLibraryWritesAsJSONIsReadBack(t *testing.T) {
	object := rapid.MapOfN(awkwardText, rapid.SliceOfN(rapid.MapOfN(awkwardText, awkwardText, 0, 2), 0, 2), 0, 3)
	eachExample(rapid.SliceOfN(object, 1, 4), func(objects []map[string][]map[string]string) {
		for _, indent := range []string{"", "\t"} {
			array, err := json.MarshalIndent(objects, "", indent)
			require.NoError(t, err)
			var want []string
			var sequence []byte
			for _, object := range objects {
				compact, _ := json.Marshal(object)
				pretty, _ := json.MarshalIndent(object, "", indent)
				want, sequence = append(want, string(compact)), append(sequence, pretty...)
			}
			for _, text := range []string{string(array), string(sequence), strings.Join(want, "\n")} {
				require.Equal(t, want, readText(text, Options{}).records, text)
			}
		}
	})
}

func TestWhatTheStandardLibraryWritesAsCSVIsReadBack(t *testing.T) {
	eachExample(rapid.SliceOfN(rapid.SliceOfN(awkwardText, 2, 2), 1, 5), func(rows [][]string) {
		for _, delimiter := range ",;\t" {
			var text bytes.Buffer
			w := csv.NewWriter(&text)
			w.Comma = delimiter
			require.NoError(t, w.Write([]string{"id", "a", "b"}))
			for _, row := range rows {
				require.NoError(t, w.Write(append([]string{"k"}, row...)))
			}
			w.Flush()
			got := readText(text.String(), Options{Named: []string{"id"}})
			if got.err != nil { // only tabs can read well both with quoting and without
				require.Equal(t, '\t', w.Comma)
				require.ErrorContains(t, got.err, "--quoting")
				got = readText(text.String(), Options{Named: []string{"id"}, Quoting: CSVQuoting})
			}
			require.Len(t, got.records, len(rows), text.String())
			for i, want := range rows {
				var cells map[string]string
				require.NoError(t, json.Unmarshal([]byte(got.records[i]), &cells), text.String())
				require.Equal(t, want, []string{cells["a"], cells["b"]})
			}
		}
	})
}
