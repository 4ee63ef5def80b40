package address

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func fieldsOf(text string) Fields { return Fields{Object: gjson.Parse(text)} }

// Users have stored these IDs. The hashes are those that sha256sum gives for the text in the comments.
func TestDerivedIDsNeverChange(t *testing.T) {
	document := fieldsOf(`{"b":{"c":1.50},"a":"x:y%","n":9007199254740993,"d.e":"dotted"}`)
	for want, rule := range map[string]IDRule{
		"9007199254740993": {Fields: []string{"n"}},
		"x:y%":             {Fields: []string{"a"}},
		"dotted":           {Fields: []string{"d.e"}},
		"x%3Ay%25:1.50":    {Fields: []string{"a", "b.c"}},
		// {"a":"x:y%","b.c":15e-1}
		"415b43c68e73279bec8c15be3ace57c760cde693": {HashFields: []string{"b.c", "missing?", "a"}},
		// {"a":"x:y%","b":{"c":15e-1},"d.e":"dotted","n":9007199254740993}
		"8d26587ed3bc2b8875eb1e8b87f7b5c8900b049a": {HashRecord: true},
	} {
		id, err := rule.ID(document)
		require.NoError(t, err)
		require.Equal(t, want, id)
	}
}

func TestADocumentThatLacksAHashedFieldIsHashedWhole(t *testing.T) {
	for text, fields := range map[string][]string{`{"a":1,"n":1}`: {"a", "b"}, `{"a":1,"b":null,"n":1}`: {"a", "b"}, `{"n":1}`: {"a?", "b?"}} {
		whole, _ := IDRule{HashRecord: true}.ID(fieldsOf(text))
		id, err := IDRule{HashFields: fields}.ID(fieldsOf(text))
		require.NoError(t, err)
		require.Equal(t, whole, id, text)
	}
}

func TestUnusableIDs(t *testing.T) {
	for text, cause := range map[string]string{
		`{}`: "no field", `{"id":null}`: "empty", `{"id":""}`: "empty", `{"id":[1]}`: "array", `{"id":"\ud800"}`: "surrogate",
	} {
		_, err := IDRule{Fields: []string{"id"}}.ID(fieldsOf(text))
		require.ErrorContains(t, err, cause)
	}
}

