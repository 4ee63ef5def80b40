package integration

import (
	"testing"

	"github.com/stretchr/testify/require"
)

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
