package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func external(version int) string {
	return fmt.Sprintf(`"version_type":"external","version":%d`, version)
}

func TestProxyKeepsTheNewestOfShuffledVersions(t *testing.T) {
	const ids, versions, perBulk = 200, 5, 32
	s := importing(t)
	proxies := []proxied{s.serve("--retry-for", "1m"), s.serve("--retry-for", "1m")}
	random := rand.New(rand.NewPCG(3, 4))
	endsInDelete := func(i int) bool { return i%4 == 0 }
	var changes []string
	for i := range ids {
		for version := 1; version <= versions; version++ {
			index := in(fmt.Sprint("~-2025.0", 1+random.IntN(3)))
			change := act("index", numberedID(i), index, external(version)) + fmt.Sprintf("\n"+`{"v":%d}`, version)
			if version == versions && endsInDelete(i) || version == 2 && i%3 == 0 {
				change = act("delete", numberedID(i), in("~-*"), external(version))
			}
			changes = append(changes, change)
		}
	}
	random.Shuffle(len(changes), func(a, b int) { changes[a], changes[b] = changes[b], changes[a] })
	var sending sync.WaitGroup
	for i, bulk := range slices.Collect(slices.Chunk(changes, perBulk)) {
		sending.Go(func() {
			assert.Subset(t, []int{200, 201, 404, 409}, statuses(proxies[i%2].bulk("/_bulk", bulk...)))
		})
	}
	sending.Wait()

	where := s.requireUnique(ids - ids/4)
	for i := range ids {
		require.Equal(t, endsInDelete(i), where[numberedID(i)] == "", numberedID(i))
	}
	for _, doc := range s.documents(true) {
		require.EqualValues(t, versions, gjson.Get(doc.Source, "v").Int(), doc.ID)
	}
}

func TestProxyBringsBackNoLateGhost(t *testing.T) {
	s := importing(t)
	p := s.serve()
	for index, to := range map[string]*site{"~plain": s, "~-1": p.site} {
		s.do("PUT /"+index, `{"settings":{"index.gc_deletes":"1ms"}}`)
		require.Equal(t, []int{201, 200}, statuses(to.bulk("/"+index+"/_bulk", act("index", "a", external(1)), `{}`, act("delete", "a", external(5)))))
	}
	time.Sleep(500 * time.Millisecond) // the engine's clock is coarse
	const ghost = "/_doc/a?version_type=external&version=4"
	require.Equal(t, http.StatusCreated, s.status("PUT /~plain"+ghost, `{}`), "the engine has forgotten")
	for _, index := range []string{"~-1", "~-2"} {
		res, refusal := p.ask("PUT /"+index+ghost, `{}`, nil)
		require.Equal(t, http.StatusConflict, res.StatusCode)
		require.Equal(t, "version_conflict_engine_exception", refusal.Get("error.type").Str)
	}
	s.requireUnique(0)
}

// This is a Kafka connector in upsert mode, whose deletes carry the record's offset.
func TestProxyTakesAVersionedDeleteOfAnUpsertedRow(t *testing.T) {
	s := importing(t)
	s.rolloverAlias()
	p := s.serve("--grace", "200ms")
	upsert := []string{act("update", "a"), `{"doc":{"n":1},"upsert":{"n":1}}`}
	require.Equal(t, []int{201}, statuses(p.bulk("/~-write/_bulk", upsert...)))
	s.rollOver()
	require.Equal(t, []int{404}, statuses(p.bulk("/~-other/_bulk", act("delete", "a", external(6)))), "it is another tenant's")
	s.requireUnique(1)
	require.Equal(t, []int{200}, statuses(p.bulk("/~-write/_bulk", act("delete", "a", external(7)))))
	s.requireUnique(0)
	require.Equal(t, []int{201, 200}, statuses(p.bulk("/~-write/_bulk", append(upsert, act("delete", "a", external(20)))...)))
	s.requireUnique(0)
}