func TestIndexTemplates(t *testing.T) {
	for _, c := range []struct{ template, format, value, want string }{
		{"d-{t:yyyy.MM.dd}", "", `1517966773840`, "d-2018.02.07"},
		{"d-{t:yyyy.MM.dd}", "", `"1517966773840"`, "d-2018.02.07"},
		{"d-{t:yyyy_MM_dd_HH}", "", `"2024-12-31T23:30:00.5-01:00"`, "d-2025_01_01_00"},
		{"d-{t:yyyyMM}", "", `"2024-03-04 05:06:07"`, "d-202403"},
		{"d-{t:yy-MMM}", "", `"2024-03-04"`, "d-24-mar"},
		{"d-{t:MM}", "dd/MM/yyyy", `"01/02/2024"`, "d-02"},
		{"d-{t:MMdd}", "M_d_yyyy", `"03_4_2024"`, "d-0304"},
		{"d-{t:yyyy}", "epoch_second", `1517966773`, "d-2018"},
		{"{t}-x", "", `"eu"`, "eu-x"},
		{"<d-{now/d}>", "", `1`, "<d-{now/d}>"},
		{"d-{t:yyyy}", "", `"01/02/2024"`, "error: --date-format"},
		{"d-{t:yyyy}", "", `1517966773`, "error: epoch_second"},
		{"d-{t:yyyy}", "", `20240102`, "error: yyyyMMdd"},
		{"d-{t:yyyy}", "", `"NaN"`, "error: cannot read a date"},
		{"{t}", "", `"<d-{now}>"`, "error: cannot"},
		{"d-{t:ww}", "", `1`, "error: not supported"},
		{"d-{t:yyyy}", "", `20240607081500`, "error: yyyyMMddHHmmss"},
		{"d-{t:yyyy}", "", `"202406070815"`, "error: --date-format"},
		{"d-{t:yyyy}", "", `240607081500`, "error: --date-format"},
		{"d-{t:yyyy}", "", `"07062024081500"`, "error: --date-format"},
		{"d-{t:yyyy}", "", `"01312024081500"`, "error: --date-format"},
		{"d-{t:yyyy}", "", `123120240815`, "error: --date-format"},
		{"d-{t:yyyy}", "", `99991231235959`, "error: --date-format"},
		{"d-{t:yyyy}", "", `886291200000`, "d-1998"},
		{"d-{t:yyyy.MM}", "yyyyMMddHHmmss", `20240607081500`, "d-2024.06"},
		{"d-{t:yyyy.MM}", "dd.mm.yyyy", `"07.06.2024"`, "error: no month, and --index needs one; mm is minutes"},
		{"d-{t:yyyy}", "dd.mm.yyyy", `"07.06.2024"`, "d-2024"},
		{"d-{t:yyyy.MM}", "yyyy-MM-dd HH:MM", `"2024-06-07 08:11"`, "error: month twice"},
		{"d-{t:yyyy.mm.dd}", "", `"2024-06-07"`, "error: mm is minutes"},
		{"d-{t:yyyy.MM}", "d MMM", `"7 Jun"`, "error: no year"},
		{"d-{t:MM}", "d MMM", `"7 Jun"`, "d-06"},
		{"d-{t:yyyy.MM}", "d/M/yyyy @ HH:mm 'Uhr'", `"7/6/2024 @ 08:15 Uhr"`, "d-2024.06"},
		{"d-{t:yyyy.MM}", "yyyy年M月d日", `"2024年6月7日"`, "d-2024.06"},
		{"d-{t:yyyy}", "yyyy 'Jan'", `"2024 Jan"`, "error: not supported"},
		{"d-{t:yyyy}", "", `{"$date":"2024-06-07T08:15:00Z"}`, "d-2024"},
		{"d-{t:yyyy}", "", `{"$date":{"$numberLong":"-86400000"}}`, "d-1969"},
		{"d-{t.$date:yyyy}", "", `{"$date":{"$numberLong":"1000"}}`, "d-1970"},
		{"d-{t:yyyy}", "", `{"$numberLong":"1717748100"}`, "error: epoch_second"},
		{"d-{t", "", `1`, "error: needs a field name"},
	} {
		template, err := ParseTemplate(c.template, c.format)
		var name []byte
		if err == nil {
			name, err = template.AppendName(nil, fieldsOf(`{"t":`+c.value+`}`))
		}
		if cause, isError := strings.CutPrefix(c.want, "error: "); isError {
			require.ErrorContains(t, err, cause, "%+v", c)
		} else {
			require.NoError(t, err, "%+v", c)
			require.Equal(t, c.want, string(name), "%+v", c)
		}
	}
}

func TestDatesWithOneMeaningNeedNoFormat(t *testing.T) {
	var dates PlainDates
	for _, text := range []string{
		"2024-06-07T20:15:00Z", "2024-06-07t20:15z", "20240607T221500+02", "2024-06-07 20:15:00.000000 UTC", "2024-06-07 15:15:00 -0500",
		"2024-06-07 20:15:00 +0000 UTC", "2024-06-07 20:15:00,000", "2024/6/7 8:15 PM", "2024.06.07 20:15", "7 June 2024 20:15",
		"07-JUN-2024 20:15:00", "Jun 7, 2024 @ 20:15:00.000", "June 7, 2024, 8:15\u202fpm", "Fri, 07 Jun 2024 20:15:00 GMT",
		"Fri Jun  7 20:15:00 UTC 2024", "Fri Jun 07 22:15:00 +0200 2024", "07/Jun/2024:13:15:00 -0700", "1717791300000",
	} {
		got, err := dates.Parse(text)
		require.NoError(t, err, text)
		require.Equal(t, "2024-06-07T20:15:00Z", got.UTC().Format(time.RFC3339), text)
	}
	for _, text := range []string{
		"07/06/2024", "25.06.2024", "07-Jun-24", "Jun 7 20:15:00", "2024-06-07 20:15:00 CST", "2024-06-07 20:15:00 GMT+2",
		"2024-06-07 20:15:00 Asia/Tokyo", "2024-06-07 or so", "2024-02-30",
	} {
		_, err := dates.Parse(text)
		require.ErrorContains(t, err, "--date-format", text)
	}
}

