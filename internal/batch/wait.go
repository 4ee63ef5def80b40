package batch

import (
	"context"

	"github.com/createonce/createonce/internal/fault"
)

// Do sends one operation and waits for its answer, or for ctx to end. gate may be nil.
func (b *Batcher[In, Out]) Do(ctx context.Context, in In, gate Gate) (Out, error) {
	w := newWaiter[In, Out](ctx, in, gate)
	b.enqueue(&w.operation)
	return b.await(w)
}

// DoAll sends several operations and returns their answers in order, or the first error.
func (b *Batcher[In, Out]) DoAll(ctx context.Context, ins []In) ([]Out, error) {
	waiters, ops := make([]*waiter[In, Out], len(ins)), make([]*operation[In, Out], len(ins))
	for i, in := range ins {
		waiters[i] = newWaiter[In, Out](ctx, in, nil)
		ops[i] = &waiters[i].operation
	}
	b.enqueue(ops...)
	outs := make([]Out, len(ins))
	var first error
	for i, w := range waiters {
		var err error
		if outs[i], err = b.await(w); first == nil {
			first = err
		}
	}
	return outs, first
}

// waiter is an operation that keeps its answer for a goroutine.
type waiter[In, Out any] struct {
	operation[In, Out]
	done chan struct{}
	out  Out
	err  error
}

func newWaiter[In, Out any](ctx context.Context, in In, gate Gate) *waiter[In, Out] {
	w := &waiter[In, Out]{done: make(chan struct{})}
	w.operation = operation[In, Out]{ctx: ctx, in: in, gate: gate, then: func(out Out, err error) {
		w.out, w.err = out, err
		close(w.done)
	}}
	return w
}

func (b *Batcher[In, Out]) await(w *waiter[In, Out]) (Out, error) {
	select {
	case <-w.done:
		return w.out, w.err
	case <-w.ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var none Out
	if !w.sent {
		return none, fault.Unsent(w.ctx.Err())
	}
	return none, fault.Uncertain(w.ctx.Err())
}
