package address

import (
	"strings"
	"testing"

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
		"415b43c68e73279bec8c15be3ace57c760cde693": {HashFields: []string{"b.c", "missing", "a"}},
		// {"a":"x:y%","b":{"c":15e-1},"d.e":"dotted","n":9007199254740993}
		"8d26587ed3bc2b8875eb1e8b87f7b5c8900b049a": {HashRecord: true},
	} {
		id, err := rule.ID(document)
		require.NoError(t, err)
		require.Equal(t, want, id)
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
		{"d-{t", "", `1`, "error: needs a field name"},
	} {
		template, err := ParseTemplate(c.template, c.format)
		var name string
		if err == nil {
			name, err = template.Name(fieldsOf(`{"t":` + c.value + `}`))
		}
		if cause, isError := strings.CutPrefix(c.want, "error: "); isError {
			require.ErrorContains(t, err, cause, "%+v", c)
		} else {
			require.NoError(t, err)
			require.Equal(t, c.want, name)
		}
	}
}
