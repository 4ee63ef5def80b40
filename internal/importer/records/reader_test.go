package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/createonce/createonce/internal/es"
)

// reading is all that came of one input. A bad record stands in records as "!LINE".
type reading struct {
	records   []string
	all       []*Record
	announced string
	err       error
}

func read(source io.Reader, options Options) (r reading) {
	options.Announce = func(text string) { r.announced += text + "\n" }
	reader, err := NewReader(source, options)
	for err == nil {
		var record *Record
		if record, err = reader.Next(); err != nil {
			break
		}
		if record.Overflow != nil {
			text, _ := io.ReadAll(io.NewSectionReader(record.Overflow, 0, maxOverflow))
			record.Text += string(text)
			record.Close()
		}
		shown := fmt.Sprint("!", record.Line)
		if record.Err == nil && record.Delete {
			shown = "delete"
		} else if record.Err == nil {
			line, err := es.DocumentLine([]byte(record.Source))
			if shown = string(line); err != nil {
				shown = "unusable: " + err.Error()
			}
		}
		r.records, r.all = append(r.records, shown), append(r.all, record)
	}
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return r
}

func readText(text string, options Options) reading { return read(strings.NewReader(text), options) }

func TestShapes(t *testing.T) {
	const a, b = `{"id":"a"}`, `{"id":"b"}`
	for name, c := range map[string]struct {
		text    string
		options Options
		want    string
	}{
		"empty":                      {text: " \n"},
		"empty array":                {text: "[ ]"},
		"lines":                      {text: a + "\n\n" + b, want: a + b},
		"lines with commas":          {text: a + ",\n" + b + ",\n", want: a + b},
		"concatenated":               {text: a + b + " " + a, want: a + b + a},
		"array":                      {text: "[" + a + "," + b + "]", want: a + b},
		"pretty array":               {text: "[\n  {\n    \"id\": \"a\"\n  },\n  {\n    \"id\": \"b\"\n  }\n]\n", want: a + b},
		"pretty objects":             {text: "{\n\"id\":\n\"a\"\n}\n{\n\"id\":\"b\"}", want: a + b},
		"pages":                      {text: "[" + a + "]\n[" + b + "]\n", want: a + b},
		"wrapped":                    {text: `{"n":2,"x":[{"data":1}],"r":{"data":[` + a + "," + b + `],"z":{}},"end":"]"}`, options: Options{RecordsAt: "r.data"}, want: a + b},
		"search reply":               {text: `{"took":1,"timed_out":false,"hits":{"total":1,"hits":[{"_id":"1","_source":` + a + `}]}}`, want: a},
		"brackets in strings":        {text: `[{"id":"}\"]\\"}]`, want: `{"id":"}\"]\\"}`},
		"cut line":                   {text: "{\"id\":\n" + a + "\n" + b, want: "!1" + a + b},
		"cut string":                 {text: a + "\n{\"id\":\"x\n" + b, want: a + "!2" + b},
		"cut in an array":            {text: "{\"tags\":[\n" + a + "\n" + b, want: "!1" + a + b},
		"cut last line":              {text: a + "\n{\"id\":\"b", want: a + "!2"},
		"cut, then indented":         {text: "{\"id\":1,\n " + a + "\n", want: "!1" + a},
		"closed early":               {text: `{"id":"x","o":{}},"rest":1}` + "\n" + b, want: "!1" + b},
		"garbage first":              {text: "oops\nnull\n" + a + "\n[1]\n", want: "!1!2" + a + "!4"},
		"comment above an array":     {text: "// export\n[\n  {\n    \"id\": \"a\"\n  }\n]", want: "!1" + a},
		"bad among concatenated":     {text: a + `{"id":x}` + b, want: a + "!1" + b},
		"bad element":                {text: "[" + a + `,7,{"id":},` + b + "]", want: a + "!1!1" + b},
		"bad pretty object":          {text: "{\n  \"x\": \"cut\n  \"o\": [\n    {\"id\": \"inner\"}\n  ]\n}\n" + b, want: "!1" + b},
		"bad pretty element":         {text: "[\n  {\n    \"o\": {\"id\": 1\n  },\n  " + b + "\n]", want: "!2" + b},
		"too deep":                   {text: strings.Repeat(`{"a":`, 201) + "1" + strings.Repeat("}", 201) + "\n" + b, want: "!1" + b},
		"too large":                  {text: `{"id":"` + strings.Repeat("x", 1e6) + "\"}\n" + b, options: Options{MaxBytes: 100}, want: "!1" + b},
		"action with no document":    {text: `{"index":{"_id":1}}` + "\n" + `{"create":{}}` + "\n" + b, want: "!1" + b},
		"update action":              {text: `{"update":{"_id":1}}` + "\n{\"doc\":{}}\n" + `{"index":{}}` + "\n" + b, want: "{}" + b},
		"line break in a string":     {text: "[\n  {\n    \"t\": \"one\ntwo\",\n    \"id\": 1\n  },\n  " + b + "\n]", want: "!2" + b},
		"bad flat object":            {text: "{\n\"t\": \"cut\n\"id\": 1\n}\n" + b, want: "!1" + b},
		"document with a _source":    {text: `{"id":"d","_source":{"id":"web"}}`, want: `{"id":"d","_source":{"id":"web"}}`},
		"point in time":              {text: `{"pit_id":"x","took":1,"timed_out":false,"hits":{"hits":[{"_id":"1","sort":[1],"_source":` + a + `}]}}`, want: a},
		"bad first action":           {text: `{"index":{"_id":1}` + "\n" + a + "\n" + `{"index":{"_id":2}}` + "\n" + b, want: "!1!2" + b},
		"unknown action field":       {text: `{"index":{"_id":1}}` + "\n" + `{"index":{"_id":2,"x":1}}` + "\n" + a, want: "!1!2"},
		"action that asks nothing":   {text: `{"index":{"require_data_stream":false}}` + "\n" + a, want: a},
		"CSV rows end in a comma":    {text: "id,n\na,1,\nb,2,\n", want: `{"id":"a","n":"1"}{"id":"b","n":"2"}`},
		"CSV with unnamed indices":   {text: ",,n\na,b,1\n", want: `{"column_1":"a","column_2":"b","n":"1"}`},
		"CSV title over sparse rows": {text: "All,of it\nid,m,n\na,,\nb,,\n", want: a + b},
		"TSV said to be plain":       {text: "id\tt\n1\t\"x\n2\t12\"\n3\t\"y\"\n", options: Options{Quoting: NoQuoting}, want: `{"id":"1","t":"\"x"}{"id":"2","t":"12\""}{"id":"3","t":"\"y\""}`},
		"TSV with a quoted break":    {text: "id\tt\n1\t\"x\ny\"\n", want: `{"id":"1","t":"x\u000ay"}`},
		"TSV said to be quoted":      {text: "id\tt\n1\t\"x\n2\ty\"\n", options: Options{Quoting: CSVQuoting}, want: `{"id":"1","t":"x\u000a2\u0009y"}`},
		"TSV that starts with JSON":  {text: "p\tid\n{\"a\":1}\t1\n", want: `{"p":"{\"a\":1}","id":"1"}`},
		"CSV keeps strings":          {text: "zip,code,none\n00501,0E8,\n", want: `{"zip":"00501","code":"0E8"}`},
		"CSV quotes":                 {text: "a,b\r\n\"x,\"\"y\"\"\r\nz\",5\" nail\r\n", want: `{"a":"x,\"y\"\u000az","b":"5\" nail"}`},
		"CSV in camel case":          {text: "ID,magType\n1,ml\n", options: Options{Named: []string{"id"}}, want: `{"ID":"1","magType":"ml"}`},
		"CSV of one column":          {text: "id\na\nb\n", want: a + b},
		"CSV with bracket names":     {text: "[id],[n]\n1,2\n", want: `{"[id]":"1","[n]":"2"}`},
		"CSV with decimal commas":    {text: "id;n\n1;2,5\n2;3,5\n", want: `{"id":"1","n":"2,5"}{"id":"2","n":"3,5"}`},
		"CSV stray quote":            {text: "id,n\n\"x,1\na,\nb,\n", want: "!2" + a + b},
		"CSV spaced but for quotes":  {text: "id, t, n\na,\" x\", 1\n", want: `{"id":"a","t":" x","n":"1"}`},
		"CSV ragged":                 {text: "id,n\na,\nx\ny,1,2\nb,,,\n", want: a + "!3!4" + b},
		"CSV short rows":             {text: "id,n\na\nb\n", options: Options{ShortRows: true, Named: []string{"id"}}, want: a + b},
		"CSV too large":              {text: "id,n\nx," + strings.Repeat("x", 1e6) + "\nb,\n", options: Options{MaxBytes: 100}, want: "!2" + b},
		"TSV with bare quotes":       {text: "id\tt\n1\t\"Heat\" (1995)\n", want: `{"id":"1","t":"\"Heat\" (1995)"}`},
		"CR, and LF in a cell":       {text: "id,n\ra,\"x\ny\"\rb,\r", want: `{"id":"a","n":"x\u000ay"}` + b},
		"CR, and LF at the end":      {text: "id,n\ra,\rb,\r\n", want: a + b},
		"CR and a long header":       {text: "id," + strings.Repeat("n", 5000) + "\ra,\rb,\r", want: a + b},
		"CR in a quoted name":        {text: "id,\"m\rn\"\na,\nb,\n", want: a + b},
		"CR before an added column":  {text: "n\r,id\n,a\n,b\n", want: a + b},
		"CR CR LF":                   {text: "id,n\r\r\na,\r\r\nx\r\r\n", want: a + "!3"},
		"U+FFFD in UTF-8":            {text: "id\n\ufffd\n", want: "{\"id\":\"\ufffd\"}"},
		"CSV that outgrows its row":  {text: "id,n\nx," + strings.Repeat("\x1b", 90) + "\nb,\n", options: Options{MaxBytes: 100}, want: "!2" + b},
		"too many cells":             {text: "id,n\nx" + strings.Repeat(",", MaxColumns) + "\nb,\n", want: "!2" + b},
	} {
		t.Run(name, func(t *testing.T) {
			got := readText(c.text, c.options)
			require.NoError(t, got.err)
			require.Equal(t, c.want, strings.Join(got.records, ""))
			if len(c.text) < 1000 {
				c.options.IsPipe = true
				require.Equal(t, got.records, read(iotest.OneByteReader(strings.NewReader(c.text)), c.options).records)
			}
		})
	}
}

