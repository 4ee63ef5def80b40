package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/registry"
)

// site is one test's corner of the engine. In paths, bodies and names, ~ stands for its prefix.
// Its registry is called ~ and covers ~-*.
type site struct {
	t      testing.TB
	url    string
	prefix string
	client *elastic.Client
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return newSiteAt(t, engineURL(t))
}

func newSiteAt(t testing.TB, url string) *site {
	s := &site{t: t, url: url, prefix: "co" + strings.ToLower(rand.Text()[:8]), client: clientFor(t, url)}
	t.Cleanup(s.clear)
	return s
}

func clientFor(t testing.TB, url string) *elastic.Client {
	client, err := devcluster.Client(url)
	require.NoError(t, err)
	return client
}

func (s *site) clear() {
	_, own := s.try(http.MethodGet, "/_resolve/index/~*?expand_wildcards=all", "")
	for _, stream := range own.Get("data_streams.#.name").Array() {
		s.try(http.MethodDelete, "/_data_stream/"+stream.Str, "")
	}
	for _, index := range own.Get("indices.#.name").Array() {
		s.try(http.MethodDelete, "/"+index.Str, "")
	}
	s.try(http.MethodDelete, "/_index_template/~*", "")
	s.try(http.MethodDelete, "/_ingest/pipeline/~*", "")
}

func (s *site) name(text string) string { return strings.ReplaceAll(text, "~", s.prefix) }

func (s *site) try(method, path, body string) (int, gjson.Result) {
	s.t.Helper()
	res, text := send(s.t, method, s.url+s.name(path), s.name(body), nil)
	return res.StatusCode, gjson.Parse(text)
}

type reply struct {
	StatusCode int
	Header     http.Header
}

func send(t testing.TB, method, url, body string, header http.Header) (reply, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/json")
	maps.Copy(req.Header, header)
	res, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return reply{res.StatusCode, res.Header}, string(text)
}

// do sends a request like "PUT /~-1" straight to the engine, and requires success.
func (s *site) do(request string, body ...string) gjson.Result {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	status, reply := s.try(method, path, strings.Join(body, "\n"))
	require.Less(s.t, status, http.StatusMultipleChoices, "%s: %s", request, reply)
	require.False(s.t, reply.Get("errors").Bool(), "%s: %.500s", request, reply)
	return reply
}

func (s *site) init(spec registry.Spec) *registry.Registry {
	s.t.Helper()
	if spec.Indices == nil {
		spec.Indices = []string{s.name("~-*")}
	}
	reg, err := registry.Init(s.t.Context(), s.client, s.prefix, spec)
	require.NoError(s.t, err)
	return reg
}

// guard sets the registry up if need be, and returns a new guard.
func (s *site) guard(config guard.Config) *guard.Guard {
	s.t.Helper()
	if status, _ := s.try(http.MethodGet, "/~", ""); status == http.StatusNotFound {
		s.init(registry.Spec{})
	}
	return s.guardVia(s.url, config)
}

func (s *site) guardVia(url string, config guard.Config) *guard.Guard {
	s.t.Helper()
	g, err := guard.New(s.openVia(url), config)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, g.Close(context.Background())) })
	return g
}

func (s *site) openVia(url string) *registry.Registry {
	s.t.Helper()
	reg, err := registry.Open(s.t.Context(), clientFor(s.t, url), s.prefix)
	require.NoError(s.t, err)
	return reg
}

func (s *site) request(id, index string) guard.Request {
	return guard.Request{ID: id, Index: s.name(index), Body: `{"@timestamp":"2024-05-06T07:08:09Z","v":1}`}
}

func (s *site) requests(count int, index string) []guard.Request {
	reqs := make([]guard.Request, count)
	for i := range reqs {
		reqs[i] = s.request(numberedID(i), index)
	}
	return reqs
}

func numberedID(i int) string { return fmt.Sprintf("id-%d", i) }

// expect makes one call and requires its outcome and index.
func (s *site) expect(g *guard.Guard, req guard.Request, outcome guard.Outcome, index string) guard.Result {
	s.t.Helper()
	result, err := g.CreateOrLocate(s.t.Context(), req)
	require.NoError(s.t, err)
	require.Equal(s.t, outcome.String()+" in "+s.name(index), result.Outcome.String()+" in "+result.Index)
	return result
}

// rolloverAlias makes ~-000001 and the alias ~-write.
func (s *site) rolloverAlias() {
	s.do("PUT /~-000001", `{"aliases":{"~-write":{"is_write_index":true}}}`)
}

func (s *site) rollOver() { s.do("POST /~-write/_rollover") }

func (s *site) block(index string) { s.do("PUT /"+index+"/_settings", `{"index.blocks.write":true}`) }

// load stores documents without the guard, and does not refresh.
func (s *site) load(index string, count int, body string) {
	const perBulk = 5000
	for from := 0; from < count; from += perBulk {
		var lines []string
		for i := from; i < min(from+perBulk, count); i++ {
			lines = append(lines, `{"create":{"_id":"`+numberedID(i)+`"}}`, body)
		}
		s.do("POST /"+index+"/_bulk?filter_path=errors", append(lines, "")...)
	}
}

// holders returns, for each ID, the indices in which the engine really has it.
func (s *site) holders() map[string][]string {
	s.t.Helper()
	holders := map[string][]string{}
	for _, hit := range s.documents(false) {
		holders[hit.ID] = append(holders[hit.ID], hit.Index)
		slices.Sort(holders[hit.ID])
	}
	return holders
}

func (s *site) documents(withSource bool) (hits []es.Hit) {
	s.t.Helper()
	s.do("POST /~-*/_refresh")
	for page, err := range es.Scan(s.t.Context(), es.New(s.client), es.Search{Indices: []string{s.name("~-*")}, Source: withSource}) {
		require.NoError(s.t, err)
		hits = append(hits, page...)
	}
	return hits
}

// requireUnique requires that there are count IDs with one document each, and returns their indices.
func (s *site) requireUnique(count int) map[string]string {
	s.t.Helper()
	where := map[string]string{}
	for id, indices := range s.holders() {
		require.Len(s.t, indices, 1, "copies of %q", id)
		where[id] = indices[0]
	}
	require.Equal(s.t, count, len(where), "number of IDs") //nolint:testifylint // Len would print every ID.
	return where
}

func (s *site) source(index, id string) string {
	s.t.Helper()
	return s.do("GET /" + index + "/_doc/" + id).Get("_source").Raw
}

func (s *site) hasClaim(id string) bool {
	s.t.Helper()
	status, _ := s.try(http.MethodGet, "/~/_doc/"+id, "")
	return status == http.StatusOK
}

func tally(results []guard.Result) map[guard.Outcome]int {
	counts := map[guard.Outcome]int{}
	for _, result := range results {
		counts[result.Outcome]++
	}
	return counts
}
