// Package batch turns concurrent single operations into shared requests.
//
// A batcher never lingers. An operation waits only while another request is under way, so batches
// form only under load, and it holds no goroutine while idle.
package batch

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// Gate is asked just before an operation is sent. An error withdraws the operation, unsent.
type Gate interface {
	MaySend() error
}

// Limits bound a batcher's requests.
type Limits struct {
	Slots int // requests in flight
	Items int // operations in one request
	Bytes int // size of one request; a larger operation goes alone
}

// Batcher sends operations of type In, and gives each caller its own Out.
type Batcher[In, Out any] struct {
	Limits
	// Send returns one Out for each In, or an error for them all.
	Send func(context.Context, []In) ([]Out, error)
	// Size, if set, measures an operation against Limits.Bytes.
	Size func(*In) int
	// Key, if set, keeps operations with equal keys out of one request.
	Key func(*In) string

	mu       sync.Mutex
	queue    []*operation[In, Out]
	senders  int
	underWay int // operations in requests sent less than patience ago
}

type operation[In, Out any] struct {
	ctx  context.Context
	in   In
	gate Gate
	then func(Out, error)
	sent bool // guarded by the batcher's mutex
}

// Start queues one operation, and returns at once. gate may be nil. An operation whose ctx has ended
// when its turn comes is withdrawn. A request is cancelled once the contexts of all in it have ended.
//
// then is called once. It must not wait, because the rest of its batch would wait with it.
func (b *Batcher[In, Out]) Start(ctx context.Context, in In, gate Gate, then func(Out, error)) {
	b.enqueue(&operation[In, Out]{ctx: ctx, in: in, gate: gate, then: then})
}

func (b *Batcher[In, Out]) enqueue(ops ...*operation[In, Out]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = append(b.queue, ops...)
	b.addSender()
}

func (b *Batcher[In, Out]) addSender() {
	if b.senders < b.Slots && b.worthSending() {
		b.senders++
		go b.sendUntilIdle()
	}
}

// worthSending keeps stragglers from taking a free slot while a far larger request is under way.
// Under load a request costs as much as dozens of small documents, so they go with the next one.
func (b *Batcher[In, Out]) worthSending() bool {
	return len(b.queue) > 0 && len(b.queue) >= min(b.underWay/2, b.Items)
}

// patience is how long a request holds stragglers back. They may hold claims, so it is far below Grace.
const patience = 500 * time.Millisecond

func (b *Batcher[In, Out]) sendUntilIdle() {
	for answered := 0; ; {
		// One reply wakes many callers. Those that can already run get to join this request.
		runtime.Gosched()
		ops := b.take(answered)
		if len(ops) == 0 {
			return
		}
		overdue := time.AfterFunc(patience, func() { b.stopHolding(len(ops)) })
		b.send(ops)
		if answered = 0; overdue.Stop() {
			answered = len(ops)
		}
	}
}

func (b *Batcher[In, Out]) stopHolding(overdue int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.underWay -= overdue
	b.addSender()
}

// take removes the next request's operations from the queue. With none, it gives up its slot.
func (b *Batcher[In, Out]) take(answered int) []*operation[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.underWay -= answered; !b.worthSending() {
		b.senders--
		return nil
	}
	var (
		taken, left []*operation[In, Out]
		keys        map[string]struct{}
		bytes       int
	)
	if b.Key != nil {
		keys = make(map[string]struct{}, min(len(b.queue), b.Items))
	}
	for i, op := range b.queue {
		if op.withdrawn() {
			continue
		}
		size := 0
		if b.Size != nil {
			size = b.Size(&op.in)
		}
		if len(taken) == b.Items || len(taken) > 0 && bytes+size > b.Bytes {
			left = append(left, b.queue[i:]...)
			break
		}
		if b.Key != nil {
			if keys[b.Key(&op.in)] = struct{}{}; len(keys) == len(taken) {
				left = append(left, op)
				continue
			}
		}
		op.sent = true
		taken, bytes = append(taken, op), bytes+size
	}
	b.queue, b.underWay = left, b.underWay+len(taken)
	if len(taken) == 0 {
		b.senders--
	}
	b.addSender()
	return taken
}

// withdrawn tells an operation if it is not to be sent.
func (op *operation[In, Out]) withdrawn() bool {
	err := op.ctx.Err()
	if err == nil && op.gate != nil {
		err = op.gate.MaySend()
	}
	if err != nil {
		var none Out
		go op.then(none, fault.Unsent(err)) // not under the batcher's mutex
	}
	return err != nil
}

func (b *Batcher[In, Out]) send(ops []*operation[In, Out]) {
	ins := make([]In, len(ops))
	for i, op := range ops {
		ins[i] = op.in
	}
	ctx, release := whileWanted(ops)
	outs, err := b.Send(ctx, ins)
	release()
	if err != nil {
		outs = make([]Out, len(ops))
	}
	for i, op := range ops {
		op.then(outs[i], err)
	}
}

// whileWanted returns a context that ends once those of all ops have.
func whileWanted[In, Out any](ops []*operation[In, Out]) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	// A run of operations with one context, as a whole import is, is watched once.
	callers := slices.CompactFunc(slices.Clone(ops), func(a, b *operation[In, Out]) bool { return a.ctx.Done() == b.ctx.Done() })
	var gone atomic.Int64
	leave := func() {
		if gone.Add(1) == int64(len(callers)) {
			cancel()
		}
	}
	stops := make([]func() bool, len(callers))
	for i, op := range callers {
		stops[i] = context.AfterFunc(op.ctx, leave)
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}
