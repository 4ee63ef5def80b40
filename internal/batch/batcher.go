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
	in   In
	gate Gate
	done chan struct{}
	out  Out
	err  error

	// Guarded by the batcher's mutex.
	abandoned bool
	flight    *flight
}

// flight is a request under way. It is cancelled only when nobody waits for it any more.
type flight struct {
	waiting int
	cancel  context.CancelFunc
}

// Do sends one operation. gate may be nil.
func (b *Batcher[In, Out]) Do(ctx context.Context, in In, gate Gate) (Out, error) {
	op := &operation[In, Out]{in: in, gate: gate, done: make(chan struct{})}
	b.enqueue(op)
	return b.await(ctx, op)
}

// DoAll sends several operations and returns their answers in order, or the first error.
func (b *Batcher[In, Out]) DoAll(ctx context.Context, ins []In) ([]Out, error) {
	ops := make([]*operation[In, Out], len(ins))
	for i, in := range ins {
		ops[i] = &operation[In, Out]{in: in, done: make(chan struct{})}
	}
	b.enqueue(ops...)
	outs := make([]Out, len(ops))
	var first error
	for i, op := range ops {
		var err error
		if outs[i], err = b.await(ctx, op); first == nil {
			first = err
		}
	}
	return outs, first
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

// worthSending keeps stragglers from taking a free slot while a shared request is under way.
// Under load a request costs as much as dozens of small documents, so they go with the next one.
func (b *Batcher[In, Out]) worthSending() bool {
	const enough = 32

	return len(b.queue) > 0 && len(b.queue) >= min(b.underWay, enough)
}

func (b *Batcher[In, Out]) await(ctx context.Context, op *operation[In, Out]) (Out, error) {
	select {
	case <-op.done:
		return op.out, op.err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	op.abandoned = true
	var none Out
	if op.flight == nil {
		return none, es.Unsent(ctx.Err())
	}
	if op.flight.waiting--; op.flight.waiting == 0 {
		op.flight.cancel()
	}
	return none, es.Uncertain(ctx.Err())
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

func (op *operation[In, Out]) withdrawn() bool {
	if op.abandoned || op.gate == nil {
		return op.abandoned
	}
	err := op.gate.MaySend()
	if err != nil {
		op.err = es.Unsent(err)
		close(op.done)
	}
	return err != nil
}

func (b *Batcher[In, Out]) send(ctx context.Context, ops []*operation[In, Out]) {
	ins := make([]In, len(ops))
	for i, op := range ops {
		ins[i] = op.in
	}
	outs, err := b.Send(ctx, ins)
	for i, op := range ops {
		if op.err = err; err == nil {
			op.out = outs[i]
		}
		close(op.done)
	}
}
