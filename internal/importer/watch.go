package importer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

const (
	flushEvery = 200 * time.Millisecond
	// stallTime is how long a run goes without a result before the engine is asked whether it is there.
	stallTime = 2 * time.Second
)

// startWatch does what is due by the clock and not by the record, until the function that it returns is called.
func (r *Import) startWatch(interrupt context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupt))
	var watching sync.WaitGroup
	total := totalBytes(r.source.files)
	watching.Go(func() {
		every(ctx, flushEvery, func() {
			r.flush()
			r.messages.show(Progress{Records: r.finished(), ReadBytes: r.source.readBytes.Load(), TotalBytes: total})
		})
	})
	if r.target != nil {
		watching.Go(func() { r.watchEngine(ctx) })
	}
	watching.Go(func() {
		select {
		case <-ctx.Done():
		case <-interrupt.Done():
			if fault.Sleep(ctx, time.Second) == nil {
				r.messages.say("finishing the records that have been read; a second signal ends the run at once")
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for fault.Sleep(ctx, interval) == nil {
		do()
	}
}

func (r *Import) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.ledger.flush(); err != nil {
		r.stop(err)
	}
}

func (r *Import) finished() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger.Counts.Read
}

// watchEngine says when a run waits because the engine is away, and when that is over.
func (r *Import) watchEngine(ctx context.Context) {
	finished, away := r.finished(), false
	every(ctx, stallTime, func() {
		before := finished
		finished = r.finished()
		var err error
		if finished == before && r.target.inFlight.Load() > 0 {
			err = r.target.ping(ctx)
		}
		switch {
		case ctx.Err() != nil:
		case err != nil && !away:
			r.messages.say(waitingMessage(r.config, err))
		case err == nil && away:
			r.messages.say(backMessage)
		}
		away = err != nil
	})
}

const backMessage = "the engine is back"

func waitingMessage(config Config, cause error) string {
	return fmt.Sprintf("the engine is away; waiting for up to %v (--retry-for): %v", config.Guard.RetryFor, cause)
}
