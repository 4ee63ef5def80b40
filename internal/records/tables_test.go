package records

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAssumptionsAreAnnounced(t *testing.T) {
	sku := []string{"sku"}
	for name, c := range map[string]struct {
		text            string
		options         Options
		want, announces string
	}{
		"header that no flag names": {text: "7,bolt\n8,nut\n", want: `{"7":"8","bolt":"nut"}`, announces: `header: "7,bolt"; if the file has none, name its --columns`},
		"header without the column": {text: "7,bolt\n", options: Options{Named: sku}, announces: `header: "7,bolt"; if the file has none`},
		"columns":                   {text: "7;bolt\n8;a,b\n", options: Options{Columns: []string{"sku", "t"}}, want: `{"sku":"7","t":"bolt"}{"sku":"8","t":"a,b"}`},
		"one column":                {text: "[1] up, at last\n\"GET /\" 200\n", options: Options{Columns: []string{"t"}}, want: `{"t":"[1] up, at last"}{"t":"\"GET /\" 200"}`},
		"too few columns":           {text: "7,bolt,M4\n", options: Options{Columns: []string{"sku", "t"}}, want: "!1"},
		"columns over a header":     {text: "A,B\n7,bolt\n", options: Options{Columns: []string{"sku", "t"}, HeaderLine: 1}, want: `{"sku":"7","t":"bolt"}`},
		"repeated names": {
			text: "sku,t,t,t_2,t\n7,a,b,c,d\n", options: Options{Named: sku},
			want: `{"sku":"7","t":"a","t_3":"b","t_2":"c","t_4":"d"}`, announces: `column 3 repeats the name "t"; calling it "t_3"`,
		},
		"unnamed last column": {text: "sku,,\n7,,\n8,,x\n", options: Options{Named: sku}, want: `{"sku":"7"}{"sku":"8","column_3":"x"}`, announces: "calling it column_3"},
		"row of totals": {
			text: "sku,n\n7,2\nGrand Total,2\n", options: Options{Named: sku},
			want: `{"sku":"7","n":"2"}{"sku":"Grand Total","n":"2"}`, announces: "line 3 looks like a row of totals",
		},
		"shifted row":                        {text: "sku,t,\n7,a,\n8,b,\n9,c, d,\n", options: Options{Named: sku}, want: `{"sku":"7","t":"a"}{"sku":"8","t":"b"}!4`},
		"another alphabet":                   {text: "sku\n\xcf\xb8\xf2\xf0\xe8\xea\n", options: Options{Named: sku}, want: `{"sku":"Ï¸òðèê"}`, announces: `"Ï¸òðèê"`},
		"like a program":                     {text: "MZ,sku\n1,7\n", options: Options{Named: sku}, want: `{"MZ":"1","sku":"7"}`},
		"like markup":                        {text: "<A>,<B>,sku\n1,2,7\n", options: Options{Named: sku}, want: `{"<A>":"1","<B>":"2","sku":"7"}`},
		"like markup, with tabs":             {text: "<A>\t<B>\tsku\n1\t2\t7\n", options: Options{Named: sku}, want: `{"<A>":"1","<B>":"2","sku":"7"}`},
		"like a program, with control bytes": {text: "MZ\x01sku\n1\x017\n", options: Options{Named: sku, Delimiter: 1}, want: `{"MZ":"1","sku":"7"}`},
	} {
		t.Run(name, func(t *testing.T) {
			got := readText(c.text, c.options)
			require.NoError(t, got.err)
			require.Equal(t, c.want, strings.Join(got.records, ""))
			require.Contains(t, got.announced, c.announces)
			require.Equal(t, c.announces == "", got.announced == "", got.announced)
		})
	}
}

func TestOtherKindsOfFileAreNamed(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "a.csv"}))
	require.NoError(t, w.Close())
	for text, cause := range map[string]string{
		"\n<!doctype html>\n<title>Log in</title>": `HTML, not JSON or CSV; a download may have saved a sign-in or error page: "Log in"`,
		"<h1>502 Bad Gateway</h1>":                 "HTML",
		`<?xml version="1.0"?><a/>`:                "XML",
		"<rows>\n<row/>\n</rows>":                  "XML",
		"<rows>\r\n\t<row/>\r\n</rows>":            "XML",
		gzipped(archive.String()):                  "tar -xf",
		"BZh41AY&SY\x00\x01":                       "bzip2 -dc",
		"\xfd7zXZ\x00\x00":                         "xz -dc",
		"PAR1\x15\x00":                             "Parquet",
		"SQLite format 3\x00":                      ".sqlite",
		"%PDF-1.7\n":                               ".pdf",
	} {
		for _, format := range []Format{Auto, CSV} {
			require.ErrorContains(t, readText(text, Options{Format: format}).err, cause, "%.30q", text)
		}
	}
}

func TestPartialRepliesDrawAWarning(t *testing.T) {
	reply := func(timedOut, failed, total string) string {
		return `{"took":1,"timed_out":` + timedOut + `,"_shards":{"total":3,"failed":` + failed + `},"hits":{"total":` + total +
			`,"hits":[{"_id":"1","_source":{},"fields":{"_routing":["eu"]}}]}}`
	}
	for text, warning := range map[string]string{
		reply("true", "0", "1"):             "timed_out",
		reply("false", "2", "1"):            "2 of 3 shards failed",
		reply("false", "0", "9"):            "1 of the search's 9 hits",
		reply("false", "0", `{"value":12}`): "1 of the search's 12 hits",
	} {
		got := readText(text, Options{})
		require.Contains(t, got.announced, warning)
		require.Equal(t, "eu", got.all[0].Routing)
	}
	require.NotContains(t, readText(strings.Repeat(reply("false", "0", "2"), 2), Options{}).announced, "partial")
}

func TestAQuoteDoesNotJoinPlainLines(t *testing.T) {
	const text = "\"unfinished\nnails, 5\"\n"
	options := Options{Columns: []string{"t"}}
	require.ErrorContains(t, readText(text, options).err, "--quoting")
	options.Quoting = NoQuoting
	require.Len(t, readText(text, options).records, 2)
	options.Quoting = CSVQuoting
	require.Len(t, readText(text, options).records, 1)
}
