package guard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// retrier paces one call and ends it when its time is up.
type retrier struct {
	guard *Guard
	ctx   context.Context
	id    string
	began time.Time
	waits int
}

func (g *Guard) newRetrier(ctx context.Context, id string) retrier {
	return retrier{guard: g, ctx: ctx, id: id, began: time.Now()}
}

// backOff waits before another try. If there is to be none, it returns cause as a temporary error.
func (r *retrier) backOff(cause error) error {
	r.guard.counts.retries.Add(1)
	if logger := r.guard.config.Logger; logger.Enabled(r.ctx, slog.LevelDebug) {
		logger.DebugContext(r.ctx, "retrying", "id", r.id, "cause", withoutContent(cause))
	}
	return r.wait(r.nextWait(), ErrTemporary, cause)
}

func (r *retrier) nextWait() time.Duration {
	r.waits++
	return fault.Backoff(r.waits-1, r.guard.world.jitter())
}

func (r *retrier) wait(d time.Duration, class, cause error) error {
	left := r.guard.config.RetryFor - time.Since(r.began)
	if left > 0 && fault.Sleep(r.ctx, min(d, left)) == nil {
		return nil
	}
	if ended := r.ctx.Err(); ended != nil && !errors.Is(cause, ended) {
		cause = fmt.Errorf("%w, after: %w", ended, cause)
	}
	return newError(r.id, class, cause)
}

// until repeats a step that is safe to repeat, for as long as its failure may pass.
func (r *retrier) until(step func() error) error {
	for {
		err := step()
		if !fault.Classify(err).Transient() {
			return err
		}
		if err := r.backOff(err); err != nil {
			return err
		}
	}
}

var errQueuedTooLong = errors.New("the engine is too slow to take the request")

// MaySend withdraws a queued write whose call is over.
func (r *retrier) MaySend() error {
	if config := &r.guard.config; time.Since(r.began) > max(config.RetryFor, config.RequestTimeout) {
		return errQueuedTooLong
	}
	return r.ctx.Err()
}

// withoutContent describes an error for a log. The engine's reasons can quote a document.
func withoutContent(err error) string {
	if refusal, ok := errors.AsType[*es.Error](err); ok {
		return fmt.Sprintf("%d %s", refusal.Status, refusal.Type)
	}
	return err.Error()
}
