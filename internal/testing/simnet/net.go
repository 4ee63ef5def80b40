// Package simnet is a network between clients and an in-memory engine, on which nothing happens until
// a test says so. It runs in a testing/synctest bubble: every move waits until all clients are
// blocked again, so the same moves always give the same trace.
package simnet

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/testing/memengine"
)

// Net holds every request until it is moved.
type Net struct {
	Engine *memengine.Engine
	// Direct lets requests straight through, for set-up.
	Direct atomic.Bool
	// AfterMove, if set, is called after each move, once all is quiet.
	AfterMove func()

	began time.Time
	trace []string

	mu   sync.Mutex
	ops  []*Op
	sent int
	dead map[string]bool
}

// Op is one request. It outlives its client's interest, as a real one can.
type Op struct {
	Client string
	memengine.Request
	Item memengine.Item // the first of a bulk or an mget
	Sent time.Time

	Landed bool
	Reply  memengine.Reply
	// Before and After are the item's document around a write that has landed.
	Before, After memengine.Holding
	// Unreplicated is set while a write that has landed can be missed by a replica, or lost.
	Unreplicated bool

	order  int
	listen chan outcome // nil once the client has an answer
	gaveUp <-chan struct{}
}

type outcome struct {
	reply memengine.Reply
	err   error
}

var errNetwork = errors.New("connection reset")

// New returns a network to an empty engine.
func New() *Net {
	return &Net{Engine: memengine.New(), began: time.Now(), dead: map[string]bool{}}
}

// Client returns a client whose requests carry its name. It must have one request under way at a time.
func (n *Net) Client(name string) *elastic.Client {
	return memengine.Transport(func(raw *http.Request, req memengine.Request) (memengine.Reply, error) {
		if n.Direct.Load() {
			return n.Engine.Handle(req), nil
		}
		listen := make(chan outcome, 1)
		op := &Op{Client: name, Request: req, Sent: time.Now(), listen: listen, gaveUp: raw.Context().Done()}
		if items := req.Items(); len(items) > 0 {
			op.Item = items[0]
		}
		if !n.add(op) {
			return memengine.Reply{}, errNetwork
		}
		select {
		case got := <-listen:
			return got.reply, got.err
		case <-op.gaveUp:
			return memengine.Reply{}, raw.Context().Err()
		}
	}).Client()
}

func (n *Net) add(op *Op) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.dead[op.Client] && op.listen != nil {
		return false
	}
	n.sent++
	op.order, n.ops = n.sent, append(n.ops, op)
	return true
}

// Ops returns the requests that can still have an effect, in an order that no goroutine influences.
func (n *Net) Ops() []*Op {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ops = slices.DeleteFunc(n.ops, func(op *Op) bool {
		return !op.Awaited() && (op.Landed && !op.Unreplicated || !op.IsWrite())
	})
	slices.SortFunc(n.ops, func(a, b *Op) int { return cmp.Or(cmp.Compare(a.Client, b.Client), a.order-b.order) })
	return slices.Clone(n.ops)
}

// Awaited reports whether the client is still waiting for an answer.
func (op *Op) Awaited() bool {
	select {
	case <-op.gaveUp:
		return false
	default:
		return op.listen != nil
	}
}

// IsWrite reports whether the request is a bulk.
func (op *Op) IsWrite() bool { return op.Item.Action != "" && op.Item.Action != "get" }

func (op *Op) String() string {
	if op.Item.Action == "" {
		return op.Client + " " + op.Method + " " + withoutToken(strings.Join(op.Path, "/"))
	}
	return strings.TrimSpace(fmt.Sprint(op.Client, " ", op.Item.Action, " ", withoutToken(op.Item.Index), " ", op.Item.Body))
}

// withoutToken drops the random part of an own index's alias.
func withoutToken(name string) string {
	name, _, _ = strings.Cut(name, "-claims-")
	name, _, _ = strings.Cut(name, "-leases-")
	return name
}

// Note adds a line to the trace.
func (n *Net) Note(line string) {
	n.trace = append(n.trace, fmt.Sprintf("%8.3fs  %s", time.Since(n.began).Seconds(), line))
}

// Trace returns what has happened, a line each.
func (n *Net) Trace() string { return strings.Join(n.trace, "\n") }

// Settle waits until all clients are blocked, and calls AfterMove.
func (n *Net) Settle() {
	synctest.Wait()
	if n.AfterMove != nil {
		n.AfterMove()
	}
}

// Advance lets time pass.
func (n *Net) Advance(d time.Duration) {
	time.Sleep(d)
	n.Settle()
}

// Cut makes every later request of a client fail unsent. What it has sent can still land.
func (n *Net) Cut(client string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dead[client] = true
}