func encodeAs(e encoding.Encoding) func(string) string {
	return func(text string) string {
		encoded, err := e.NewEncoder().String(text)
		if err != nil {
			panic(err)
		}
		return encoded
	}
}

func compressWith(open func(io.Writer) io.WriteCloser) func(string) string {
	return func(text string) string {
		var out bytes.Buffer
		w := open(&out)
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return out.String()
	}
}

var (
	gzipped = compressWith(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
	zstded  = compressWith(func(w io.Writer) io.WriteCloser { encoder, _ := zstd.NewWriter(w); return encoder })
)

func replacing(from, to string) func(string) string {
	return func(text string) string { return strings.ReplaceAll(text, from, to) }
}

func prefixing(prefix string) func(string) string {
	return func(text string) string { return prefix + text }
}

func TestFilesAsTheyAreSavedReadLikeCleanOnes(t *testing.T) {
	long := strings.Repeat("x", chunkBytes+headBytes/8) // past the head, and across two reads
	want := []string{`{"id":"1","name":"Zoë €"}`, `{"id":"2","name":"` + long + `"}`, `{"id":"3","name":"c"}`}
	type variant struct {
		save                func(string) string
		encoding, announces string
	}
	everyFormat := map[string]variant{
		"BOM":                  {save: prefixing(byteOrderMark)},
		"CRLF":                 {save: replacing("\n", "\r\n")},
		"CR":                   {save: replacing("\n", "\r")},
		"blank rows":           {save: replacing("\n", "\n\n \n")},
		"no final newline":     {save: strings.TrimSpace},
		"UTF-16LE":             {save: encodeAs(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM))},
		"UTF-16BE, no BOM":     {save: encodeAs(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)), encoding: "utf-16be"},
		"Windows-1252":         {save: encodeAs(charmap.Windows1252), encoding: "windows-1252"},
		"BOM and a wrong flag": {save: prefixing(byteOrderMark), encoding: "shift_jis"},
		"gzip":                 {save: gzipped},
		"zstd":                 {save: zstded},
	}
	tables := map[string]variant{
		"semicolons":    {save: replacing(",", ";")},
		"tabs":          {save: replacing(",", "\t")},
		"sep line":      {save: func(text string) string { return "sep=:\n" + replacing(",", ":")(text) }},
		"title":         {save: prefixing("Customers, all\n\n"), announces: "Customers, all"},
		"padded title":  {save: prefixing("Customers,\n,\n"), announces: "line 1 as a title"},
		"spaced header": {save: replacing("id,name", " id , name ")},
		"spaced cells":  {save: replacing(",", ", "), announces: "space after it"},
		"capitals":      {save: replacing("id,name", "ID,Name"), announces: "lower case"},
		"header twice":  {save: replacing("3,c", "id,name\n3,c"), announces: "repeats the header"},
	}
	table := "id,name\n1,Zoë €\n2," + long + "\n3,c\n"
	for format, c := range map[string]struct {
		clean    string
		variants map[string]variant
	}{
		"NDJSON": {strings.Join(want, "\n") + "\n", everyFormat},
		"array":  {"[\n" + strings.Join(want, ",\n") + "\n]\n", everyFormat},
		"CSV":    {table, everyFormat},
		"table":  {table, tables},
	} {
		for name, v := range c.variants {
			t.Run(format+"/"+name, func(t *testing.T) {
				got := readText(v.save(c.clean), Options{Named: []string{"id"}, Encoding: v.encoding})
				require.NoError(t, got.err)
				require.True(t, strings.Join(got.records, "") == strings.Join(want, ""), "%.60q", got.records) //nolint:testifylint // Equal would print the long record.
				require.Contains(t, got.announced, v.announces)
				require.Equal(t, v.announces == "", got.announced == "")
			})
		}
	}
}

