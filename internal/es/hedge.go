package es

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// LookUpPatience is how long a small read may take before it is sent again.
const LookUpPatience = time.Second

// hedge sends a read again beside the first if that is slow, and takes whichever answer comes first. Many calls
// can wait for one read, and a request that a gateway has lost would otherwise hold them all until its timeout.
// One copy at a time is under way, so an engine that is only slow is not flooded.
func (c Client) hedge(ctx context.Context, req Request, patience time.Duration) ([]byte, error) {
	type answer struct {
		reply []byte
		err   error
	}
	var winner atomic.Pointer[answer]
	race, end := context.WithCancel(ctx)
	defer end()
	again := func(ctx context.Context) {
		reply, err := c.send(ctx, req)
		if !fault.Classify(err).Transient() && winner.CompareAndSwap(nil, &answer{reply, err}) {
			end()
		}
	}
	timer := time.AfterFunc(patience, func() {
		for race.Err() == nil {
			try, giveUp := context.WithTimeout(race, 2*patience)
			again(try)
			<-try.Done()
			giveUp()
		}
	})
	defer timer.Stop()
	reply, err := c.send(race, req)
	if won := winner.Load(); won != nil {
		return won.reply, won.err
	}
	return reply, err
}
