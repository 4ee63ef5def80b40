package fault

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	shortest = 10 * time.Millisecond
	longest  = time.Second
)

// Backoff returns the wait after the given number of earlier waits. jitter is in [0, 1).
func Backoff(earlier int, jitter float64) time.Duration {
	ceiling := min(shortest<<min(earlier, 10), longest)
	return ceiling/2 + time.Duration(jitter*float64(ceiling/2))
}

// Jitter scatters neighbouring numbers over [0, 1). It is not random, so that a simulation can be replayed.
func Jitter(x uint64) float64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	x *= goldenRatio
	x ^= x >> 32
	x *= goldenRatio
	return float64(x>>11) / (1 << 53)
}

// Sleep waits until d has passed or ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Retry repeats an idempotent step while it fails transiently, for at most patience.
func Retry(ctx context.Context, patience time.Duration, step func() error) error {
	deadline := time.Now().Add(patience)
	for waits := 0; ; waits++ {
		err := step()
		if !Classify(err).Transient() || time.Now().After(deadline) {
			return err
		}
		ended := Sleep(ctx, Backoff(waits, Jitter(uint64(time.Now().UnixNano()))))
		switch {
		case ended == nil:
		case errors.Is(err, ended):
			return err
		default:
			return EndedAfter(ended, err)
		}
	}
}

// EndedAfter adds to the end of a caller's context the last reason, if any, why its call was still retrying.
func EndedAfter(why, cause error) error {
	if cause == nil || errors.Is(cause, why) {
		return why
	}
	return fmt.Errorf("%w, after: %w", why, cause)
}
