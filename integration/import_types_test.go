package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (s *site) fieldTypes(index string) map[string]string {
	types := map[string]string{}
	for name, field := range s.do("GET /" + index + "/_mapping").Get("*.mappings.properties").ForEach {
		types[name.Str] = field.Get("type").Str
	}
	return types
}

func (s *site) matches(index, query string) int64 {
	s.do("POST /" + index + "/_refresh")
	return s.do("POST /"+index+"/_count", `{"query":`+query+`}`).Get("count").Int()
}

func (s *site) sum(index, field string) float64 {
	s.do("POST /" + index + "/_refresh")
	return s.do("POST /"+index+"/_search?size=0", `{"aggs":{"all":{"sum":{"field":"`+field+`"}}}}`).Get("aggregations.all.value").Float()
}

func TestInferredTypesAnswerRangeQueries(t *testing.T) {
	s := importing(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-2*"],"template":{"mappings":{"properties":{"shelf":{"type":"keyword"}}}}}`)
	rows := []string{"id,kg,serial,zip,sold,shelf,due,at"}
	for i, at := range []string{
		"2024-06-07", "2024-06-07T08:15", "2024-06-07T08:15:00.123456+02:00", "2024-06-07T08:15:00+0200", "2024-06-07T08:15:00+02", "2024/06/07",
		"2024-06-07 08:15", "2024-06-07 08:15:00.5 UTC", "2024-06-07 08:15:00Z", "2024-06-07 08:15:00-05", "2024-06-07 08:15:00+0530", "2024/06/07 08:15:00-05:00",
		"7 Jun 2024", "07 Jun 2024", "07-Jun-2024", `"Jun 7, 2024"`, `"Jun 7, 2024 @ 08:15:00.000"`,
	} {
		rows = append(rows, fmt.Sprintf("r%d,9,%d,10115,true,4,2024-07-01,%s", i, 1<<60+i, at))
	}
	rows = append(rows, "unweighed,NA,1,10115,true,4,2024-07-01,2024-06-29", "last,30.5,100,01067,false,5,soon,2024-06-30")

	require.Equal(t, 19, s.importInto("~-{at:yyyy}", s.file("in.csv", rows...)).exits(0).counts()["created"])
	require.Equal(t, map[string]string{
		"id": "text", "kg": "double", "serial": "long", "zip": "text", "sold": "boolean", "shelf": "keyword", "due": "text", "at": "date",
	}, s.fieldTypes("~-2024"))
	require.EqualValues(t, 1, s.matches("~-2024", `{"range":{"kg":{"gte":30}}}`))
	require.EqualValues(t, 1, s.matches("~-2024", fmt.Sprintf(`{"term":{"serial":%d}}`, 1<<60+1)))
	require.EqualValues(t, 17, s.matches("~-2024", `{"range":{"at":{"gte":"2024-06-07","lt":"2024-06-08"}}}`))
	require.Contains(t, s.source("~-2024", "last"), `"kg":"30.5"`)

	s.importInto("~-2024", s.file("later.csv", "id,at", "later,2024-06-07 08:15:00.1234567+01:00")).exits(0)
	require.EqualValues(t, 1, s.matches("~-2024", `{"term":{"at":"2024-06-07T07:15:00.123Z"}}`))

	s.importInto("~-own", s.file("own.csv", "id,at", "own,07/06/2024"), "--date-format", "dd/MM/yyyy").exits(0)
	require.EqualValues(t, 1, s.matches("~-own", `{"range":{"at":{"gte":"2024-06-07","lt":"2024-06-08"}}}`))

	s.importInto("~-piped").reading(strings.NewReader("id,kg\np,9\n")).exits(0)
	require.Equal(t, "double", s.fieldTypes("~-piped")["kg"])
}

func TestNoLaterValueIsCut(t *testing.T) {
	const pastTheSample = 10_500
	for name, format := range map[string]struct{ header, record string }{
		"JSON": {"", `{"id":"%v","box":{"kg":%v},"serial":%v}`},
		"CSV":  {"id,box.kg,serial", "%v,%v,%v"},
	} {
		t.Run(name, func(t *testing.T) {
			s := importing(t)
			record := func(id, kg, serial string) string { return fmt.Sprintf(format.record, id, kg, serial) }
			lines := []string{format.header}
			for i := range pastTheSample {
				lines = append(lines, record(numberedID(i), "2", "9007199254740993"))
			}
			late := []string{record("half", "0.5", "1"), record("rounded", "9007199254740993", "1"), record("cut", "1", "1.5")}
			run := s.importInto("~-1", s.file("in", append(lines, late...)...)).exits(3)
			require.Equal(t, map[string]int{"read": pastTheSample + 3, "created": pastTheSample + 1, "rejected": 2}, run.counts())
			require.Contains(t, run.stderr.String(), `field "serial" holds "1.5"`)
			require.InDelta(t, 2*pastTheSample+0.5, s.sum("~-1", "box.kg"), 0.01)

			nextDay := s.importInto("~-1", s.file("in", append([]string{format.header}, late...)...)).exits(3)
			require.Equal(t, map[string]int{"read": 3, "located": 1, "rejected": 2}, nextDay.counts())
		})
	}
}

func TestNumbersOfAFieldThatComesLaterAreNotCut(t *testing.T) {
	s := importing(t)
	s.importInto("~-1", s.file("in", `{"id":"a"}`)).exits(0)
	s.importInto("~-1", s.file("in", `{"id":"b","kg":[3,0.25]}`, `{"id":"c","kg":16777217.5}`)).exits(0)
	require.InDelta(t, 16777220.75, s.sum("~-1", "kg"), 0.001)
}

func TestTemplatesOutrankInferredTypes(t *testing.T) {
	s := importing(t)
	const mappings = `"mappings":{"dynamic_templates":[{"counts":{"match":"*_n","mapping":{"type":"integer"}}}],` +
		`"properties":{"shelf":{"type":"keyword"},"box.id":{"type":"keyword"}}}`
	s.do("PUT /_template/~", `{"index_patterns":["~-legacy"],`+mappings+`}`)
	t.Cleanup(func() { s.try(http.MethodDelete, "/_template/~", "") })
	s.do("PUT /_index_template/~-a", `{"index_patterns":["~-composed"],"template":{`+mappings+`}}`)
	for _, index := range []string{"~-legacy", "~-composed"} {
		s.importInto(index, s.file("in.csv", "id,kg,shelf,box.id,sold_n", index+",9.5,4,8,2")).exits(0)
		require.Equal(t, map[string]string{"id": "text", "kg": "double", "shelf": "keyword", "box": "", "sold_n": "integer"}, s.fieldTypes(index))
		require.JSONEq(t, `{"id":{"type":"keyword"}}`, s.do("GET /"+index+"/_mapping").Get("*.mappings.properties.box.properties").Raw)
		s.importInto(index, s.file("in.csv", "id,shelf", index+"-2,top")).exits(0)
	}

	s.do("PUT /_index_template/~-b", `{"index_patterns":["~-strict"],"template":{"mappings":{"dynamic":"strict","properties":{"id":{"type":"keyword"}}}}}`)
	require.Contains(t, s.importInto("~-strict", s.file("in.csv", "id,kg", "s,1")).exits(3).stderr.String(), "strict")
}

func TestANewDataStreamTakesItsTemplatesMapping(t *testing.T) {
	needStreams(t)
	s := importing(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-logs"],"data_stream":{}}`)
	s.importInto("~-logs", s.file("in", `{"id":"a","@timestamp":"2024-06-07T08:15:00Z","n":1}`)).exits(0)
	require.Contains(t, s.requireUnique(1)["a"], ".ds-")
}

func TestAGivenMappingMakesTheIndex(t *testing.T) {
	s := importing(t)
	input := s.file("in", `{"id":"a","n":1}`)
	wrong := s.file("mapping", `{"properties":{"n":{"type":"nonsense"}}}`)
	require.Contains(t, s.importInto("~-1", input, "--mapping", wrong).exits(2).stderr.String(), "nonsense")
	s.importInto("~-1", input, "--mapping", s.file("mapping", `{"properties":{"n":{"type":"float"}}}`)).exits(0)
	require.Equal(t, "float", s.fieldTypes("~-1")["n"])

	s.importInto("~-2", input, "--mapping", s.file("mapping", "{}")).exits(0)
	require.Empty(t, s.do("GET /_resolve/index/~-2*").Get("indices").Array(), "a replay makes no index")
}
