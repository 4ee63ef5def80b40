package guard_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/simnet"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// The simulation runs real guards, one for each caller, that all want one ID.
const (
	theID   = "x"
	grace   = 2 * time.Second
	horizon = time.Minute
	maxSkew = 4 * time.Second
	// landWithin is release C's assumption: half of Horizon, less the skew between two clocks.
	landWithin = horizon/2 - 2*maxSkew - time.Second

	alias  = "d-write"
	stream = "d-stream"
)

type operation string

const (
	opCreate   operation = "create"
	opReplace  operation = "replace"
	opUpdate   operation = "update"
	opDelete   operation = "delete"
	opRelease  operation = "release"
	opGet      operation = "get"
	opBackfill operation = "backfill"
)

// plan is what a caller does, and on what kind of machine.
type plan struct {
	operation operation
	index     string
	badBody   bool
	fetch     bool
	lookFirst bool
	skew      time.Duration
	config    guard.Config
}

type caller struct {
	plan
	name   string
	guard  *guard.Guard
	cancel context.CancelFunc
	ended  chan struct{} // closed when the call and its guard have finished
	result guard.Result
	err    error
	judged bool

	existedAt    map[string]bool // where the document has existed during the call
	acknowledged bool            // it has been told that its own create was stored
	metBlock     bool
	reran        bool // the engine re-ran one of its writes
	applied      int  // its updates or deletes that stand
	wiped        int  // those of them whose index has since been deleted
	appliedIn    string
	claimedAt    time.Time
}

func (c *caller) done() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// world is one schedule's engine, network and callers.
type world struct {
	*simnet.Net
	promises
	t       *testing.T
	seed    uint64
	callers map[string]*caller
	order   []*caller
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{Net: simnet.New(), t: t, seed: seed, callers: map[string]*caller{}}
	_, err := registry.Init(t.Context(), w.Engine.Client(), "registry", registry.Spec{Indices: []string{"d-*"}, Horizon: horizon})
	require.NoError(t, err)
	w.Engine.Do(http.MethodPut, "/d-1", `{"aliases":{"`+alias+`":{"is_write_index":true}}}`)
	for _, index := range []string{"d-a", "d-b"} {
		w.Engine.Do(http.MethodPut, "/"+index, "")
	}
	w.watched = map[*simnet.Op]opState{}
	w.AfterMove = w.check
	return w
}

func (w *world) start(p plan) *caller {
	c := &caller{plan: p, name: string(rune('A' + len(w.order))), ended: make(chan struct{}), existedAt: map[string]bool{}}
	w.Direct.Store(true)
	client := w.Client(c.name)
	reg, err := registry.Open(w.t.Context(), client, "registry")
	require.NoError(w.t, err)
	w.Direct.Store(false)

	p.config.Grace = grace
	p.config.RequestTimeout = cmp.Or(p.config.RequestTimeout, 10*horizon) // so that a held reply is a pause
	c.guard, err = guard.New(reg, p.config)
	require.NoError(w.t, err)
	c.guard.SetWorld(func() time.Time { return time.Now().Add(p.skew) }, c.name, w.seed<<8+uint64(len(w.order))<<4)
	if p.lookFirst {
		c.guard.ExpectDuplicates(false)
	}

	var ctx context.Context
	ctx, c.cancel = context.WithCancel(w.t.Context())
	w.callers[c.name], w.order = c, append(w.order, c)
	w.Note(strings.TrimSpace(fmt.Sprint(c.name, " starts: ", p.operation, " ", p.index)))
	go func() {
		defer close(c.ended)
		c.err = c.call(ctx, reg)
		_ = c.guard.Close(context.Background())
	}()
	w.Settle()
	return c
}

