package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Lock is a lock that has been taken. Call Unlock when you are done, even if it was lost.
type Lock struct {
	acquisition acquisition
	fence       int64
	ctx         context.Context
	end         context.CancelCauseFunc
	expiry      *time.Timer
	renewed     chan struct{} // closed when renewal has stopped
	version     es.Version    // belongs to renewal until then

	unlock    sync.Once
	unlockErr error
}

var errUnlocked = errors.New("the lock was released")

// trusted is how long after sending a write its holder counts on it. A waiter starts its clock later,
// and the margin allows for that clock running faster.
func (l *Locker) trusted() time.Duration { return l.lease - l.lease/10 }

func hold(ctx context.Context, a acquisition, version es.Version, sent time.Time) (*Lock, error) {
	left := a.trusted() - time.Since(sent)
	if left <= 0 {
		return nil, fault.Uncertain(errors.New("the lease ran out before the lock was acknowledged"))
	}
	// The pair (term, sequence number) only rises.
	const sequenceBits = 44
	l := &Lock{acquisition: a, fence: version.PrimaryTerm<<sequenceBits + version.SeqNo, version: version, renewed: make(chan struct{})}
	l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.expiry = time.AfterFunc(left, func() { l.end(ErrLost) })
	go l.keepRenewing(sent)
	return l, nil
}

// Context ends before anyone else can take the lock: at Unlock, or with the cause ErrLost when the
// lease could not be renewed in time. Do the protected work under it.
func (l *Lock) Context() context.Context { return l.ctx }

// Fence is higher than that of every earlier holder of this lock.
func (l *Lock) Fence() int64 { return l.fence }

func (l *Lock) keepRenewing(lastSent time.Time) {
	defer close(l.renewed)
	defer l.expiry.Stop()
	a := &l.acquisition
	for failures := 0; ; {
		wait := a.lease/3 - time.Since(lastSent)
		if failures > 0 {
			wait = min(fault.Backoff(failures, a.jitter()), a.lease/10)
		}
		if fault.Sleep(l.ctx, wait) != nil {
			return
		}
		sent := time.Now()
		if sent.Sub(lastSent) >= a.trusted() { // after a pause, this can run before the timer
			l.end(ErrLost)
			return
		}
		version, err := a.put(l.ctx, a.name, a.owner, a.lease, l.version)
		if err == nil {
			l.version, lastSent, failures = version, sent, 0
			l.expiry.Reset(a.trusted() - time.Since(sent))
			continue
		}
		if failures++; fault.Classify(err) == fault.Conflict && errors.Is(l.catchUp(l.ctx), ErrLost) {
			l.end(ErrLost)
		}
	}
}

// catchUp follows a conflict, which may be with a renewal of this holder's whose reply was lost.
func (l *Lock) catchUp(ctx context.Context) error {
	held, err := l.acquisition.read(ctx, l.acquisition.name)
	switch {
	case err != nil:
		return err
	case held == nil || held.Owner != l.acquisition.owner:
		return ErrLost
	}
	l.version = held.version
	return fault.Uncertain(errors.New("a renewal crossed this write"))
}

// Unlock ends the lock's context and frees the lock. It never frees another holder's.
//
// It returns ErrLost if the lock had been lost. After any other error the lock frees itself when its
// lease runs out. Further calls return the first one's result.
func (l *Lock) Unlock(ctx context.Context) error {
	l.unlock.Do(func() {
		l.end(errUnlocked)
		<-l.renewed
		err := l.free(ctx)
		switch {
		case errors.Is(err, ErrLost), errors.Is(context.Cause(l.ctx), ErrLost):
			l.unlockErr = fmt.Errorf("unlock %q: %w", l.acquisition.name, ErrLost)
		case err != nil:
			l.unlockErr = fmt.Errorf("unlock %q: %w", l.acquisition.name, fault.Public(err))
		}
	})
	return l.unlockErr
}

func (l *Lock) free(ctx context.Context) error {
	a := &l.acquisition
	mayHaveLanded := false
	for waits, began := 0, time.Now(); ; waits++ {
		err := a.remove(ctx, a.name, l.version)
		class := fault.Classify(err)
		mayHaveLanded = mayHaveLanded || class == fault.Unknown || class == fault.Throttled
		if class == fault.Conflict {
			err = l.catchUp(ctx)
		}
		if errors.Is(err, ErrLost) && mayHaveLanded {
			return nil
		}
		if !fault.Classify(err).Transient() || time.Since(began) > a.lease || fault.Sleep(ctx, fault.Backoff(waits, a.jitter())) != nil {
			return err
		}
	}
}
