package guard

// A call has no goroutine while all goes well: a goroutine for each document costs more than all the
// rest of the client's work. A step queues its request and suspends the call. The batch that brings the
// answer runs the next step, so that step must not wait. Any unusual answer gives the call a goroutine
// of its own, where its steps wait as they please.

import (
	"context"
	"errors"
)

// step does one thing and returns the next. With no next step and no error, c.result is set.
type step func(*call) (step, error)

// errSuspended means that another goroutine goes on with the call, and may already have: do not touch it.
var errSuspended = errors.New("suspended")

// startCall returns without waiting. done must not wait either.
func (g *Guard) startCall(ctx context.Context, req *Request, body []byte, done func(Result)) {
	c := &call{retrier: g.newRetrier(ctx, req.ID), req: req, body: body, done: done}
	c.advance((*call).resolve)
}

func (c *call) advance(next step) {
	var err error
	for next != nil && err == nil {
		next, err = next(c)
	}
	switch {
	case err == nil:
		c.done(c.result)
	case !errors.Is(err, errSuspended):
		go c.fail(err)
	}
}

func (c *call) fail(err error) {
	c.releaseUnused()
	c.done(c.req.failed(err))
}

// resume goes on after an answer. usual promises that no step will wait before the call is suspended again.
func (c *call) resume(usual bool, next step) {
	if usual {
		c.advance(next)
	} else {
		go c.advance(next)
	}
}

// aside goes on with a step that waits.
func (c *call) aside(next step) (step, error) {
	c.resume(false, next)
	return nil, errSuspended
}

// fromMemory has ended, so whatever is asked under it is answered from a cache or not at all.
var fromMemory = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
