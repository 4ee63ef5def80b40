package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// step is one action, which can be sent in a bulk or by its own route.
type step struct{ verb, id, routing, body, ifSeqNo, version, versionType string }

func randomStep(t testing.TB, random *rand.Rand, prefix string) step {
	key, n := random.IntN(3), random.IntN(3)
	s := step{id: fmt.Sprint(prefix, key), routing: []string{"", "r1", "r2"}[key]}
	doc := fmt.Sprintf(`{"n":%d}`, n)
	if random.IntN(8) == 0 {
		doc = `{"n":"unmappable"}`
	}
	const script = `"script":{"source":"ctx._source.n++"}`
	scripted := fmt.Sprint(engineFacts(t).Has("lang-painless") && !strings.Contains(doc, "unmappable"))
	choice := [][2]string{
		{"create", doc}, {"create", doc}, {"index", doc}, {"delete", ""}, {"delete", ""}, {"update", `{"doc":` + doc + `}`}, {"update", `{` + script + `}`},
		{"update", `{"doc":` + doc + `,"doc_as_upsert":true}`}, {"update", `{` + script + `,"upsert":` + doc + `}`},
		{"update", `{` + script + `,"upsert":` + doc + `,"scripted_upsert":` + scripted + `}`}, {"index", doc}, {"index", doc},
	}[random.IntN(12)]
	s.verb, s.body = choice[0], choice[1]
	switch {
	case s.verb == "create", strings.Contains(s.body, "upsert"):
	case random.IntN(6) == 0:
		s.ifSeqNo = "999999"
	case s.verb != "update" && random.IntN(3) > 0:
		s.version = fmt.Sprint(100 + 100*random.IntN(5))
		s.versionType = []string{"external", "external_gte"}[random.IntN(2)]
	}
	return s
}

// requireSameAnswer allows one difference: the guard finds a conflict before the engine would parse the body.
func requireSameAnswer(t testing.TB, steps []step, i int, direct, guarded string) {
	t.Helper()
	mayConflict := steps[i].verb == "create" || steps[i].version != "" || steps[i].ifSeqNo != ""
	if !mayConflict || !strings.HasPrefix(direct, "400") || !strings.HasPrefix(guarded, "409") {
		require.Equal(t, direct, guarded, "step %d of %v", i, steps)
	}
}

func (s step) lines() []string {
	var fields []string
	if s.routing != "" {
		fields = append(fields, `"routing":"`+s.routing+`"`)
	}
	if s.ifSeqNo != "" {
		fields = append(fields, `"if_primary_term":1,"if_seq_no":`+s.ifSeqNo)
	}
	if s.version != "" {
		fields = append(fields, `"version":`+s.version, `"version_type":"`+s.versionType+`"`)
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
	if s.version != "" {
		query += "&version=" + s.version + "&version_type=" + s.versionType
	}
	return "?pretty=false" + query
}

// singleRoutes have the method and the endpoint of each verb.
var singleRoutes = map[string][2]string{"create": {"PUT", "_create"}, "index": {"PUT", "_doc"}, "update": {"POST", "_update"}, "delete": {"DELETE", "_doc"}}

// play sends steps as one bulk, or one by one, and describes each answer.
func play(s *site, index string, steps []step, inBulk bool) (answers []string) {
	describe := func(status int, reply gjson.Result) {
		answer := fmt.Sprint(status, " ", reply.Get("result").Str, reply.Get("error.type").Str)
		if steps[len(answers)].version != "" {
			answer += " " + reply.Get("_version").Raw
		}
		answers = append(answers, answer)
	}
	var lines []string
	for _, step := range steps {
		if lines = append(lines, step.lines()...); !inBulk {
			route := singleRoutes[step.verb]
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
		s.do("PUT /"+index, `{"settings":{"number_of_shards":3,"gc_deletes":"1h"},"mappings":{"properties":{"n":{"type":"long"}}}}`)
	}
	p := s.serve("--grace", "100ms")
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 7))
		steps := make([]step, 14)
		for i := range steps {
			steps[i] = randomStep(t, random, fmt.Sprint(seed, "-"))
		}
		inBulk := seed%3 > 0
		direct, guarded := play(s, "~plain", steps, inBulk), play(p.site, "~-1", steps, inBulk)
		for i, step := range steps {
			requireSameAnswer(t, steps, i, direct[i], guarded[i])
			step.ifSeqNo, step.version = "", ""
			wantStatus, want := s.try(http.MethodGet, "/~plain/_doc/"+step.id+step.query(), "")
			gotStatus, got := p.try(http.MethodGet, "/~-1/_doc/"+step.id+step.query(), "")
			require.Equal(t, fmt.Sprint(wantStatus, want.Get("_source")), fmt.Sprint(gotStatus, got.Get("_source")), "seed %d: %v", seed, steps)
		}
	}
}

