package guard_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/internal/testing/simnet"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// The simulation runs real guards, each on its own machine, whose callers want the same few IDs.
const (
	theID   = "x"
	grace   = 2 * time.Second
	horizon = time.Minute
	maxSkew = 4 * time.Second
	// landWithin is release C's assumption: half of Horizon, less the skew between two clocks.
	landWithin = horizon/2 - 2*maxSkew - time.Second

	alias  = "d-write"
	stream = "d-stream"
	// live is an alias that the registry covers by name, of an index that it covers in no other way.
	live    = "live"
	retired = "v1"

	january, february, march = "d-2025.01", "d-2025.02", "d-2025.03" // the last is missing at first
	months                   = "d-months"                            // an alias of the first two, which writes to February
	tenant                   = "d-tenant"                            // an alias of January that fixes a routing
	current                  = "d-current"                           // an alias that may be swapped from January to February
)

type operation string

const (
	opCreate   operation = "create"
	opReplace  operation = "replace"
	opRemove   operation = "remove" // a request with Delete
	opPatch    operation = "patch"  // a request with Update
	opUpsert   operation = "upsert"
	opMove     operation = "move"
	opUpdate   operation = "update"
	opDelete   operation = "delete"
	opRelease  operation = "release"
	opGet      operation = "get"
	opBackfill operation = "backfill"
	opRepair   operation = "repair"
	opPrune    operation = "prune"
)

// plan is what a caller does, and on what kind of machine.
type plan struct {
	operation operation
	id        string // theID if empty
	index     string
	routing   string
	version   int64 // external, if not zero
	badBody   bool
	fetch     bool
	compare   bool
	refresh   guard.Refresh
	twinIn    string // an index of the second scope, in which its call creates the same ID

	on *machine // a new one if nil, which the rest describes
	machinePlan
}

type machinePlan struct {
	lookFirst, guessFirst bool
	blind                 bool // its role hides every document
	largestBatch          int  // its gateway refuses more items than this, if set
	skew                  time.Duration
	config                guard.Config
}

func (p plan) isRequest() bool {
	return slices.Contains([]operation{opCreate, opReplace, opRemove, opPatch, opUpsert}, p.operation)
}

func (p plan) deletes() bool { return p.operation == opDelete || p.operation == opRemove }

func (p plan) isUpkeep() bool {
	return p.operation == opBackfill || p.operation == opRepair || p.operation == opPrune || p.operation == opRounds
}

type machine struct {
	machinePlan
	name     string
	guard    *guard.Guard
	registry *registry.Registry
	callers  []*caller
	dead     bool
	metBlock bool
	locks    privateLocks
}

type caller struct {
	plan
	name        string
	started     time.Time
	foundLive   bool // when it started, the alias of a rebuild led to a copy of its document
	cancel      context.CancelFunc
	ended       chan struct{}
	result      guard.Result
	err         error
	twinResults []guard.Result
	record
}

func (c *caller) returned() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// done reports whether the call has returned and, as far as one can tell, tidied up.
func (c *caller) done() bool {
	working := func(other *caller) bool { return !other.returned() }
	return c.returned() && (c.on.guard.Stats().InFlight == 0 || slices.ContainsFunc(c.on.callers, working))
}

// world is one schedule's engine, network and callers.
type world struct {
	*simnet.Net
	promises
	t    *testing.T
	seed uint64
	setUp
	machines map[string]*machine
	order    []*caller
	// slowNames makes look-ups of names and settings wait for a move, like reads and writes.
	slowNames bool
}

// setUp is how a schedule's registry is set.
type setUp struct {
	moves     registry.Moves
	twoScopes bool
}

// firstEngines are what a schedule starts from, one for each set-up.
var firstEngines = sync.OnceValue(func() map[setUp]*memengine.Engine {
	engines := map[setUp]*memengine.Engine{}
	initialise := func(engine *memengine.Engine, spec registry.Spec) {
		if _, err := registry.Init(context.Background(), engine.Client(), "registry", spec); err != nil {
			panic(err)
		}
	}
	for _, moves := range []registry.Moves{registry.MovesSeries, registry.MovesAlways, registry.MovesNever} {
		engine := memengine.New()
		engine.Do(http.MethodPut, "/d-000001", `{"aliases":{"`+alias+`":{"is_write_index":true}}}`)
		engine.Do(http.MethodPut, "/"+retired, `{"aliases":{"`+live+`":{}}}`)
		engine.Do(http.MethodPut, "/d-a", "")
		engine.Do(http.MethodPut, "/d-b", "")
		initialise(engine, registry.Spec{Indices: []string{"d-*", live}, Horizon: horizon, Moves: moves})
		engines[setUp{moves, false}] = engine.Copy()
		initialise(engine, registry.Spec{Scope: twinScope, Indices: []string{twinPrefix + "*"}})
		engines[setUp{moves, true}] = engine
	}
	return engines
})