func (c *caller) call(ctx context.Context, reg *registry.Registry) (err error) {
	body := fmt.Sprintf(`{"by":%q}`, c.name)
	if c.badBody {
		body = `{"_id":"refused"}`
	}
	switch c.operation {
	case opCreate, opReplace:
		c.result, err = c.guard.CreateOrLocate(ctx, guard.Request{ID: theID, Index: c.index, Body: body, Replace: c.operation == opReplace, Fetch: c.fetch})
	case opUpdate:
		var doc resolver.Document
		doc, err = c.guard.Update(ctx, theID, func(resolver.Document) (any, error) { return body, nil })
		c.result.Location = doc.Location
	case opGet:
		c.result.Location, err = resolver.New(reg).Locate(ctx, theID)
	case opDelete:
		err = c.guard.Delete(ctx, theID)
	case opRelease:
		err = c.guard.Release(ctx, theID)
	case opBackfill:
		_, err = registry.Init(ctx, reg.Client(), reg.Name(), registry.Spec{})
	}
	return err
}

// kill ends a caller wherever it is. Nothing that it tries afterwards leaves its machine.
func (w *world) kill(c *caller) {
	if c.done() {
		return
	}
	w.Note(c.name + " dies")
	w.Cut(c.name)
	c.judged = true
	over, end := context.WithCancel(context.Background())
	end()
	_ = c.guard.Close(over)
	c.cancel()
	w.Settle()
}

func (w *world) close() {
	for _, c := range w.order {
		w.kill(c)
		c.cancel()
		<-c.ended
	}
}

// awaited returns the request that c is waiting for, if any.
func (w *world) awaited(c *caller) *simnet.Op {
	for _, op := range w.Ops() {
		if op.Client == c.name && op.Awaited() {
			return op
		}
	}
	return nil
}

// until serves c alone, without faults, until it sends a request that matches or returns.
func (w *world) until(c *caller, matches func(*simnet.Op) bool) *simnet.Op {
	for steps := 0; !c.done(); steps++ {
		require.Less(w.t, steps, 10_000, "%s never returns\n%s", c.name, w.Trace())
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

func createsDocument(op *simnet.Op) bool { return op.Item.Action == "create" && !onClaim(op) }

func readsDocument(op *simnet.Op) bool { return op.Item.Action == "get" && !onClaim(op) }

// advance lets time pass, within the assumption that a create has landed, or never will, by landWithin.
func (w *world) advance(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		stride := min(time.Until(end), landWithin/2)
		for _, op := range w.Ops() {
			if createsDocument(op) && time.Since(op.Sent)+stride > landWithin {
				if !op.Landed {
					w.Land(op)
				}
				op.Unreplicated = false
			}
		}
		w.Advance(stride)
	}
}

func (w *world) setBlock(index string, blocked bool) {
	if !blocked {
		w.outlastCopies(index)
	}
	w.Note(fmt.Sprint(index, " write-blocked: ", blocked))
	w.Engine.Do(http.MethodPut, "/"+index+"/_settings", fmt.Sprintf(`{"index.blocks.write":%t}`, blocked))
}

func (w *world) deleteIndex(index string) {
	w.outlastCopies(index)
	for _, op := range w.Ops() {
		op.Unreplicated = op.Unreplicated && op.After.Index != index
	}
	for _, c := range w.order {
		if c.appliedIn == index {
			c.wiped = c.applied // a new index of this name repeats its versions, which no client can detect
		}
	}
	w.Note(index + " deleted")
	w.Engine.Do(http.MethodDelete, "/"+index, "")
	w.Settle()
}

// outlastCopies is release B's assumption: a block stays until no copy of a write that met it is left.
func (w *world) outlastCopies(index string) {
	for _, op := range w.Ops() {
		if createsDocument(op) && !op.Landed && !op.Awaited() && w.callers[op.Client].metBlock && w.Engine.Peek(op.Item.Index, theID).Index == index {
			w.Drop(op)
		}
	}
}

// mayRelease reports whether a release could rest on this read, which must then be sound.
func (w *world) mayRelease(read *simnet.Op) bool {
	at := gjson.Get(w.Engine.Peek("registry", theID).Source, "at").Int()
	return w.callers[read.Client].metBlock || time.Since(time.UnixMilli(at))+maxSkew >= horizon
}