func TestAColumnOfEpochMillisMayHoldWhatLooksLikeADate(t *testing.T) {
	var millis, compact PlainDates
	for _, text := range []string{"886291200000", "900101000000"} {
		_, err := millis.Parse(text)
		require.NoError(t, err)
	}
	for _, text := range []string{"202406070815", "202406070816", "202499999999"} {
		_, err := compact.Parse(text)
		require.ErrorContains(t, err, "--date-format")
	}
}

func TestVersions(t *testing.T) {
	read := func(values ...string) (version int64, err error) {
		field, err := NewVersionField("v", "dd/MM/yyyy")
		require.NoError(t, err)
		for _, value := range values {
			version, err = field.Read(fieldsOf(`{"v":` + value + `}`))
		}
		return version, err
	}
	// Users have stored these versions.
	for value, want := range map[string]int64{
		`7`: 7, `"1717748100000"`: 1717748100000, `"1970-01-01T01:00:01.000000005+01:00"`: 1_000_000_005,
		`"02/01/1970"`: 86400e9, `{"$date":"1970-01-01T00:00:02Z"}`: 2e9,
	} {
		got, err := read(value)
		require.NoError(t, err, value)
		require.Equal(t, want, got, value)
	}
	for values, cause := range map[string]string{
		`1717748100000.5`: "whole number", `-1`: "whole number", `"soon"`: "--date-format", `"1969-12-31"`: "1970", `"9999-12-31"`: "2262",
		`7 "2024-06-07"`: "against each other", `"2024-06-07" 7`: "against each other",
	} {
		_, err := read(strings.Fields(values)...)
		require.ErrorContains(t, err, cause, values)
	}
}

func TestMongoWrappersAreTheirValues(t *testing.T) {
	for text, want := range map[string]string{`{"id":{"$oid":"5f"}}`: "5f", `{"id":{"$numberLong":"7"}}`: "7"} {
		id, err := IDRule{Fields: []string{"id"}}.ID(fieldsOf(text))
		require.NoError(t, err)
		require.Equal(t, want, id)
	}
	_, err := IDRule{Fields: []string{"id"}}.ID(fieldsOf(`{"id":{"$oid":"5f","part":2}}`))
	require.ErrorContains(t, err, "object")
}

func TestDrop(t *testing.T) {
	const text = `{"a":1.0,"b":{"c":[{"d":1,"e":2},3]},"f.g":4}`
	for path, want := range map[string]string{
		"a":     `{"b":{"c":[{"d":1,"e":2},3]},"f.g":4}`,
		"b.c.d": `{"a":1.0,"b":{"c":[{"e":2},3]},"f.g":4}`,
		"f.g":   `{"a":1.0,"b":{"c":[{"d":1,"e":2},3]}}`,
		"f":     `{"a":1.0,"b":{"c":[{"d":1,"e":2},3]}}`,
		"a.b":   text,
		"A":     text,
	} {
		got, found := fieldsOf(text).Drop(path)
		require.Equal(t, want, got, path)
		require.Equal(t, want != text, found, path)
	}
}

func TestMongoDatesGetOneForm(t *testing.T) {
	const text = `{"n":{"$numberLong":"1500"}, "o": {"t": {"$date": %s}}}`
	for _, field := range []string{"o.t", "o.t.$date"} {
		template, err := ParseTemplate("{n}-{"+field+":yyyy}", "")
		require.NoError(t, err)
		got := template.RelaxMongoDates(fieldsOf(fmt.Sprintf(text, `{"$numberLong":"1500"}`)))
		require.JSONEq(t, fmt.Sprintf(text, `"1970-01-01T00:00:01.5Z"`), got)
	}
}
