package integration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// lifeWriters race to create the same events, replay earlier ones, and raise counters.
type lifeWriters struct {
	*site
	rounds []atomic.Int64 // of each writer

	mu      sync.Mutex
	created map[string]int // how many writers were told so
	located map[string]bool
	raised  map[string]int64
	failed  int // creates
}

const lifeCounters = 4

func (w *lifeWriters) write(ctx context.Context, writer int, g *guard.Guard) {
	for round := 0; ctx.Err() == nil; round++ {
		var reqs []guard.Request
		for _, event := range []int{2 * round, 2*round + 1, round / 2, round % 5} {
			reqs = append(reqs, w.request(fmt.Sprint("event-", event), "~-write"))
		}
		results, err := g.CreateOrLocateAll(w.t.Context(), reqs)
		assert.True(w.t, err == nil || errors.Is(err, guard.ErrTemporary), err)
		w.record(results)
		// This one is stored anew once its index is deleted and its claim has passed the horizon.
		result, err := g.CreateOrLocate(w.t.Context(), w.request("retained", "~-write"))
		if !errors.Is(err, guard.ErrPending) {
			w.record([]guard.Result{result})
		}
		w.raise(g, numberedID(round%lifeCounters))
		w.rounds[writer].Add(1)
		time.Sleep(10 * time.Millisecond)
	}
}

func (w *lifeWriters) record(results []guard.Result) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, result := range results {
		switch {
		case result.Err != nil:
			w.failed++
		case result.Outcome == guard.Created:
			w.created[result.ID]++
		default:
			w.located[result.ID] = true
		}
	}
}

// raise is refused while the counter's index is write-blocked.
func (w *lifeWriters) raise(g *guard.Guard, id string) {
	_, err := g.Update(w.t.Context(), id, increment)
	if errors.Is(err, guard.ErrUnknown) || errors.Is(err, resolver.ErrNotFound) {
		w.t.Errorf("raise %s: %v", id, err)
	}
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.raised[id]++
	}
}

// goOn waits until every writer has made some more rounds.
func (w *lifeWriters) goOn() {
	goals := make([]int64, len(w.rounds))
	for i := range goals {
		goals[i] = w.rounds[i].Load() + 2*lifeCounters
	}
	for i, goal := range goals {
		w.eventually(func() bool { return w.rounds[i].Load() >= goal })
	}
}

func (w *lifeWriters) shrink(source, target string) {
	w.do("PUT /" + source + "/_block/write")
	w.do("POST /"+source+"/_shrink/"+target, `{"settings":{"number_of_shards":1,"number_of_replicas":0}}`)
	w.do("GET /_cluster/health/" + target + "?wait_for_status=green")
	w.goOn()
	w.do("DELETE /" + source)
}

// reindexAndSwap copies by hand, as not every engine in the tests has the reindex module.
func (w *lifeWriters) reindexAndSwap() {
	w.do("PUT /~-v1/_block/write")
	for i := range lifeCounters {
		w.do("PUT /~-v2/_doc/"+numberedID(i)+"?refresh=true", w.source("~-v1", numberedID(i)))
	}
	w.do("POST /_aliases", `{"actions":[{"remove":{"index":"~-v1","alias":"~counters"}},{"add":{"index":"~-v2","alias":"~counters"}}]}`)
	time.Sleep(2 * time.Second) // guards learn of the swap
	w.do("PUT /~-v1/_settings", `{"index.blocks.write":false}`)
	w.goOn()
	w.do("DELETE /~-v1")
}

func TestWritersRaceThroughAClustersLife(t *testing.T) {
	const writers = 3
	s := newSite(t)
	s.do("PUT /~-events-000001", `{"settings":{"number_of_shards":2,"number_of_replicas":0},"aliases":{"~-write":{"is_write_index":true}}}`)
	s.do("PUT /~-events-old/_doc/retained", `{}`)
	s.do("PUT /~-v1", `{"aliases":{"~counters":{}}}`)
	s.load("~-v1", lifeCounters, `{"v":0}`)
	s.init(registry.Spec{Indices: []string{s.name("~-events-*"), s.name("~counters")}, Horizon: 5 * time.Second})

	w := &lifeWriters{
		site: s, rounds: make([]atomic.Int64, writers),
		created: map[string]int{}, located: map[string]bool{}, raised: map[string]int64{},
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for writer := range writers {
		g := s.guard(guard.Config{Grace: time.Second})
		running.Go(func() { w.write(ctx, writer, g) })
	}
	for _, step := range []func(){
		s.rollOver,
		func() { w.shrink("~-events-000001", "~-events-shrunk") },
		w.reindexAndSwap,
		func() { s.do("DELETE /~-events-old") },
		func() { s.command("prune", "--apply").exits(0) },
		func() { s.command("init", "--shards", "2").exits(0) },
		func() { s.command("repair", "--only", "misclaimed", "--apply").exits(0) },
	} {
		w.goOn()
		step()
	}
	w.goOn()
	stop()
	running.Wait()

	where := s.requireUnique(len(s.holders()))
	for id, winners := range w.created {
		require.Contains(t, where, id)
		require.Equal(t, 1, winners, id)
	}
	for id := range w.located {
		require.Contains(t, where, id)
	}
	require.Equal(t, 1, w.created["retained"], "it was stored anew once its index was gone")
	require.Len(t, w.raised, lifeCounters)
	for id, raised := range w.raised {
		require.Equal(t, raised, gjson.Get(s.source("~counters", id), "v").Int(), id)
	}
	require.True(t, strings.HasSuffix(where["event-0"], "-shrunk"))
	s.command("audit").exits(0)
	t.Logf("%d events; %d creates had to be repeated", len(w.created), w.failed)
}

func TestWritersWaitThroughASplit(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	var (
		writing sync.WaitGroup
		met     atomic.Bool
	)
	watched := s.guardVia(s.gateway(func(x *exchange) {
		x.pass()
		if strings.HasSuffix(x.request.URL.Path, "/_bulk") {
			met.Store(true)
		}
	}), guard.Config{})
	client := clientFor(t, s.gateway(func(x *exchange) {
		if x.request.URL.Path == "/_aliases" && strings.Contains(x.body, "remove_index") { // the registry is blocked, and has been copied
			writing.Go(func() { s.createAll(watched, 50, "~-1") })
			s.eventually(met.Load)
		}
		x.pass()
	}))
	_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Shards: 2})
	require.NoError(t, err)
	writing.Wait()
	results, err := g.CreateOrLocateAll(t.Context(), s.requests(50, "~-2"))
	require.NoError(t, err)
	require.Equal(t, map[guard.Outcome]int{guard.Located: 50}, tally(results))
}
