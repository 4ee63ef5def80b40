package importer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// inferred returns the mapping of a field that has these JSON values, and the notices about it.
func inferred(values []string, columns ...string) (mapping, notices string) {
	start := sample{columns: columns, isWhole: true}
	for i, value := range values {
		start.documents = append(start.documents, sampled{i + 1, `{"c":` + value + `}`})
	}
	in := infer(start, "dd.MM.yyyy")
	return in.mapping(in.fields["c"]).Type, strings.Join(in.notices(Address{}), "\n")
}

func inferredFromCells(cells string) (mapping, notices string) {
	var values []string
	for cell := range strings.SplitSeq(cells, "|") {
		values = append(values, es.Quote(cell))
	}
	return inferred(values, "c")
}

func TestColumnTypes(t *testing.T) {
	for cells, want := range map[string]string{
		"1|-20|0": "double", "1|2.5|.5|1e-3": "double", "NA|1|NaN|#DIV/0!": "double", "1|9007199254740993": "long", "true|false": "boolean",
		"2024-06-07|2024-06-07T08:15:00.5+02:00": "date",
		"2024-06-07 08:15:00.250 UTC":            "date",
		"07.06.2024":                             "date",
		"2024-06-07|soon":                        "text",
		"soon|2024-06-07":                        "text",
		"10115|01067":                            "", "+4930123": "", "1,5": "", "NA|-": "", "TRUE": "", "2024-02-30": "", "07-JUN-2024": "",
		"99999999999999999999": "", "9007199254740993|0.5": "", "1e999": "",
	} {
		got, _ := inferredFromCells(cells)
		require.Equal(t, want, got, cells)
	}
}

func TestJSONTypes(t *testing.T) {
	for values, want := range map[string]string{
		`1|2`: "double", `null|[1,2.5]|"soon"`: "double", `1|9007199254740993`: "long", `0.5|9007199254740993`: "text",
		`7|"007"`: "text", `7|"8"`: "double", `"1"`: "", `"true"`: "", `""|"2024/06/07"`: "date",
	} {
		got, _ := inferred(strings.Split(values, "|"))
		require.Equal(t, want, got, values)
	}
}

func TestAColumnThatStaysTextIsExplained(t *testing.T) {
	for cells, cause := range map[string]string{
		"3|2,5": `line 2 holds "2,5", and the engine reads neither a decimal comma`, "1 200|-": "thousands separator", "10115|01067": "zeros",
		"7/6/2024": "--date-format", "1|2|about 3": `"about 3"`, "5 kg": `"5 kg"`, "(7)": `"(7)"`, "TRUE": `"TRUE"`, "bolt|nut|7": "",
	} {
		_, notices := inferredFromCells(cells)
		require.Contains(t, notices, cause, cells)
		require.Equal(t, cause == "", notices == "", notices)
	}
}

func TestAValueThatItsTypeWouldChangeIsRejected(t *testing.T) {
	table := "id,n,serial,late\n" + strings.Repeat("a,1,9007199254740993,\n", sampleRecords)
	for row, cause := range map[string]string{
		"b,1.5,1,x": "", "b,9007199254740992,1,": "", "b,9007199254740993,1,": `"n"`, "b,007,1,": `"n"`, "b,1,0.5,": `"serial"`,
	} {
		j := newJob(t, byID("x-1"))
		j.DryRun = true
		require.Equal(t, cause != "", j.imports(table+row).Rejected == 1, row)
		require.Contains(t, j.said(), `column "late" is empty in the sample`)
		require.True(t, cause == "" || strings.Contains(j.said(), "rejected: field "+cause), j.said())
		j.Input.AsWritten = true
		require.Zero(t, j.imports(table+row).Rejected)
	}
}

func TestOnlyTheTypesThatAnImportChoseAreChecked(t *testing.T) {
	const document = `{"box":{"serial":9007199254740993}}`
	rules := strings.TrimSuffix((&schema{rules: jsonNumberRules}).mappings(), "}")
	withSerial := func(kind string) string {
		return `,"properties":{"box":{"properties":{"serial":{"type":"` + kind + `"}}}}}`
	}
	require.Error(t, readChosenTypes(gjson.Parse(rules+"}")).check(document))
	require.Error(t, readChosenTypes(gjson.Parse(rules+withSerial("double"))).check(document))
	require.NoError(t, readChosenTypes(gjson.Parse(rules+withSerial("keyword"))).check(document))
	require.NoError(t, readChosenTypes(gjson.Parse(`{"dynamic":true`+withSerial("double"))).check(document))
}

func TestFormsOfAMappingFile(t *testing.T) {
	const mapping = `{"properties":{"n":{"type":"long"}}}`
	j := newJob(t, Address{})
	for _, text := range []string{mapping, "\ufeff" + mapping, `{"mappings":` + mapping + `}`, `{"old":{"mappings":` + mapping + `}}`} {
		given, err := readMapping(j.write(j.path("mapping"), text))
		require.NoError(t, err)
		require.JSONEq(t, `{"mappings":`+mapping+`}`, given.body)
	}
	_, err := readMapping(j.write(j.path("mapping"), "n: long"))
	require.ErrorContains(t, err, "--mapping")
}
