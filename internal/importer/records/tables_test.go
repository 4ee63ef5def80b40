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
		"columns":               {text: "7;bolt\n8;a,b\n", options: Options{Columns: []string{"sku", "t"}}, want: `{"sku":"7","t":"bolt"}{"sku":"8","t":"a,b"}`},
		"one column":            {text: "[1] up, at last\n\"GET /\" 200\n", options: Options{Columns: []string{"t"}}, want: `{"t":"[1] up, at last"}{"t":"\"GET /\" 200"}`},
		"too few columns":       {text: "7,bolt,M4\n", options: Options{Columns: []string{"sku", "t"}}, want: "!1"},
		"columns over a header": {text: "A,B\n7,bolt\n", options: Options{Columns: []string{"sku", "t"}, HeaderLine: 1}, want: `{"sku":"7","t":"bolt"}`},
		"repeated names": {
			text: "sku,t,t,t_2,t\n7,a,b,c,d\n", options: Options{Named: sku},
			want: `{"sku":"7","t":"a","t_3":"b","t_2":"c","t_4":"d"}`, announces: `column 3 repeats the name "t"; calling it "t_3"`,
		},
		"unnamed last column":                {text: "sku,,\n7,,\n8,,x\n", options: Options{Named: sku}, want: `{"sku":"7"}{"sku":"8","column_3":"x"}`, announces: "calling it column_3"},
		"rows of totals":                     {text: "sku,n\n7,2\nGrand Total,2\n,Sum:\nTotality,3\n", want: `{"sku":"7","n":"2"}!3!4{"sku":"Totality","n":"3"}`},
		"a shell's ruler and count":          {text: "sku|n\n---|-\n7|--\n--|--\n(2 rows)\n", options: Options{Named: sku}, want: `{"sku":"7","n":"--"}{"sku":"--","n":"--"}`, announces: "line 5, which is no data"},
		"as written":                         {text: "sku,n\n---,-\nTotal,2\n", options: Options{Named: sku, AsWritten: true}, want: `{"sku":"---","n":"-"}{"sku":"Total","n":"2"}`},
		"shifted row":                        {text: "sku,t,\n7,a,\n8,b,\n9,c, d,\n", options: Options{Named: sku}, want: `{"sku":"7","t":"a"}{"sku":"8","t":"b"}!4`},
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

func TestAHeaderThatMayBeDataStopsTheReading(t *testing.T) {
	for text, cause := range map[string]string{
		"7,bolt\n8,nut\n":              "--columns",
		"Bolt,Zinc\nNut,Brass\n":       "--columns",
		"bolt,NULL\nnut,8\n":           "--columns",
		"A7,text\nA8,image\nA9,text\n": "--columns",
		"country,2024\nPeru,8\n":       "--header-line 1",
		"7,bolt\nsku,part\n8,nut\n":    "--columns",
		"Part,Weight\nBolt,2.5\n":      "",
		"part,metal\nBolt,Zinc\n":      "",
		"Name,Metal\nBolt,Zinc\n":      "",
		"order_id,metal\n":             "",
	} {
		got := readText(text, Options{})
		if cause == "" {
			require.NoError(t, got.err, text)
			continue
		}
		require.ErrorContains(t, got.err, cause, text)
		require.Empty(t, got.records)
		require.NoError(t, readText(text, Options{HeaderLine: 1}).err)
	}

	sku := Options{Named: []string{"sku"}}
	require.ErrorContains(t, readText("7,bolt\n", sku).err, "--columns")
	require.ErrorContains(t, readText("7,bolt\nsku,part\nx8,nut\n", sku).err, "line 1: this row could be a title, or data", "as sort leaves a file")
}

func TestOnlyUnquotedMarksAreNulls(t *testing.T) {
	got := readText("id,a,b,c,d\n1,NULL,\"NULL\",\\N,Null\n", Options{})
	require.Equal(t, []string{"a", "c"}, got.all[0].Nulls)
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
		"PAR1\x15\x00":                             `(FORMAT json)" | createonce import`,
		"PK\x03\x04\x14\x00":                       "in2csv --no-inference FILE | createonce import",
		"SQLite format 3\x00":                      ".sqlite",
		"%PDF-1.7\n":                               ".pdf",
	} {
		for _, format := range []Format{Auto, CSV} {
			require.ErrorContains(t, readText(text, Options{Format: format}).err, cause, "%.30q", text)
		}
	}
}

func TestAPartialReplyEndsInAnError(t *testing.T) {
	reply := func(timedOut, failed, total string) string {
		return `{"took":1,"timed_out":` + timedOut + `,"_shards":{"total":3,"failed":` + failed + `},"hits":{"total":` + total +
			`,"hits":[{"_id":"1","_source":{},"fields":{"_routing":["eu"]}}]}}`
	}
	for text, cause := range map[string]string{
		reply("true", "0", "1"):                             "timed_out",
		reply("false", "2", "1"):                            "2 of 3 shards failed",
		reply("false", "0", "9"):                            "1 of the search's 9 hits",
		reply("false", "0", `{"value":12}`):                 "1 of the search's 12 hits",
		reply("false", "0", `{"value":1,"relation":"gte"}`): "more than 1 hits",
	} {
		got := readText(text, Options{})
		require.ErrorIs(t, got.err, ErrPartial)
		require.ErrorContains(t, got.err, cause)
		require.Equal(t, "eu", got.all[0].Routing)
	}
	require.NoError(t, readText(strings.Repeat(reply("false", "0", "2"), 2), Options{}).err)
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
