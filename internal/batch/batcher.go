// Package batch turns concurrent single operations into shared requests.
//
// A batcher never lingers. An operation waits only while another request is under way, so batches
// form only under load, and it holds no goroutine while idle.
package batch

import (
	"context"
	"runtime"
	"sync"

	"github.com/createonce/createonce/internal/es"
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
	underWay int // operations in requests that have been sent
}

type operation[In, Out any] struct {
	ctx    context.Context
	in     In
	gate   Gate
	then   func(Out, error)
	flight *flight // guarded by the batcher's mutex
}

// flight is a request under way. It is cancelled only when nobody waits for it any more.
type flight struct {
	waiting int
	cancel  context.CancelFunc
}

// Start queues one operation, and returns at once. gate may be nil. If ctx ends before the operation
// is sent, it is withdrawn; after that, it is seen through.
//
// then is called once, on the goroutine that delivers the whole batch's answers, so it must not wait.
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

func (b *Batcher[In, Out]) sendUntilIdle() {
	for sent := 0; ; {
		// One reply wakes many callers. Those that can already run get to join this request.
		runtime.Gosched()
		ctx, cancel := context.WithCancel(context.Background())
		ops := b.take(&flight{cancel: cancel}, sent)
		if len(ops) == 0 {
			cancel()
			return
		}
		b.send(ctx, ops)
		cancel()
		sent = len(ops)
	}
}

// take removes the next request's operations from the queue. With none, it gives up its slot.
func (b *Batcher[In, Out]) take(f *flight, answered int) []*operation[In, Out] {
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
		op.flight = f
		taken, bytes = append(taken, op), bytes+size
	}
	b.queue, f.waiting, b.underWay = left, len(taken), b.underWay+len(taken)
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
		go op.then(none, es.Unsent(err)) // not under the batcher's mutex
	}
	return err != nil
}

func (b *Batcher[In, Out]) send(ctx context.Context, ops []*operation[In, Out]) {
	ins := make([]In, len(ops))
	for i, op := range ops {
		ins[i] = op.in
	}
	outs, err := b.Send(ctx, ins)
	if err != nil {
		outs = make([]Out, len(ops))
	}
	for i, op := range ops {
		op.then(outs[i], err)
	}
}
