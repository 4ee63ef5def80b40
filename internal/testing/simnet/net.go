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
	// Shortcut, if set, may answer a request at once.
	Shortcut func(client string, req memengine.Request) (memengine.Reply, bool)
	// Hides, if set, says whether a client's role hides the documents that a request reads.
	Hides func(*Op) bool
	// AfterMove, if set, is called after each move, once all is quiet.
	AfterMove func()

	began    time.Time
	trace    []note
	yielding atomic.Int64

	mu     sync.Mutex
	ops    []*Op
	sorted bool
	sent   int
	dead   map[string]bool
}

// Op is one item of a bulk or an mget, or any other request. The items of one request land one by
// one, as they do on different shards. An op outlives its client's interest, as a real one can.
type Op struct {
	Client string
	memengine.Request
	Item memengine.Item
	Sent time.Time

	Landed bool
	Reply  memengine.Reply
	// Before and After are the item's document around a write that has landed.
	Before, After memengine.Holding
	// Unreplicated is set while a write that has landed can be missed by a replica, or lost.
	Unreplicated bool

	text     string
	order    int
	answered bool
	exchange *exchange // nil for a copy that nobody waits for
}

// exchange is one HTTP request. The client hears of it when all of its ops are answered.
type exchange struct {
	ops    []*Op
	listen chan outcome // nil once the client has an answer
	heard  bool         // and that answer came from the engine
	gaveUp <-chan struct{}
	// trailer answers the last items of a bulk, which only keep indices from being made.
	trailer string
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

// Client returns a client whose requests carry its name.
func (n *Net) Client(name string) *elastic.Client {
	return memengine.Transport(func(raw *http.Request, req memengine.Request) (memengine.Reply, error) {
		if n.Direct.Load() {
			return n.Engine.Handle(req), nil
		}
		if n.Shortcut != nil {
			if reply, ok := n.Shortcut(name, req); ok {
				return reply, nil
			}
		}
		listen := make(chan outcome, 1)
		x := &exchange{listen: listen, gaveUp: raw.Context().Done()}
		for _, item := range req.Items() {
			if item.RequiresAlias() {
				x.trailer += "," + item.Refusal(http.StatusNotFound, "index_not_found_exception")
				continue
			}
			x.ops = append(x.ops, &Op{Client: name, Request: req.Only(item), Item: item, exchange: x})
		}
		if len(x.ops) == 0 {
			x.ops = []*Op{{Client: name, Request: req, exchange: x}}
		}
		if !n.add(x.ops...) {
			return memengine.Reply{}, errNetwork
		}
		select {
		case got := <-listen:
			return got.reply, got.err
		case <-x.gaveUp:
			return memengine.Reply{}, raw.Context().Err()
		}
	}).Client()
}

func (n *Net) add(ops ...*Op) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.dead[ops[0].Client] && ops[0].exchange != nil {
		return false
	}
	for _, op := range ops {
		n.sent++
		op.order, op.text = n.sent, op.describe()
		if op.Sent.IsZero() {
			op.Sent = time.Now()
		}
	}
	n.ops, n.sorted = append(n.ops, ops...), false
	return true
}

// Ops returns the ops that can still have an effect, in an order that no goroutine influences.
func (n *Net) Ops() []*Op {
	n.wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ops = slices.DeleteFunc(n.ops, func(op *Op) bool {
		return !op.Awaited() && (op.Landed && !op.Unreplicated || !op.IsWrite())
	})
	if !n.sorted {
		slices.SortFunc(n.ops, func(a, b *Op) int {
			return cmp.Or(cmp.Compare(a.Client, b.Client), a.Sent.Compare(b.Sent), cmp.Compare(a.text, b.text), a.order-b.order)
		})
		n.sorted = true
	}
	return slices.Clone(n.ops)
}

// Awaited reports whether the client is still waiting for this op's answer.
func (op *Op) Awaited() bool { return !op.answered && op.exchange != nil && op.exchange.awaited() }

func (x *exchange) awaited() bool {
	select {
	case <-x.gaveUp:
		return false
	default:
		return x.listen != nil
	}
}

// Heard reports whether the client has been given the op's Reply.
func (op *Op) Heard() bool { return op.exchange != nil && op.exchange.heard }

// IsCopy reports whether the op repeats another, unknown to its client.
func (op *Op) IsCopy() bool { return op.exchange == nil }

// Batch returns all ops of the op's request.
func (op *Op) Batch() []*Op {
	if op.exchange == nil {
		return []*Op{op}
	}
	return op.exchange.ops
}

// IsWrite reports whether the op is part of a bulk.
func (op *Op) IsWrite() bool { return op.Item.Action != "" && op.Item.Action != "get" }

func (op *Op) String() string { return op.text }

func (op *Op) describe() string {
	if op.Item.Action == "" {
		return op.Client + " " + op.Method + " " + withoutToken(strings.Join(op.Path, "/"))
	}
	return strings.TrimSpace(op.Client + " " + op.Item.Action + " " + withoutToken(op.Item.Index) + "/" + op.Item.ID + " " + op.Item.Body)
}

// withoutToken drops the random part of an own index's alias.
func withoutToken(name string) string {
	name, _, _ = strings.Cut(name, "-claims-")
	name, _, _ = strings.Cut(name, "-leases-")
	return name
}

// Note adds a line to the trace.
func (n *Net) Note(line string) {
	n.trace = append(n.trace, note{time.Since(n.began), line})
}

type note struct {
	at   time.Duration
	line string
}

// Trace returns what has happened, a line each.
func (n *Net) Trace() string {
	lines := make([]string, len(n.trace))
	for i, each := range n.trace {
		lines[i] = fmt.Sprintf("%8.3fs  %s", each.at.Seconds(), each.line)
	}
	return strings.Join(lines, "\n")
}

const ranks = 997

// Yield lets a client's goroutines run one at a time, in the order of their ranks. Virtual time
// passes only when all others are blocked.
func (n *Net) Yield(rank int) {
	n.yielding.Add(1)
	defer n.yielding.Add(-1)
	time.Sleep(time.Duration(1 + rank%ranks))
}

func (n *Net) wait() {
	synctest.Wait()
	for n.yielding.Load() > 0 {
		time.Sleep(ranks + 1)
		synctest.Wait()
	}
}

// Settle waits until all clients are blocked, and calls AfterMove.
func (n *Net) Settle() {
	n.wait()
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
