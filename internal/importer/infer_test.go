package importer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/es"
)

func TestColumnTypes(t *testing.T) {
	typeOf := func(cells string, sampled bool) string {
		types, err := newTableTypes(Config{Address: Address{DateFormat: "dd.MM.yyyy"}}, nil)
		require.NoError(t, err)
		for cell := range strings.SplitSeq(cells, "|") {
			types.observe(`{"c":`+es.Quote(cell)+`}`, sampled)
		}
		field := types.properties()["c"]
		return strings.TrimSpace(field.Type + " " + strings.TrimSuffix(field.Format, "strict_date_optional_time||epoch_millis"))
	}
	for cells, want := range map[string]string{
		"1|-20|0": "long", "1|2.5|.5|1e-3": "double", "9007199254740993": "long", "true|false": "boolean",
		"2024-06-07|2024-06-07T08:15:00.5+02:00": "date",
		"2024-06-07 08:15:00.250 UTC":            "date yyyy-MM-dd HH:mm:ss.SSS 'UTC'||",
		"07.06.2024":                             "date dd.MM.yyyy||",
		"2024-06-07|soon":                        "text",
		"soon|2024-06-07":                        "text",
		"10115|01067":                            "", "+4930123": "", "1,5": "", "1|NaN": "", "TRUE": "", "2024-02-30": "",
		"99999999999999999999": "", "9007199254740993|0.5": "", "1e999": "",
	} {
		require.Equal(t, want, typeOf(cells, false), cells)
	}
	require.Equal(t, "double", typeOf("1|2", true), "a later cell may have a fraction")
}

func TestNumbersThatWillBeTextDrawANotice(t *testing.T) {
	j := newJob(t, byID("x-1"))
	j.previews("id,zip,kg\n1,01067,2.5\n")
	require.Contains(t, j.said(), `the numbers in "kg" as text; --infer-types`)
}

func TestFormsOfAMappingFile(t *testing.T) {
	const mapping = `{"properties":{"n":{"type":"long"}}}`
	j := newJob(t, Address{})
	for _, text := range []string{mapping, "\ufeff" + mapping, `{"mappings":` + mapping + `}`, `{"old":{"mappings":` + mapping + `}}`} {
		body, err := readMapping(j.write(j.path("mapping"), text))
		require.NoError(t, err)
		require.JSONEq(t, `{"mappings":`+mapping+`}`, body)
	}
	_, err := readMapping(j.write(j.path("mapping"), "n: long"))
	require.ErrorContains(t, err, "--mapping")
}

func TestColumnsThatStayTextAreNamed(t *testing.T) {
	j := newJob(t, byID("x-1"))
	j.InferTypes = true
	j.previews("id;zip;kg;t\na;10115;2,5;x\nb;01067;3;y\n")
	require.Equal(t, "column \"kg\" stays text, because it holds \"2,5\"\ncolumn \"zip\" stays text, because it holds \"01067\"\n", j.said())
}
