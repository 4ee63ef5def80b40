package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// step is one action, which can be sent in a bulk or by its own route.
type step struct{ verb, id, routing, body, ifSeqNo string }

func randomStep(random *rand.Rand, prefix string) step {
	key, n := random.IntN(3), random.IntN(3)
	s := step{id: fmt.Sprint(prefix, key), routing: []string{"", "r1", "r2"}[key]}
	doc := fmt.Sprintf(`{"n":%d}`, n)
	if random.IntN(8) == 0 {
		doc = `{"n":"unmappable"}`
	}
	const script = `"script":{"source":"ctx._source.n++"}`
	choice := [][2]string{
		{"create", doc}, {"create", doc}, {"index", doc}, {"delete", ""}, {"delete", ""}, {"update", `{"doc":` + doc + `}`}, {"update", `{` + script + `}`},
		{"update", `{"doc":` + doc + `,"doc_as_upsert":true}`}, {"update", `{` + script + `,"upsert":` + doc + `}`},
	}[random.IntN(9)]
	if s.verb, s.body = choice[0], choice[1]; s.verb != "create" && !strings.Contains(s.body, "upsert") && random.IntN(6) == 0 {
		s.ifSeqNo = "999999"
	}
	return s
}

func (s step) lines() []string {
	var fields []string
	if s.routing != "" {
		fields = append(fields, `"routing":"`+s.routing+`"`)
	}
	if s.ifSeqNo != "" {
		fields = append(fields, `"if_primary_term":1,"if_seq_no":`+s.ifSeqNo)
	}
	return strings.Fields(act(s.verb, s.id, fields...) + " " + s.body)
}

func (s step) query() (query string) {
	if s.routing != "" {
		query += "&routing=" + s.routing
	}
	if s.ifSeqNo != "" {
		query += "&if_primary_term=1&if_seq_no=" + s.ifSeqNo
	}
	return "?pretty=false" + query
}

// play sends steps as one bulk, or one by one, and describes each answer.
func play(s *site, index string, steps []step, inBulk bool) (answers []string) {
	describe := func(status int, reply gjson.Result) {
		answers = append(answers, fmt.Sprint(status, " ", reply.Get("result").Str, reply.Get("error.type").Str))
	}
	var lines []string
	for _, step := range steps {
		if lines = append(lines, step.lines()...); !inBulk {
			route := map[string][2]string{"create": {"PUT", "_create"}, "index": {"PUT", "_doc"}, "update": {"POST", "_update"}, "delete": {"DELETE", "_doc"}}[step.verb]
			describe(s.try(route[0], "/"+index+"/"+route[1]+"/"+step.id+step.query(), step.body))
		}
	}
	if inBulk {
		for _, item := range s.bulk("/"+index+"/_bulk", lines...) {
			describe(int(item.Get("status").Int()), item)
		}
	}
	return answers
}

func TestProxyAnswersLikeOnePlainIndex(t *testing.T) {
	s := importing(t)
	for _, index := range []string{"~plain", "~-1"} {
		s.do("PUT /"+index, `{"settings":{"number_of_shards":3},"mappings":{"properties":{"n":{"type":"long"}}}}`)
	}
	p := s.serve("--grace", "100ms")
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 7))
		steps := make([]step, 14)
		for i := range steps {
			steps[i] = randomStep(random, fmt.Sprint(seed, "-"))
		}
		inBulk := seed%3 > 0
		direct, guarded := play(s, "~plain", steps, inBulk), play(p.site, "~-1", steps, inBulk)
		for i, step := range steps {
			// The guard finds the duplicate before the engine would parse the body.
			if step.verb != "create" || !strings.HasPrefix(direct[i], "400") || !strings.HasPrefix(guarded[i], "409") {
				require.Equal(t, direct[i], guarded[i], "seed %d, step %d of %v", seed, i, steps)
			}
			step.ifSeqNo = ""
			wantStatus, want := s.try(http.MethodGet, "/~plain/_doc/"+step.id+step.query(), "")
			gotStatus, got := p.try(http.MethodGet, "/~-1/_doc/"+step.id+step.query(), "")
			require.Equal(t, fmt.Sprint(wantStatus, want.Get("_source")), fmt.Sprint(gotStatus, got.Get("_source")), "seed %d: %v", seed, steps)
		}
	}
}
