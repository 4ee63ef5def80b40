package integration

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/registry"
)

// before is a transport that calls a function first. An error from that stands for the network's.
type before struct {
	next http.RoundTripper
	call func(*http.Request) error
}

func (b before) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := b.call(req); err != nil {
		return nil, err
	}
	return b.next.RoundTrip(req)
}

func (s *site) clientWith(call func(*http.Request) error) *elastic.Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 128, DisableCompression: true}
	s.t.Cleanup(transport.CloseIdleConnections)
	client, err := elastic.NewSimpleClient(elastic.SetURL(s.url), elastic.SetHttpClient(&http.Client{Transport: before{transport, call}}))
	require.NoError(s.t, err)
	return client
}

func (s *site) distantClient(away time.Duration) *elastic.Client {
	return s.clientWith(func(*http.Request) error {
		time.Sleep(away)
		return nil
	})
}

func (s *site) guardOn(client *elastic.Client, config guard.Config) *guard.Guard {
	reg, err := registry.Open(s.t.Context(), client, s.prefix)
	require.NoError(s.t, err)
	g, err := guard.New(reg, config)
	require.NoError(s.t, err)
	return g
}

func (s *site) storeAll(g *guard.Guard, reqs []guard.Request) []guard.Result {
	results, err := g.CreateOrLocateAll(s.t.Context(), reqs)
	assert.NoError(s.t, err)
	return results
}

// bulkIDs returns the IDs in a bulk of creates.
func (x *exchange) bulkIDs() (ids []string) {
	for line := range strings.Lines(x.body) {
		if id := gjson.Get(line, "*._id"); id.Exists() {
			ids = append(ids, id.Str)
		}
	}
	return ids
}

func TestScenarioQueuedStreamWrite(t *testing.T) {
	s := newSite(t)
	s.makeStream("~-logs")
	s.do("PUT /~-logs/_settings", `{"index.refresh_interval":-1}`)
	s.init(registry.Spec{})
	var bulks atomic.Int64
	config := guard.Config{Grace: 2 * time.Second, Concurrency: 2, RequestTimeout: time.Minute}
	g := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() {
			bulks.Add(1)
		}
		x.pass()
	}), config)
	reqs := s.requests(300, "~-logs")
	for i := range reqs {
		reqs[i].Refresh = guard.RefreshWaitFor
	}
	var calls sync.WaitGroup
	for n := range int64(3) {
		calls.Go(func() { s.storeAll(g, reqs[n*100:(n+1)*100]) })
		s.eventually(func() bool { return g.Stats().InFlight == (n+1)*100 && bulks.Load() == min(n+1, 2) })
	}

	s.storeAll(s.guard(config), s.requests(300, "~-logs")[200:])
	s.do("POST /~-logs/_rollover")
	s.eventually(func() bool {
		s.do("POST /~-logs/_refresh")
		return g.Stats().InFlight == 0
	})
	calls.Wait()
	s.requireUnique(300)
}

func TestScenarioNodeRestart(t *testing.T) {
	s := newSite(t)
	s.makeStream("~-logs")
	s.init(registry.Spec{})
	var down, back atomic.Bool
	config := guard.Config{Grace: 2 * time.Second}
	a := s.guardOn(s.clientWith(func(req *http.Request) error {
		down.CompareAndSwap(false, req.URL.Path == "/_bulk")
		if down.Load() && !back.Load() {
			return &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		}
		return nil
	}), config)
	var first sync.WaitGroup
	first.Go(func() { s.storeAll(a, s.requests(100, "~-logs")) })
	s.eventually(down.Load)

	require.Equal(t, map[guard.Outcome]int{guard.Created: 100}, tally(s.storeAll(s.guard(config), s.requests(100, "~-logs"))))
	s.do("POST /~-logs/_rollover")
	back.Store(true)
	first.Wait()
	s.requireUnique(100)
}

func TestScenarioSlowLink(t *testing.T) {
	const count, grace = 600, 2 * time.Second
	s := newSite(t)
	s.makeStream("~-logs")
	s.init(registry.Spec{})
	var bulks atomic.Int64
	config := guard.Config{Grace: grace, BatchSize: 50, Concurrency: 2}
	slow := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() {
			if bulks.Add(1) == 2 {
				s.do("POST /~-logs/_rollover")
			}
			time.Sleep(grace * 4 / 5)
		}
		x.pass()
	}), config)
	reqs := s.requests(count, "~-logs")
	for i := range reqs {
		reqs[i].Body = `{"@timestamp":1,"text":"` + strings.Repeat("word ", 2000) + `"}`
	}
	var importers sync.WaitGroup
	importers.Go(func() { s.storeAll(slow, reqs) })
	s.eventually(func() bool { return bulks.Load() > 0 })
	s.storeAll(s.guard(config), reqs)
	importers.Wait()
	s.requireUnique(count)
}

