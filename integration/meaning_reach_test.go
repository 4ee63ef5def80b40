package integration

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReindexThatKeepsVersionsIsAMove(t *testing.T) {
	s := importing(t)
	p := s.serve()
	write := func(id, index string, version int) []string {
		return []string{act("index", id, in(index), external(version)), `{}`}
	}
	p.bulk("/_bulk", append(write("dated", january, 5), write("rebuilt", "~-v1", 5)...)...)
	require.Equal(t, []int{409}, statuses(p.bulk("/_bulk", write("dated", february, 4)...)))
	require.Equal(t, []int{201, 404}, statuses(p.bulk("/_bulk", append(write("dated", february, 5), act("delete", "dated", in(january)))...)))
	s.requireOnly("dated", february, `{}`)
	require.EqualValues(t, 5, s.do("GET /"+february+"/_doc/dated").Get("_version").Int())
	for _, version := range []string{"4", "5"} {
		require.Equal(t, http.StatusServiceUnavailable, p.status("PUT /~-v2/_doc/rebuilt?version_type=external&version="+version, `{}`))
	}
}

func TestNoDeleteFollowsAWriteThatWasNotStored(t *testing.T) {
	s := importing(t)
	s.do("PUT /" + january)
	s.do("PUT /" + february)
	p := s.serve("--require-index")
	for id, first := range map[string]struct {
		action string
		status int
	}{
		"duplicate": {act("create", "duplicate", in(february)), http.StatusConflict},
		"stale":     {act("index", "stale", in(february), external(1)), http.StatusConflict},
		"missing":   {act("index", "missing", in("~-2025.03")), http.StatusBadRequest},
	} {
		p.do("PUT /"+january+"/_doc/"+id+"?version_type=external&version=5", `{}`)
		require.Equal(t, []int{first.status, 400}, statuses(p.bulk("/_bulk", first.action, `{}`, act("delete", id, in(january)))), id)
		s.requireOnly(id, january, `{}`)
		require.Equal(t, []int{409, 200}, statuses(p.bulk("/_bulk", act("create", id, in(february)), `{}`, act("delete", id, in("~-2025*")))), id)
	}
}

func TestADocumentWithAGeneratedIDIsWithinReachToo(t *testing.T) {
	s := importing(t)
	s.do("PUT /"+january, `{"aliases":{"~-all":{}}}`)
	s.do("PUT /"+february, `{"aliases":{"~-all":{"is_write_index":true}}}`)
	p := s.serve()
	id := p.do("POST /"+january+"/_doc", `{"a":1}`).Get("_id").Str
	p.do("POST /~-all/_update/"+id, `{"doc":{"b":2},"doc_as_upsert":true}`)
	s.requireOnly(id, january, `{"a":1,"b":2}`)
	p.do("PUT /~-all/_doc/"+id, `{"c":3}`)
	s.requireOnly(id, january, `{"c":3}`)
}

func TestARoutedAliasDoesNotReachAnotherTenantsUnclaimedDocument(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-shared", `{"aliases":{"~-ta":{"routing":"a"},"~-tb":{"routing":"b"}}}`)
	p := s.serve()
	id := p.do("POST /~-tb/_doc", `{"secret":1}`).Get("_id").Str
	p.do("PUT /~-tb/_doc/claimed", `{"secret":1}`)
	require.Equal(t, http.StatusServiceUnavailable, p.status("POST /~-ta/_update/"+id, `{"doc":{},"doc_as_upsert":true}`))
	require.Equal(t, http.StatusServiceUnavailable, p.status("PUT /~-ta/_doc/"+id+"?version=9&version_type=external", `{}`))
	s.requireOnly(id, "~-shared", `{"secret":1}`)

	for _, method := range []string{"GET", "DELETE"} {
		require.NotEqual(t, http.StatusOK, p.status(method+" /~-ta*/_doc/claimed", ""), method)
	}
	s.requireOnly("claimed", "~-shared", `{"secret":1}`)
	docs := p.do("POST /_mget", `{"docs":[{"_index":"~-ta","_id":"claimed","routing":"z"},{"_index":"~-tb","_id":"claimed"}]}`).Get("docs").Array()
	require.True(t, docs[0].Get("error").Exists())
	require.True(t, docs[1].Get("found").Bool())
}

func TestADatedAliasIsNoFormerName(t *testing.T) {
	s := importing(t)
	s.do("PUT /"+january+"-000001", `{"aliases":{"`+january+`":{}}}`)
	p := s.serve()
	p.do("PUT /"+january+"/_doc/x", `{}`)
	require.Equal(t, http.StatusServiceUnavailable, p.status("PUT /"+january+"-000002/_doc/x", `{}`))
}

func TestAScriptThatDeletesFreesTheID(t *testing.T) {
	s := importing(t)
	needScripts(t)
	p := s.serve()
	p.do("PUT /"+january+"/_doc/x", `{}`)
	require.Equal(t, "deleted", p.do("POST /"+january+"/_update/x", `{"script":"ctx.op='delete'"}`).Get("result").Str)
	p.do("PUT /"+february+"/_create/x", `{}`)
	s.requireOnly("x", february, `{}`)
}

func TestSkippingDuplicatesDoesNotHideARefusedMove(t *testing.T) {
	s := importing(t)
	p := s.serve("--on-duplicate", "skip")
	p.do("PUT /"+january+"/_doc/x", `{}`)
	s.block(january)
	require.Equal(t, []int{409, 200}, statuses(p.bulk("/"+february+"/_bulk", act("index", "x"), `{}`, act("create", "x"), `{}`)))
}
