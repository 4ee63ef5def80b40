package importer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFlagsAreBlamedOnlyIfTheyFitNoRecord(t *testing.T) {
	j := newJob(t, byID("x-1"))
	require.Equal(t, []string{`1 x-1 {"id":1}`}, j.previews("{}\n{\"id\":1}"))
	require.Contains(t, j.said(), `in:1: rejected: the record has no field "id"`)

	for _, c := range []struct {
		address     Address
		text, cause string
	}{
		{Address{Index: "x-1", IDHash: []string{"a", "typo"}}, `{"a":1,"b":2}`, `"typo"; the record at line 1 has: a, b`},
		{byID("x-1"), `{"data":[{"id":1}]}`, "--records-at"},
		{byID("x-1"), "7,bolt\n8,nut\n", "--columns"},
		{Address{Index: "x-1"}, `{"a":1}`, "--id-field"},
		{byID("x-{at:yyyy}"), "id,at\n1,20240607081500\n2,202406070815\n", "--date-format"},
	} {
		summary, err := newJob(t, c.address).try(c.text)
		require.ErrorContains(t, err, c.cause)
		require.Zero(t, summary.Read)
	}
}

func TestValuesThatIdentifyNothingAreRejected(t *testing.T) {
	for _, address := range []Address{byID("x-1"), {Index: "x-1", IDField: []string{"n", "id"}}, {Index: "x-1", IDHash: []string{"id"}}} {
		for value, cause := range map[string]string{
			"9.87654E+15": "rounded", "9,87654E+15": "rounded", "1E+20": "rounded", "9.8765432109876e+17": "rounded",
			"-9.87654E+15": "rounded", "9.87654321098765E+017": "rounded",
			`\N`: "missing value", "NULL": "missing value", "null": "missing value", "Null": "", "#N/A": "missing value", " \u00a0": "blank",
			"7 ": "spaces", "7.0": "decimal", "nan": "missing value", "#DIV/0!": "spreadsheet's error",
			"7.5": "", "1.10": "", "#7": "", "NA": "", "1E+05": "", "1E20": "", "1.23456789012E+11": "", "+4930123": "",
		} {
			j := newJob(t, address)
			summary := j.imports("id\tn\n" + value + "\t1\n")
			require.Contains(t, j.said(), cause)
			require.Equal(t, cause == "", summary.Created == 1, "%q with %+v", value, address)
			require.Equal(t, cause != "", strings.Contains(j.said(), "--as-written takes it"))
		}
	}
	j := newJob(t, byID("x-1"))
	require.Equal(t, Counts{Read: 2, Created: 1, Rejected: 1}, j.imports(`{"id":7.0} {"id":"NULL"}`).Counts)
	j.Input.AsWritten = true
	require.EqualValues(t, 3, j.imports("id,n\n7 ,a\n7,b\n7.0,c\n").Created)
}

func TestMetadataLeavesTheBody(t *testing.T) {
	for _, c := range []struct{ field, text, want, notice string }{
		{"_id.$oid", `{"_id":{"$oid":"5f"},"n":1.0}`, `5f x-1 {"n":1.0}`, ""},
		{"_id", `{"_id":{"$oid":"5f"},"_type":"post"}`, `5f x-1 {"_type":"post"}`, ""},
		{"k", `{"_id":"5f","k":"a","o":{"_id":1}}`, `a x-1 {"k":"a","o":{"_id":1}}`, "bodies: _id\n"},
		{"_id", "_id,_index,_score,t\na,old,-,b\n", `a x-1 {"t":"b"}`, "bodies: _index, _score\n"},
	} {
		j := newJob(t, Address{Index: "x-1", IDField: []string{c.field}})
		j.Mapping = j.write(j.path("mapping"), "{}")
		require.Equal(t, []string{c.want}, j.previews(c.text))
		require.True(t, strings.HasSuffix(j.said(), c.notice), j.said())
		require.Equal(t, c.notice == "", j.said() == "")
	}
}

func TestAnExportsOwnAddressNeedsNoFlags(t *testing.T) {
	require.Equal(t, []string{`a x-old {"t":"b"}`}, newJob(t, Address{}).previews("_id,_index,t\na,x-old,b\n"))
	require.Equal(t, []string{`5f x-1 {}`}, newJob(t, Address{Index: "x-1"}).previews(`{"_id":{"$oid":"5f"}}`))
	require.Equal(t, []string{`a x-old `}, newJob(t, Address{Index: "x-{_index}"}).previews(`{"delete":{"_id":"a","_index":"old"}}`))
}

func TestNullMarksLeaveTheBodyAndChangeNoID(t *testing.T) {
	const text = "id,t\na,NULL\n"
	j := newJob(t, Address{Index: "x-1", IDHashRecord: true})
	trimmed := j.previews(text)[0]
	j.Input.AsWritten = true
	whole := j.previews(text)[0]
	require.Contains(t, whole, `,"t":"NULL"`)
	require.Equal(t, strings.Replace(whole, `,"t":"NULL"`, "", 1), trimmed)
}