func newWorld(t *testing.T, seed uint64, set setUp) *world {
	w := &world{Net: simnet.New(), t: t, seed: seed, setUp: set, machines: map[string]*machine{}, promises: newPromises()}
	w.Engine = firstEngines()[set].Copy()
	w.AfterMove, w.Shortcut, w.Hides = w.check, w.shortcut, w.hides
	return w
}

// shortcut plays OpenSearch's security plugin, and answers look-ups unless they are to be slow.
func (w *world) shortcut(client string, req memengine.Request) (memengine.Reply, bool) {
	switch {
	case isForLocks(req):
		return w.machines[client].locks.handle(req), true
	case req.Path[0] == "_plugins":
		return memengine.Reply{Status: http.StatusOK, Body: `{"user_name":"` + client + `"}`}, true
	case req.Path[0] == "_bulk" && strings.HasPrefix(req.Body, `{"update"`) && strings.Contains(req.Body, "createonce"):
		if w.machines[client].blind && !strings.Contains(req.Body, "registry") {
			const refusal = `{"error":{"type":"security_exception","reason":"Update is not supported when FLS or DLS or Fieldmasking is activated"}}`
			return memengine.Reply{Status: http.StatusInternalServerError, Body: refusal}, true
		}
		return memengine.Reply{Status: http.StatusOK, Body: `{"errors":true}`}, true
	case req.Path[0] == "_security", req.Method == http.MethodGet && !w.slowNames && !w.machines[client].dead:
		return w.Engine.Handle(req), true
	default:
		return memengine.Reply{}, false
	}
}

func (w *world) hides(op *simnet.Op) bool {
	return w.machines[op.Client].blind && !onClaim(op) && !strings.HasPrefix(op.Path[0], "registry")
}

func (w *world) newMachine(p machinePlan) *machine {
	const letters = 26
	name := strings.Repeat("Z", len(w.machines)/letters) + string(rune('A'+len(w.machines)%letters))
	m := &machine{machinePlan: p, name: name, locks: privateLocks{t: w.t}}
	w.machines[m.name] = m
	var err error
	w.Direct.Store(true)
	m.registry, err = registry.Open(w.t.Context(), w.Client(m.name), "registry")
	require.NoError(w.t, err)
	w.Direct.Store(false)

	p.config.Grace = grace
	p.config.RequestTimeout = cmp.Or(p.config.RequestTimeout, 10*horizon) // so that a held reply is a pause
	m.guard, err = guard.New(m.registry, p.config)
	require.NoError(w.t, err)
	m.guard.SetWorld(func() time.Time { return time.Now().Add(p.skew) }, m.name, w.Yield)
	if p.lookFirst || p.guessFirst {
		m.guard.ExpectDuplicates(p.guessFirst)
	}
	return m
}