func TestWriteThatIsLateForAStreamIsTakenBack(t *testing.T) {
	s := newSite(t)
	s.makeStream("~-logs")
	s.init(registry.Spec{})
	config := guard.Config{Grace: 2 * time.Second}
	other := s.guard(config)
	var finished guard.Result
	late := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, `"create"`) {
			finished = s.storeAll(other, s.requests(1, "~-logs"))[0]
			s.do("POST /~-logs/_rollover")
		}
		x.pass()
	}), config)
	result := s.storeAll(late, s.requests(1, "~-logs"))[0]
	require.Equal(t, guard.Located, result.Outcome)
	require.Equal(t, finished.Index, result.Index)
	require.Equal(t, finished.Index, s.requireUnique(1)[result.ID])
}

func TestScenarioSplitBulk(t *testing.T) {
	const count, horizon = 32, 4 * time.Second
	s := newSite(t)
	s.do("PUT /~-1")
	s.init(registry.Spec{Horizon: horizon})
	var claimed sync.Map
	g := s.guardVia(s.gateway(func(x *exchange) {
		ids := x.bulkIDs()
		if x.writesDocuments() && len(ids) > 4 {
			time.Sleep(horizon * 2 / 5)
			x.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		for _, id := range ids {
			if at, _ := claimed.Load(id); x.writesDocuments() {
				assert.Less(t, time.Since(at.(time.Time)), horizon*3/4, "half of Horizon, and the way to the gateway")
			} else {
				claimed.Store(id, time.Now())
			}
		}
		x.pass()
	}), guard.Config{})
	require.Equal(t, map[guard.Outcome]int{guard.Created: count}, tally(s.storeAll(g, s.requests(count, "~-1"))))
	s.requireUnique(count)
}

// makeRed makes an index whose shard no node may hold.
func (s *site) makeRed(index, aliases string) {
	s.do("PUT /"+index+"?wait_for_active_shards=0", `{"settings":{"index.routing.allocation.require._name":"none"},"aliases":{`+aliases+`}}`)
}

func TestScenarioRedNeighbour(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-healthy")
	s.init(registry.Spec{})
	s.makeRed("~-red", "")
	var underWay atomic.Int64
	healthyIsDone := make(chan struct{})
	g := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, s.name("~-red")) {
			assert.NotContains(t, x.body, s.name("~-healthy"))
			assert.NotEmpty(t, x.request.URL.Query().Get("timeout"))
			underWay.Add(1)
			<-healthyIsDone
		}
		x.pass()
	}), guard.Config{Concurrency: 2, RetryFor: time.Second, RequestTimeout: 2 * time.Minute})
	var sick sync.WaitGroup
	for n := range int64(2) {
		sick.Go(func() {
			_, err := g.CreateOrLocate(t.Context(), s.request(fmt.Sprint("red", n), "~-red"))
			if assert.ErrorIs(t, err, guard.ErrTemporary) {
				assert.ErrorContains(t, err, "unavailable_shards")
			}
		})
		s.eventually(func() bool { return underWay.Load() > n })
	}
	for _, req := range s.requests(20, "~-healthy") {
		s.expect(g, req, guard.Created, "~-healthy")
	}
	require.EqualValues(t, 2, g.Stats().InFlight)
	close(healthyIsDone)
	sick.Wait()
}

// flood sets the block that a full disk would.
func (s *site) flood(index string) {
	s.do("PUT /"+index+"/_settings", `{"index.blocks.read_only_allow_delete":true}`)
}

func TestScenarioOneBlockedID(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1")
	g := s.guard(guard.Config{RetryFor: 2 * time.Second})
	s.flood("~-1")
	results, _ := g.CreateOrLocateAll(t.Context(), slices.Repeat(s.requests(1, "~-1"), 1000))
	for _, result := range results {
		require.ErrorIs(t, result.Err, guard.ErrTemporary)
		require.ErrorContains(t, result.Err, "cluster_block_exception")
	}
	require.Less(t, g.Stats().Retries, int64(50), "those of about one call")
}

func TestScenarioHotID(t *testing.T) {
	away, retryFor := 5*time.Millisecond, 2*time.Second
	if devcluster.IsLongRun() {
		away, retryFor = 50*time.Millisecond, 0
	}
	s := newSite(t)
	s.init(registry.Spec{})
	s.do("PUT /~-1")
	g := s.guardOn(s.distantClient(away), guard.Config{RetryFor: retryFor})
	var callers sync.WaitGroup
	var sent atomic.Int64
	for i := range 200 {
		callers.Go(func() {
			result, err := g.CreateOrLocate(t.Context(), guard.Request{ID: "hot", Index: s.name("~-1"), Body: map[string]int{"v": i}, Replace: true})
			if assert.NoError(t, err) && !result.Superseded {
				sent.Add(1)
			}
		})
	}
	callers.Wait()
	require.Equal(t, sent.Load(), s.do("GET /~-1/_doc/hot").Get("_version").Int(), "each write that was not superseded was applied once")
}