func TestDroppedFieldsChangeNoID(t *testing.T) {
	const text = `{"a":1,"user":{"name":"n","secret":"s"}}`
	whole := newJob(t, Address{Index: "x-{a}", IDHashRecord: true}).previews(text)[0]
	j := newJob(t, Address{Index: "x-{a}", IDHashRecord: true, DropField: []string{"a", "user.secret", "typo"}})
	require.Equal(t, []string{strings.Replace(whole, text, `{"user":{"name":"n"}}`, 1)}, j.previews(text))
	require.Equal(t, "warning: no record had the field \"typo\", which --drop-field names\n", j.said())
}

func TestLetterCaseOfHashedColumnsChangesTheID(t *testing.T) {
	idBy := func(field string) string {
		return newJob(t, Address{Index: "x-1", IDHash: []string{field}}).previews("Sku,t\n7,a\n")[0][:40]
	}
	require.NotEqual(t, idBy("Sku"), idBy("sku"))
}

func TestAnObjectThatMayWrapTheRecordsStopsTheRun(t *testing.T) {
	const padding = `"padding":"................................................"`
	for text, want := range map[string]bool{
		`{"page":{"items":[{"a":1},{"a":2},{"a":3},{"a":4}]}}` + "\n{}": true,
		`{"page":{"items":[{"a":1}]},` + padding + `}`:                  true,
		`{"page":{"items":[{"a":1}]},` + padding + "}\n{}":              false,
	} {
		j := newJob(t, Address{Index: "x-1", IDHashRecord: true})
		summary, err := j.try(text)
		if want {
			require.ErrorContains(t, err, `--records-at "page.items"`, text)
			require.Zero(t, summary.Read)
			j.Input.AsWritten = true
			_, err = j.try(text)
		}
		require.NoError(t, err, text)
	}
}

func TestVersionsAndDeletesThatCannotBeHonouredAreRejected(t *testing.T) {
	for action, cause := range map[string]string{
		`{"index":{"_id":"a","version":3}}` + "\n{}":                            "version_type of external",
		`{"create":{"_id":"a","version":3,"version_type":"external"}}` + "\n{}": "only on index and delete",
		`{"delete":{"_id":"a","version_type":"external"}}`:                      `no field "version"`,
		`{"delete":{"_id":"a","version":1.5,"version_type":"external"}}`:        "whole number",
		`{"delete":{"_id":"a","if_seq_no":1}}`:                                  "if_seq_no",
	} {
		j := newJob(t, Address{Index: "x-1"})
		require.Equal(t, Counts{Read: 1, Rejected: 1}, j.imports(action).Counts, action)
		require.Contains(t, j.said(), cause)
	}

	j := newJob(t, byID("x-1"))
	j.OnDuplicate = replace
	summary := j.imports(`{"index":{}}` + "\n" + `{"id":"a"}` + "\n" + `{"delete":{"_id":"a"}}`)
	require.Equal(t, Counts{Read: 2, Created: 1, Rejected: 1}, summary.Counts)
	require.Contains(t, j.said(), "a delete has no document")
}

func TestABulkActionReplacesOnlyItsOwnIDAndOnlyIfAllowed(t *testing.T) {
	twice := func(action string) string { return strings.Repeat(action+"\n"+`{"id":"a"}`+"\n", 2) }
	own, fixed := twice(`{"index":{"_id":"a"}}`)+`{"delete":{"_id":"b"}}`, Address{Index: "x-1"}
	require.Equal(t, Counts{Read: 3, Created: 1, Replaced: 1, NotFound: 1}, newJob(t, fixed).imports(own).Counts)
	for _, action := range []string{`{"index":{}}`, `{"index":{"_id":"other"}}`, `{"create":{"_id":"a"}}`} {
		require.Equal(t, Counts{Read: 2, Created: 1, Located: 1}, newJob(t, byID("x-1")).imports(twice(action)).Counts, action)
	}
	j := newJob(t, fixed)
	j.OnDuplicate = skip
	require.Equal(t, Counts{Read: 3, Created: 1, Located: 1, Rejected: 1}, j.imports(own).Counts)
}

func TestColumnsThatDifferOnlyInCaseStayApart(t *testing.T) {
	j := newJob(t, Address{Index: "x-1", IDField: []string{"t"}, DropField: []string{"M"}})
	require.Equal(t, []string{`1 x-1 {"t":"1","T":"9","m":"5"}`}, j.previews("t,T,m,M\n1,9,5,6\n,8,7,\n"))
	require.Contains(t, j.said(), `in:3: rejected: the record has no field "t"`)
	require.Contains(t, j.said(), `"m" as double`)
}

func TestDroppingAColumnKeepsThoseWhoseNamesItBegins(t *testing.T) {
	j := newJob(t, Address{Index: "x-1", IDField: []string{"id"}, DropField: []string{"No", "sum", "user"}})
	require.Equal(t, []string{`1 x-1 {"id":"1","No.":"b","Sum.1":"d"}`}, j.previews("id,No,No.,Sum,Sum.1,user.name\n1,a,b,c,d,e\n"))
}
