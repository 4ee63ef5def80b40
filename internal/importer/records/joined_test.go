package records

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJoinedTablesGiveOnlyTheirRows(t *testing.T) {
	const a, b = `{"id":"a","n":"1"}`, `{"id":"b","n":"2"}`
	byID := Options{Named: []string{"id"}}
	for name, c := range map[string]struct {
		text    string
		options Options
		want    string
	}{
		"marks before quoted headers": {"\ufeff\"id\",\"n\"\r\na,1\r\n\ufeff\"id\",\"n\"\r\nb,2\r\n", byID, a + b},
		"marks and no header":         {"\ufeffa,1\n\ufeffb,2\n", Options{Columns: []string{"id", "n"}}, a + b},
		"a mark and nothing else":     {"id,n\na,1\n\ufeff", byID, a},
		"sep lines":                   {"sep=;\r\nid;n\r\na;1\r\nsep=;\r\nid;n\r\nb;2\r\n", byID, a + b},
		"a column is added":           {"id,n\na,1\nid,n,m\nc,3,x\nd,4,y\n", byID, a + "!3!4!5"},
		"the same, with none named":   {"id,n\na,1\nid,n,m\nc,3,x\nd,4,y\n", Options{}, a + "!3!4!5"},
		"a title that names columns":  {"id,n\nid,n,m\na,1,\nb,2,\nc,3,x\n", byID, a + b + `{"id":"c","n":"3","m":"x"}`},
		"names that are values":       {"id,n\nn,id\n", Options{HeaderLine: 1}, `{"id":"n","n":"id"}`},
	} {
		t.Run(name, func(t *testing.T) {
			got := readText(c.text, c.options)
			require.NoError(t, got.err)
			require.Equal(t, c.want, strings.Join(got.records, ""))
		})
	}

	reordered := readText("id,n\na,1\nn,id\n2,b\n", byID)
	require.ErrorContains(t, reordered.err, "line 3: this looks like a header with the columns in another order")
	require.Equal(t, []string{a}, reordered.records)
}