func TestUnreadableInputNamesItsCause(t *testing.T) {
	var lines strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&lines, "{\"id\":%d}\n", i)
	}
	half := func(text string) string { return text[:len(text)/2] }
	for text, cause := range map[string]string{
		half(gzipped(lines.String())):                  "truncated",
		half(zstded(lines.String())):                   "truncated",
		half(gzipped("id,n\n1,2\n")):                   "truncated",
		"\x1f\x8b":                                     "truncated",
		`[{"id":1},{"id":2}`:                           "truncated",
		`[{"id":1},{"id`:                               "truncated",
		"PK\x03\x04....":                               "zip archive",
		"abc\x00\x00\x01":                              "binary",
		"a,b;c\n1,2;3\n":                               "--delimiter",
		strings.Repeat(",", 8<<20) + "\nid\n":          "more than 16384 cells",
		"{\n\"t\":\"cut\n\"kids\":[\n{\"id\":1}\n]\n}": "not indented",
		"id\tt\n1\t\"x\n2\t12\"\n":                     "--quoting",
	} {
		got := readText(text, Options{})
		require.ErrorContains(t, got.err, cause, "%.30q", text)
		require.NotContains(t, strings.Join(got.records, ""), "!", "a cut record is not a bad one")
	}
}

func TestBytesThatAreNotTextStopTheReading(t *testing.T) {
	utf16 := encodeAs(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))
	farIn := "id\n" + strings.Repeat("a\n", headBytes)
	for name, c := range map[string]struct{ text, encoding, cause string }{
		"another alphabet":     {text: "id,t\n1,a\n2,\xcf\xb8\xf2\n", cause: `line 3: the bytes after "2,ϸ"`},
		"in the header":        {text: "id,caf\xe9\n1,2\n", cause: "line 1"},
		"in JSON":              {text: "{\n \"id\":\n \"caf\xe9\"\n}\n", cause: "line 3"},
		"past the head":        {text: farIn + "\xe9\n", cause: fmt.Sprint("line ", headBytes+2)},
		"after a mark":         {text: byteOrderMark + "id\n\xe9\n", encoding: "windows-1252", cause: "line 2"},
		"not in the named":     {text: "id\n\x82\xa0\n\x82\n", encoding: "shift_jis", cause: "line 3"},
		"a lone surrogate":     {text: utf16("\ufeffid\n") + "\x00\xd8" + utf16("x\n"), cause: "line 2"},
		"UTF-16, with no mark": {text: utf16("id,t\n1,a\n"), cause: "line 1"},
		"UTF-32":               {text: "\xff\xfe\x00\x00" + utf16(utf16("id,t\n1,a\n")), cause: "line 1"},
	} {
		for _, format := range []Format{Auto, CSV} {
			got := readText(c.text, Options{Encoding: c.encoding, Format: format, HeaderLine: 1})
			require.ErrorContains(t, got.err, c.cause, name)
			require.ErrorContains(t, got.err, "--encoding", name)
			require.NotContains(t, strings.Join(got.records, ""), "\ufffd", name)
		}
	}
}

func TestRecordOfManyChunksIsRead(t *testing.T) {
	record := `{"id":"` + strings.Repeat("x", 8*chunkBytes) + `"}`
	for _, text := range []string{record + "\n", "[" + record + "]", "id\n" + strings.Repeat("x", 8*chunkBytes)} {
		got := readText(text, Options{})
		require.NoError(t, got.err)
		require.True(t, slices.Equal([]string{record}, got.records), "%.60q", got.records)
	}
}

func TestRecordPastTheLimitIsKeptWhole(t *testing.T) {
	large := `{"id":"` + strings.Repeat("x", 3*chunkBytes) + `"}`
	got := readText("["+large+`,{}]`, Options{MaxBytes: 1000})
	require.ErrorContains(t, got.all[0].Err, "--max-record-bytes")
	require.Len(t, got.all[0].Text, len(large))
	require.Equal(t, "{}", got.records[1])
}
