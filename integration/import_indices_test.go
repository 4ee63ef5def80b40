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

func TestInferredTypesAnswerRangeQueries(t *testing.T) {
	s := importing(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-2*"],"template":{"mappings":{"properties":{"shelf":{"type":"keyword"}}}}}`)
	rows := []string{"id,kg,count,zip,sold,shelf,due,at"}
	for i, at := range []string{
		"2024-06-07", "2024-06-07T08:15", "2024-06-07T08:15:00.123456+02:00", "2024-06-07T08:15:00+0200", "2024-06-07T08:15:00+02", "2024/06/07",
		"2024-06-07 08:15", "2024-06-07 08:15:00.5 UTC", "2024-06-07 08:15:00Z", "2024-06-07 08:15:00-05", "2024-06-07 08:15:00+0530", "2024/06/07 08:15:00-05:00",
	} {
		rows = append(rows, fmt.Sprintf("r%d,9,%d,10115,true,4,2024-07-01,%s", i, i, at))
	}
	// Only a reading of the whole file finds the last row.
	rows = append(rows, strings.Repeat("\n", 200_000)+"last,30.5,100,01067,false,5,soon,2024-06-30")
	input := s.file("in.csv", rows...)

	require.Contains(t, s.importInto("~-text", s.file("few.csv", "id,kg", "other,9")).exits(0).stderr.String(), "--infer-types")
	require.Equal(t, 13, s.importInto("~-{at:yyyy}", input, "--infer-types").exits(0).counts()["created"])
	require.Equal(t, map[string]string{
		"id": "text", "kg": "double", "count": "long", "zip": "text", "sold": "boolean", "shelf": "keyword", "due": "text", "at": "date",
	}, s.fieldTypes("~-2024"))
	require.EqualValues(t, 1, s.matches("~-2024", `{"range":{"kg":{"gte":30}}}`))
	require.EqualValues(t, 12, s.matches("~-2024", `{"range":{"at":{"gte":"2024-06-07","lt":"2024-06-08"}}}`))
	require.Contains(t, s.source("~-2024", "last"), `"kg":"30.5"`)

	require.Contains(t, s.importInto("~-text", input, "--infer-types").exits(0).stderr.String(), "its mapping stays")
	s.importInto("~-piped", "--infer-types").reading(strings.NewReader("id,kg\np,9\n")).exits(0)
	require.Equal(t, "double", s.fieldTypes("~-piped")["kg"])
}

func TestInferredTypesLeaveTheFieldsOfLegacyTemplates(t *testing.T) {
	s := importing(t)
	for name, body := range map[string]string{
		"~-a": `{"index_patterns":["~-*"],"mappings":{"properties":{"shelf":{"type":"keyword"},"box.id":{"type":"keyword"}}}}`,
		"~-b": `{"index_patterns":["~-1"],"order":1,"mappings":{"properties":{"box":{"properties":{"row":{"type":"keyword"}}}}}}`,
		"~-c": `{"index_patterns":["~-2"],"mappings":{"properties":{"kg":{"type":"keyword"}}}}`,
	} {
		s.do("PUT /_template/"+name, body)
		t.Cleanup(func() { s.try(http.MethodDelete, "/_template/"+name, "") })
	}
	s.importInto("~-1", s.file("in.csv", "id,kg,shelf,box.row,box.id", "a,9.5,4,7,8"), "--infer-types").exits(0)
	require.Equal(t, map[string]string{"id": "text", "kg": "double", "shelf": "keyword", "box": ""}, s.fieldTypes("~-1"))
	require.JSONEq(t, `{"id":{"type":"keyword"},"row":{"type":"keyword"}}`, s.do("GET /~-1/_mapping").Get("*.mappings.properties.box.properties").Raw)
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

func TestExportsWithMetadataAreStored(t *testing.T) {
	s := importing(t)
	table := s.file("in.csv", "_id,_index,_score,_ignored,at", `a,old,-,-,"Jun 7, 2024 @ 08:15:00.000"`)
	mongo := s.file("in.json", `{"_id":{"$oid":"b"},"at":"Jun 8, 2024"}`)
	s.command("import", table, mongo, "--id-field", "_id", "--index", "~-{at:yyyy.MM}").exits(0)
	dates := s.file("dates.json", `{"_id":"c","at":{"$date":"1969-06-07T08:15:00Z"}}`, `{"_id":"d","at":{"$date":{"$numberLong":"-1000"}}}`)
	s.command("import", dates, "--id-field", "_id", "--index", "~-{at:yyyy}").exits(0)
	june, early := s.name("~-2024.06"), s.name("~-1969")
	require.Equal(t, map[string]string{"a": june, "b": june, "c": early, "d": early}, s.requireUnique(4))
}

func TestAnUnavailableIndexCanBeSetAside(t *testing.T) {
	for cause, c := range map[string]struct {
		sicken func(*site)
		cure   string
		count  int // 9,000 is more than the guard has in flight
	}{
		"block":  {func(s *site) { s.block("~-sick") }, `{"index.blocks.write":null}`, 9000},
		"closed": {func(s *site) { s.do("POST /~-sick/_close") }, "", 100},
		"red": {func(s *site) {
			s.do("DELETE /~-sick")
			s.do("PUT /~-sick?wait_for_active_shards=0", `{"settings":{"index.routing.allocation.require._name":"nobody"}}`)
		}, `{"index.routing.allocation.require._name":null}`, 100},
	} {
		t.Run(cause, func(t *testing.T) {
			if cause == "red" {
				needLong(t) // a write to it waits for the request's timeout
			}
			s, count := importing(t), c.count
			s.do("PUT /~-sick")
			c.sicken(s)
			rows := []string{"id,to"}
			for i := range count {
				rows = append(rows, numberedID(i)+",well")
				if i%(count/10) == 0 {
					rows[i+1] = numberedID(i) + ",sick"
				}
			}
			args := []string{s.file("in", rows...), "--retry-for", "20s", "--grace", "100ms"}
			if cause != "red" {
				stopped := s.importInto("~-{to}", s.file("one", "id,to", "other,sick")).exits(2)
				require.Contains(t, stopped.stderr.String(), "--skip-unavailable")
			}
			run := s.importInto("~-{to}", append(args, "--skip-unavailable")...).exits(1)
			require.Equal(t, map[string]int{"read": count, "created": count - 10, "unfinished": 10}, run.counts())
			require.EqualValues(t, 10, run.json().Get("details.set_aside").Int())
			require.Contains(t, run.stderr.String(), cause)

			if c.cure == "" {
				s.do("POST /~-sick/_open")
			} else {
				s.do("PUT /~-sick/_settings", c.cure)
			}
			require.Equal(t, 10, s.importInto("~-{to}", args...).exits(0).counts()["created"])
			s.requireUnique(count)
		})
	}
}
