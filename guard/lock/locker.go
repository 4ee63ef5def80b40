package lock

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
)

var (
	// ErrHeld means that someone else holds the lock. It matches ErrTemporary.
	ErrHeld = fault.Only(ErrTemporary, errors.New("the lock is held"))
	// ErrLost means that the lease ran out, so someone else may hold the lock. It matches ErrUnknown.
	ErrLost = fault.Only(ErrUnknown, errors.New("the lock was lost"))
)

// Every error of this package matches exactly one of these.
var (
	// ErrTemporary means that the lock is held, the engine was busy or away, or the context ended. Repeat the call.
	ErrTemporary = fault.ErrTemporary
	// ErrUnknown means that the work under the lock may have met another holder's. Find out what happened.
	ErrUnknown = fault.ErrUnknown
	// ErrStop means that a person must act.
	ErrStop = fault.ErrStop
)

const shortestLease = 100 * time.Millisecond

// Config adjusts a Locker. The zero value of each field selects its default.
type Config struct {
	// Index holds the locks. Do not delete it: fences would start again. The default is createonce-locks.
	Index string
	// Lease is how long this Locker's locks outlive a holder that dies. The default is 15 seconds.
	Lease time.Duration
}

// Locker takes locks. It is safe for concurrent use and needs no closing.
type Locker struct {
	store
	lease   time.Duration
	watches watches
	nonce   func() string
	jitter  func() float64
}

// New returns a Locker, and creates its index if that is missing.
func New(ctx context.Context, client *elastic.Client, config Config) (*Locker, error) {
	name, lease := cmp.Or(config.Index, "createonce-locks"), cmp.Or(config.Lease, 15*time.Second)
	switch {
	case client == nil:
		return nil, fault.Public(errors.New("lock: the client is nil"))
	case lease < shortestLease:
		return nil, fault.Public(fmt.Errorf("lock: Config.Lease is %v, and must be at least %v", lease, shortestLease))
	}
	index, err := ownindex.Locks.Open(ctx, es.New(client), name)
	if err != nil {
		return nil, fault.Public(err)
	}
	// A request that hangs must leave time for another within the lease.
	c := es.New(client).WithTimeout(min(lease/3, es.DefaultTimeout))
	return &Locker{
		store: store{c, index.Alias},
		lease: lease, nonce: cryptorand.Text, jitter: rand.Float64,
	}, nil
}

// TryLock takes the lock if it is free, and otherwise returns ErrHeld. It does not wait.
//
// A lock whose holder has died counts as free only once this Locker has seen it unchanged for a whole
// lease. So a program that tries once and exits should call Lock, with a timeout longer than the lease.
func (l *Locker) TryLock(ctx context.Context, name string) (*Lock, error) {
	a := &acquisition{Locker: l, name: name, owner: l.nonce()}
	lock, err := a.try(ctx)
	// A lost reply is worth a second look, or the lock could stay taken for nobody.
	if fault.Classify(err).Transient() && ctx.Err() == nil {
		lock, err = a.try(ctx)
	}
	return lock, fault.Public(err)
}

// Lock waits for the lock until ctx ends, and rides out an engine that is away. Waiters are served in
// no order. ctx bounds only the wait: once taken, the lock is held until Unlock.
func (l *Locker) Lock(ctx context.Context, name string) (*Lock, error) {
	a := &acquisition{Locker: l, name: name, owner: l.nonce()}
	for waits := 0; ; waits++ {
		lock, err := a.try(ctx)
		if !errors.Is(err, ErrHeld) && !fault.Classify(err).Transient() {
			return lock, fault.Public(err)
		}
		if ended := fault.Sleep(ctx, fault.Backoff(waits, l.jitter())); ended != nil {
			return nil, fault.Public(fmt.Errorf("%w, after: %w", ended, err))
		}
	}
}

// acquisition is one call's attempts at a lock.
type acquisition struct {
	*Locker
	name, owner string
}

func (a *acquisition) try(ctx context.Context) (*Lock, error) {
	if err := es.CheckID(a.name); err != nil {
		return nil, fmt.Errorf("lock name: %w", err)
	}
	lock, err := a.write(ctx, es.Version{})
	if fault.Classify(err) != fault.Conflict {
		return lock, err
	}
	held, err := a.read(ctx, a.name)
	switch {
	case err != nil:
		return nil, err
	case held == nil:
	case held.Owner == a.owner:
		// The reply was lost. Only an acknowledged write survives a failover, so write again.
		return a.orHeld(a.write(ctx, held.version))
	case a.watches.unchangedFor(a.name, held) < held.lease():
		return nil, fmt.Errorf("%w: %q", ErrHeld, a.name)
	default:
		if err := a.remove(ctx, a.name, held.version); err != nil {
			return a.orHeld(nil, err)
		}
	}
	return a.orHeld(a.write(ctx, es.Version{}))
}

func (a *acquisition) write(ctx context.Context, over es.Version) (*Lock, error) {
	sent := time.Now()
	version, err := a.put(ctx, a.name, a.owner, a.lease, over)
	if err != nil {
		return nil, err
	}
	return hold(ctx, *a, version, sent)
}

func (a *acquisition) orHeld(lock *Lock, err error) (*Lock, error) {
	if fault.Classify(err) == fault.Conflict {
		return nil, fmt.Errorf("%w: %q", ErrHeld, a.name)
	}
	return lock, err
}
