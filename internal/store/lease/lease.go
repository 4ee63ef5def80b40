// Package lease runs one job of a registry at a time, such as a split.
package lease

import (
	"context"
	"errors"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard/lock"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
)

const length = 10 * time.Second

// ErrHeld means that a process that is alive is doing the job.
var ErrHeld = fault.Unsent(errors.New("another process holds its lease"))

// Do runs work under the job's lease, with a context that ends if that is lost.
// It waits long enough to take the lease from a holder that has died.
func Do(ctx context.Context, client *elastic.Client, registry ownindex.Header, job string, work func(context.Context) error) error {
	locker, err := lock.New(ctx, client, lock.Config{Index: registry.LockIndex(), Lease: length})
	if err != nil {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, length+length/5)
	defer stop()
	held, err := locker.Lock(waiting, job)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return ErrHeld
	}
	if err != nil {
		return err
	}
	defer func() {
		// If this fails, the lease runs out by itself.
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer stop()
		_ = held.Unlock(ctx)
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(held.Context(), cancel)()
	return work(ctx)
}