func TestProxyAnswersVersionsAsTheEngineDoes(t *testing.T) {
	s := importing(t)
	p := s.serve()
	const gt, gte = "?version_type=external&version=", "?version_type=external_gte&version="
	requireSameAnswers(s, p, "~-1", nil,
		[2]string{"PUT /INDEX/_doc/a" + gt + "0", `{}`}, [2]string{"PUT /INDEX/_doc/a" + gte + "0&refresh", `{}`},
		[2]string{"DELETE /INDEX/_doc/a" + gt + "9223372036854775807&refresh"}, [2]string{"DELETE /INDEX/_doc/b" + gt + "1&refresh"},
		[2]string{"PUT /INDEX/_doc/c?version_type=external_gt&version=5", `{}`},
	)
	for _, request := range []string{"PUT /%s/_doc/c" + gt + "5", "PUT /%s/_doc/c" + gte + "4", "PUT /%s/_create/c" + gt + "6"} {
		_, want := s.ask(fmt.Sprintf(request, "~plain-1"), `{}`, nil)
		_, got := p.ask(fmt.Sprintf(request, "~-1"), `{}`, nil)
		require.Equal(t, want.Get("[status,error.type,error.reason]").Raw, got.Get("[status,error.type,error.reason]").Raw)
	}

	for _, lines := range [][]string{
		{act("index", "d", external(-1)), `{}`}, {act("delete", "d", `"version_type":"external"`)},
		{act("index", "d", `"version_type":"force"`, `"version":1`), `{}`}, {act("update", "d", external(1)), `{"doc":{},"doc_as_upsert":true}`},
		{act("index", "d", external(1), `"if_seq_no":1,"if_primary_term":1`), `{}`},
	} {
		require.Equal(t, http.StatusBadRequest, p.status("POST /~-1/_bulk", ndjson(lines...)), lines)
	}
	require.EqualValues(t, 3, p.bulk("/~-1/_bulk", act("index", "d", `"version_type":"external"`, `"version":"3"`), `{}`)[0].Get("_version").Int())
}

func TestProxyMergesScriptedUpsertsAcrossARollover(t *testing.T) {
	const count = 20
	s := importing(t)
	needScripts(t)
	needIngest(t)
	s.rolloverAlias()
	p := s.serve("--retry-for", "1m")
	events := func(field string) (lines []string) {
		const script = "ctx._source.putAll(params.event); ctx._source.seen = ctx.op == 'create' ? 1 : ctx._source.seen + 1"
		for i := range count {
			lines = append(lines, act("update", numberedID(i), `"retry_on_conflict":5`),
				fmt.Sprintf(`{"scripted_upsert":true,"upsert":{},"script":{"source":%q,"params":{"event":{%q:%d}}}}`, script, field, i))
		}
		return lines
	}
	var racing sync.WaitGroup
	for _, field := range []string{"start", "middle"} {
		racing.Go(func() { assert.Subset(t, []int{200, 201}, statuses(p.bulk("/~-write/_bulk", events(field)...))) })
	}
	racing.Wait()
	s.rollOver()
	require.Equal(t, slices.Repeat([]int{200}, count), statuses(p.bulk("/~-000002/_bulk", events("end")...)))
	s.requireUnique(count)
	for i := range count {
		require.JSONEq(t, fmt.Sprintf(`{"start":%d,"middle":%[1]d,"end":%[1]d,"seen":3}`, i), s.source("~-000002", numberedID(i)))
	}
}

func TestProxyRunsAnUpsertsScriptAsTheEngineDoes(t *testing.T) {
	s := importing(t)
	needScripts(t)
	needIngest(t)
	s.do("PUT /_scripts/~", `{"script":{"lang":"painless","source":"ctx._source.n += params.by"}}`)
	t.Cleanup(func() { s.try(http.MethodDelete, "/_scripts/~", "") })
	var requests [][2]string
	for i, script := range []string{
		`{"id":"~","params":{"by":2}}`, `"ctx._source = ['dated': ctx._now > 0]"`, `"ctx._source.a.b = 1"`, `"not painless("`,
	} {
		body := `{"scripted_upsert":true,"upsert":{"n":1},"script":` + script + `}`
		requests = append(requests, [2]string{fmt.Sprint("POST /INDEX/_update/", i), body}, [2]string{fmt.Sprint("POST /INDEX/_update/", i), body})
	}
	p := s.serve()
	requireSameAnswers(s, p, "~-1", nil, requests...)
	require.Equal(t, http.StatusBadRequest, p.status("POST /~-1/_update/typo", `{"scripted_upsert":true,"upsert":{},"script":{"sorce":"x"}}`))
	require.JSONEq(t, `{"n":5}`, s.source("~-1", "0"))
	require.JSONEq(t, `{"dated":true}`, s.source("~-1", "1"))

	const declining = `{"scripted_upsert":true,"script":"if (ctx._source.skip) ctx.op = 'none'","upsert":%s}`
	items := p.bulk("/~-1/_bulk", act("update", "skipped"), fmt.Sprintf(declining, `{"skip":true}`),
		act("update", "twice"), fmt.Sprintf(declining, `{"skip":true,"skip":false}`), act("update", "kept"), fmt.Sprintf(declining, `{"skip":false}`))
	require.Equal(t, []int{200, 400, 201}, statuses(items))
	require.Equal(t, "noop", items[0].Get("result").Str)
	s.requireUnique(3)
}