// start makes one call, and returns its first caller. Several plans are the requests of one CreateOrLocateAll.
func (w *world) start(plans ...plan) *caller {
	m := plans[0].on
	if m == nil {
		m = w.newMachine(plans[0].machinePlan)
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	ended := make(chan struct{})
	w.t.Cleanup(cancel)
	callers := make([]*caller, len(plans))
	for i, p := range plans {
		p.on, p.id = m, cmp.Or(p.id, theID)
		c := &caller{plan: p, name: fmt.Sprint(m.name, len(m.callers)+1), started: time.Now(), cancel: cancel, ended: ended}
		c.foundLive = !w.swappedAt.IsZero() && w.Engine.Peek(live, p.id).Source != ""
		callers[i], m.callers, w.order = c, append(m.callers, c), append(w.order, c)
		w.watch(c)
		w.Note(strings.TrimSpace(fmt.Sprintf("%s starts: %s %s %s %s %.0d", c.name, p.operation, p.id, p.index, p.routing, p.version)))
	}
	go func() {
		defer close(ended)
		if !plans[0].isRequest() {
			callers[0].err = callers[0].call(ctx)
			return
		}
		requests := twinRequests(callers)
		twins := len(requests)
		for _, c := range callers {
			requests = append(requests, c.request())
		}
		results, _ := m.guard.CreateOrLocateAll(ctx, requests)
		callers[0].twinResults, results = results[:twins], results[twins:]
		for i, c := range callers {
			c.result, c.err = results[i], results[i].Err
		}
	}()
	w.Settle()
	return callers[0]
}

func (c *caller) body() string {
	if c.badBody {
		return `{"_id":"refused","by":"` + c.name + `"}`
	}
	return `{"by":"` + c.name + `"}`
}

// addition is what the caller's update adds to a document.
func (c *caller) addition() string {
	if c.badBody {
		return `{"_id":"refused"}`
	}
	return `{"` + c.name + `":1}`
}

func (c *caller) request() guard.Request {
	req := guard.Request{ID: c.id, Index: c.index, Routing: c.routing, Body: c.body(), Fetch: c.fetch, Compare: c.compare, Refresh: c.refresh}
	req.Replace, req.Delete = c.operation == opReplace, c.operation == opRemove
	switch c.operation {
	case opPatch:
		req.Update, req.Body = true, `{"doc":`+c.addition()+`}`
	case opUpsert:
		req.Update, req.Body = true, `{"doc":`+c.addition()+`,"upsert":`+c.body()+`}`
	}
	if c.version != 0 {
		req.Version, req.VersionType = c.version, guard.VersionExternal
	}
	return req
}

func (c *caller) call(ctx context.Context) (err error) {
	g, reg := c.on.guard.In(registry.DefaultScope), c.on.registry
	switch c.operation {
	case opUpdate:
		var doc resolver.Document
		doc, err = g.Update(ctx, c.id, func(stored resolver.Document) (any, error) {
			return strings.TrimSuffix(string(stored.Source), "}") + "," + c.addition()[1:], nil
		})
		c.result.Location = doc.Location
	case opGet:
		var doc resolver.Document
		doc, err = resolver.New(reg).In(registry.DefaultScope).Get(ctx, c.id)
		c.result.Location, c.result.Source = doc.Location, doc.Source
	case opMove:
		c.result, err = g.Move(ctx, resolver.Location{ID: c.id, Index: c.index, Routing: c.routing})
	case opDelete:
		err = g.Delete(ctx, c.id)
	case opRelease:
		err = g.Release(ctx, c.id)
	case opBackfill:
		_, err = registry.Init(ctx, reg.Client(), reg.Name(), registry.Spec{Scope: registry.DefaultScope})
	default:
		err = runUpkeep(ctx, c)
	}
	return err
}

// kill ends a caller's machine wherever it is. Nothing that it tries afterwards leaves the machine.
func (w *world) kill(c *caller) {
	m := c.on
	if m.dead {
		return
	}
	if slices.ContainsFunc(m.callers, func(c *caller) bool { return !c.done() }) {
		w.Note(m.name + " dies")
	}
	w.Cut(m.name)
	m.dead = true
	over, end := context.WithCancel(context.Background())
	end()
	for _, each := range m.callers {
		each.silenced = !each.judged
		each.judged = true
	}
	_ = m.guard.Close(over)
	for _, each := range m.callers {
		each.cancel()
	}
	w.Settle()
}

func (w *world) killAll() {
	for _, c := range w.order {
		w.kill(c)
	}
}

// close leaves no goroutine behind.
func (w *world) close() {
	w.killAll()
	w.AfterMove = nil
	for _, op := range w.Ops() {
		w.Drop(op)
	}
	for _, c := range w.order {
		<-c.ended
	}
	w.Advance(grace) // for the calls of resolvers and repairs, which have no guard to close
}

// awaited returns an op that c's machine is waiting for, if any.
func (w *world) awaited(c *caller) *simnet.Op {
	for _, op := range w.Ops() {
		if op.Client == c.on.name && op.Awaited() {
			return op
		}
	}
	return nil
}

// until serves c's machine alone, without faults, until it sends an op that matches or c is done.
func (w *world) until(c *caller, matches func(*simnet.Op) bool) *simnet.Op {
	for steps := 0; !c.done(); steps++ {
		if steps == 10_000 {
			w.t.Fatalf("seed %d: %s never returns\n%s", w.seed, c.name, w.Trace())
		}
		switch op := w.awaited(c); {
		case op == nil:
			w.advance(grace / 20)
		case matches(op):
			return op
		default:
			w.Answer(op)
		}
	}
	return nil
}

func (w *world) finish(c *caller) *caller {
	w.until(c, func(*simnet.Op) bool { return false })
	return c
}

func onClaim(op *simnet.Op) bool { return strings.HasPrefix(op.Item.Index, "registry") }

func createsClaim(op *simnet.Op) bool { return op.Item.Action == "create" && onClaim(op) }

// createsDocument reports whether the op can make a document.
func createsDocument(op *simnet.Op) bool {
	_, versioned := op.Item.ExternalVersion()
	return !onClaim(op) && (op.Item.Action == "create" || op.Item.Action == "index" && versioned || op.Item.Action == "update" && !op.Item.Conditional())
}

func changesDocument(op *simnet.Op) bool { return op.IsWrite() && !onClaim(op) }

func readsDocument(op *simnet.Op) bool { return op.Item.Action == "get" && !onClaim(op) }