func TestScenarioRealCause(t *testing.T) {
	for _, blocked := range []string{"~", "~-1"} {
		t.Run(blocked, func(t *testing.T) {
			s := newSite(t)
			s.do("PUT /~-1")
			s.init(registry.Spec{Horizon: 2 * time.Second}) // so that a write's authority runs out too
			s.flood(blocked)
			_, err := s.guard(guard.Config{RetryFor: 3 * time.Second}).CreateOrLocate(t.Context(), s.request("a", "~-1"))
			require.ErrorIs(t, err, guard.ErrTemporary)
			require.ErrorContains(t, err, "index ["+s.name(blocked)+"] blocked by")
			var details *guard.Error
			require.ErrorAs(t, err, &details)
			require.Equal(t, http.StatusTooManyRequests, details.Status)
		})
	}
}

func TestScenarioFinishedInDoubt(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1")
	s.init(registry.Spec{})
	s.crashCreator(s.request("a", "~-1"))
	g := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() {
			x.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		x.pass()
	}), guard.Config{Grace: time.Millisecond, RetryFor: 2 * time.Second})
	result, err := g.CreateOrLocate(t.Context(), s.request("a", "~-1"))
	require.ErrorIs(t, err, guard.ErrTemporary)
	require.True(t, result.Unanswered)
}

func TestScenarioInputOrder(t *testing.T) {
	const count = 50
	value := func(i int) string {
		if i == count-1 {
			return `"text"`
		}
		return "3"
	}
	lines := func(index string, format string) (lines []string) {
		for i := range count {
			lines = append(lines, fmt.Sprintf(format, index+numberedID(i), value(i)))
		}
		return lines
	}
	ways := map[string]func(s *site) func(index string){
		"one call": func(s *site) func(string) {
			g := s.guard(guard.Config{})
			return func(index string) {
				reqs := s.requests(count, index)
				for i := range reqs {
					reqs[i].ID, reqs[i].Body = index+reqs[i].ID, `{"v":`+value(i)+`}`
				}
				_, err := g.CreateOrLocateAll(s.t.Context(), reqs)
				require.ErrorContains(s.t, err, "1 of 50 requests failed")
			}
		},
		"bulk": func(s *site) func(string) {
			proxy := s.serve()
			return func(index string) {
				proxy.bulk("/"+index+"/_bulk", lines(index, "{\"create\":{\"_id\":%q}}\n{\"v\":%s}")...)
			}
		},
		"file": func(s *site) func(string) {
			noMapping := s.file("mapping", `{}`)
			return func(index string) {
				s.importInto(index, s.file("in", lines(index, `{"id":%q,"v":%s}`)...), "--mapping", noMapping).exits(3)
			}
		},
	}
	for name, prepare := range ways {
		t.Run(name, func(t *testing.T) {
			s := importing(t)
			offer := prepare(s)
			for round := range 6 {
				index := fmt.Sprint("~-", round)
				offer(index)
				require.Equal(t, "long", s.do("GET /"+index+"/_mapping").Get("*.mappings.properties.v.type").Str)
			}
		})
	}
}

func TestScenarioSparseCaller(t *testing.T) {
	s := newSite(t)
	s.rolloverAlias()
	s.init(registry.Spec{})
	var (
		mu       sync.Mutex
		finished int // the longest series of requests that has been answered
	)
	g := s.guardVia(s.gateway(func(x *exchange) {
		mu.Lock()
		place := finished + 1
		mu.Unlock()
		time.Sleep(200 * time.Millisecond) // so that requests that leave together overlap
		mu.Lock()
		finished = max(finished, place)
		mu.Unlock()
		x.pass()
	}), guard.Config{})
	var series []int
	for _, req := range s.requests(3, "~-write") {
		mu.Lock()
		finished = 0
		mu.Unlock()
		s.expect(g, req, guard.Created, "~-000001")
		mu.Lock()
		series = append(series, finished)
		mu.Unlock()
		time.Sleep(1100 * time.Millisecond) // the lifetime of a resolved name
	}
	require.Equal(t, 3, slices.Min(series[1:]), "round trips of each call: %v", series)
}

func TestReplayCostsOneReadForEachBatch(t *testing.T) {
	const count = 1000
	s := newSite(t)
	s.rolloverAlias()
	reqs := s.requests(count, "~-write")
	for i := range reqs {
		reqs[i].Routing = fmt.Sprint("r", i%3)
	}
	s.storeAll(s.guard(guard.Config{}), reqs)
	var items atomic.Int64
	gateway := s.gateway(func(x *exchange) {
		if x.request.Method == http.MethodPost {
			items.Add(int64(strings.Count(x.body, `"id-`)))
		}
		x.pass()
	})
	for _, place := range []string{"asked for", "of its neighbours"} {
		g := s.guardVia(gateway, guard.Config{})
		s.storeAll(g, reqs[:100])
		items.Store(0)
		for i, result := range s.storeAll(g, reqs) {
			require.Equal(t, s.name("~-000001"), result.Index)
			require.Equal(t, reqs[i].Routing, result.Routing)
		}
		require.EqualValues(t, count, items.Load(), "reads, with a guess at the place "+place)

		other := reqs[0]
		other.Routing = "another for the one shard"
		require.Equal(t, reqs[0].Routing, s.expect(g, other, guard.Located, "~-000001").Routing)
		s.rollOver()
	}
}
