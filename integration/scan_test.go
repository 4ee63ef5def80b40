package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScanCountsIDsAndStoresNothing(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":8,"refresh_interval":-1}}`)
	s.load("~-1", 30, `{}`)
	s.load("~-2", 10, `{}`)
	s.load("~-3", 2, `{}`)
	s.do("PUT /~-1/_doc/routed?routing=r0", `{}`)
	s.do("PUT /~-1/_doc/routed?routing=r1", `{}`)
	gateway := s.gateway(func(x *exchange) {
		assert.NotEqual(t, http.MethodPut, x.request.Method)
		x.pass()
	})

	findings := s.file("findings", "left from an earlier run")
	run := s.command("scan", "--indices", "~-*", "--json", "--findings", findings, "--url", gateway).exits(3)
	require.Equal(t, map[string]int{"indices": 3, "documents": 44, "duplicates": 11, "surplus": 13}, run.counts())
	require.Equal(t, s.name(`[["~-1","~-2"],["~-1","~-3"],["~-2","~-3"],["~-1","~-1"]]`), run.json().Get("pairs.#.indices").Raw)
	require.Equal(t, `[10,2,2,1]`, run.json().Get("pairs.#.duplicates").Raw)
	lines := jsonLines(s.read(findings))
	require.Len(t, lines, 11)
	require.JSONEq(t, s.name(`{"id":"routed","count":2,"copies":[
		{"id":"routed","index":"~-1","routing":"r0"},{"id":"routed","index":"~-1","routing":"r1"}]}`), lines[10].Raw)
	require.Len(t, s.do("GET /_resolve/index/~*?expand_wildcards=all").Get("indices").Array(), 3)
	require.Len(t, s.documents(false), 44)

	text := s.command("scan", "--indices", "~-*").exits(3).stdout.String()
	require.Contains(t, text, s.name(`10  ~-1 and ~-2, such as "id-0", "id-1", "id-2"`))
	require.True(t, strings.HasSuffix(text, s.name("createonce init --indices '~-*'\n")), text)
	require.Contains(t, s.command("scan", "--indices", "~-2,~typo").exits(0).stderr.String(), "matches no index")
	require.Contains(t, s.command("scan", "--indices", "~typo*").exits(2).stderr.String(), "no index matches")
	s.do("POST /~-1/_close")
	require.Contains(t, s.command("scan", "--indices", "~-*").exits(2).stderr.String(), "closed")
	require.Equal(t, 2, s.command("scan", "--indices", "~-*", "--skip-closed", "--json").exits(3).counts()["duplicates"])
}

func TestScanCountsKeys(t *testing.T) {
	s := newSite(t)
	long := strings.Repeat("x", 600)
	for i, body := range []string{
		`{"order":{"id":"a"},"line":1}`, `{"order.id":"a","line":1}`, `{"order":{"id":"a"},"line":2}`,
		`{"order":{"id":"b:c"},"line":"d"}`, `{"order":{"id":"b"},"line":"c:d"}`,
		`{"order":{"id":"big"},"line":9007199254740992}`, `{"order":{"id":"big"},"line":9007199254740993}`,
		`{"order":{"id":"` + long + `1"},"line":1}`, `{"order":{"id":"` + long + `2"},"line":1}`, `{"order":{"id":"` + long + `2"},"line":1}`,
		`{"line":1,"tags":["t","u"]}`, `{"line":1,"tags":["t"]}`,
	} {
		s.try(http.MethodPut, fmt.Sprint("/~-", i%2), `{"mappings":{"enabled":false}}`)
		s.do(fmt.Sprintf("POST /~-%d/_doc", i%2), body)
	}
	s.command("scan", "--indices", "~-*").exits(0)
	findings := s.path("findings")
	run := s.command("scan", "--indices", "~-*", "--key", "order.id,line", "--json", "--findings", findings).exits(3)
	require.Equal(t, map[string]int{"indices": 2, "documents": 12, "duplicates": 2, "surplus": 2, "unkeyed": 2}, run.counts())
	require.Contains(t, run.stderr.String(), "2 documents have no key")
	require.Equal(t, "a:1", jsonLines(s.read(findings))[0].Get("key").Str)
	require.Equal(t, 1, s.command("scan", "--indices", "~-*", "--key", "tags.0", "--json").exits(3).counts()["duplicates"])
	require.Contains(t, s.command("scan", "--indices", "~-*", "--key", "ordre.id").exits(2).stderr.String(), `no field "ordre.id"`)

	s.load("~-same", 300, `{"k":1}`)
	run = s.command("scan", "--indices", "~-same", "--key", "k", "--findings", findings).exits(3)
	require.Contains(t, run.stdout.String(), "read 300 documents in 1 index: 1 key has several documents, which makes 299 too many")
	require.JSONEq(t, `[300,100]`, jsonLines(s.read(findings))[0].Get("[count,copies.#]").Raw)
}