// contents describes what a name holds for a seed's IDs.
func contents(s *site, name, prefix string) string {
	ids := fmt.Sprintf(`{"docs":[{"_id":"%s0"},{"_id":"%[1]s1","routing":"r1"},{"_id":"%[1]s2","routing":"r2"}]}`, prefix)
	return s.do("POST /"+name+"/_mget", ids).Get("docs.#.[found,_source]").Raw
}

func TestProxyMakesAnAliasOnePlainIndex(t *testing.T) {
	for name, mode := range map[string][]string{"series": nil, "never": {"--moves", "never"}} {
		t.Run(name, func(t *testing.T) {
			s := importing(t)
			const template = `{"settings":{"number_of_shards":2,"number_of_replicas":0,"gc_deletes":"1h"},"mappings":{"properties":{"n":{"type":"long"}}}}`
			s.do("PUT /_index_template/~", `{"index_patterns":["~-0*","~-stray*","~plain*"],"template":`+template+`}`)
			s.rolloverAlias()
			s.command(append([]string{"init"}, mode...)...).exits(0)
			s.do("PUT /~plain")
			engine := s.switchedEngine()
			p := s.serve("--url", "http://"+engine.address, "--grace", "100ms", "--retry-for", "1m")
			const seeds = 4
			for round := range uint64(3) {
				for seed := range uint64(seeds) {
					compareRound(s, p, engine, fmt.Sprint("~-stray", round), fmt.Sprint(seed, "-"), rand.New(rand.NewPCG(seed, round)))
				}
				s.rollOver()
				time.Sleep(1100 * time.Millisecond) // the lifetime of a resolved name
			}
			for id, indices := range s.holders() {
				require.Len(t, indices, 1, id)
			}
		})
	}
}

// compareRound plays random steps through the alias, beside a stray copy of one of their IDs, and then removes that.
func compareRound(s *site, p proxied, engine *switchedEngine, strayIndex, prefix string, random *rand.Rand) {
	steps := make([]step, 10)
	for i := range steps {
		steps[i] = randomStep(s.t, random, prefix)
		// The engine counts versions on from a delete only in that delete's index. So one ID's writes all have a version, and the others' have none.
		for steps[i].routing == "r1" && steps[i].version == "" {
			steps[i] = randomStep(s.t, random, prefix)
		}
		if steps[i].routing != "r1" {
			steps[i].version = ""
		}
	}
	// The engine never parses a superseded write, which is a listed difference. So one that may be superseded has a good body.
	for i, earlier := range steps {
		isSuccessor := func(later step) bool { return later.verb == "index" && later.id == earlier.id }
		if earlier.verb == "index" && slices.ContainsFunc(steps[i+1:], isSuccessor) {
			steps[i].body = strings.Replace(earlier.body, `"unmappable"`, "3", 1)
		}
	}
	stray := step{verb: "index", id: steps[0].id, routing: steps[0].routing, body: `{"n":7}`}
	play(s, "~plainstray", []step{stray}, true)
	play(s, strayIndex, []step{stray}, true)

	inBulk := random.IntN(3) > 0
	direct := play(s, "~plain", steps, inBulk)
	var guarded []string
	engine.during(time.Duration(random.IntN(2))*200*time.Millisecond, func() { guarded = play(p.site, "~-write", steps, inBulk) })
	for i := range steps {
		requireSameAnswer(s.t, steps, i, direct[i], guarded[i])
	}

	change, remove := stray, stray
	change.verb, change.body = "update", `{"doc":{"m":1}}`
	remove.verb, remove.body = "delete", ""
	onStray := []step{change, remove}
	require.Equal(s.t, play(s, "~plainstray", onStray, inBulk), play(p.site, strayIndex, onStray, inBulk), steps)
	require.Equal(s.t, contents(s, "~plain", prefix), contents(p.site, "~-write", prefix), steps)
}
