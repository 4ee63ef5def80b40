package lock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/internal/testing/simnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// contest is three clients with different leases that each take one lock twice.
type contest struct {
	*simnet.Net
	t      *testing.T
	seed   uint64
	random *rand.Rand

	mu    sync.Mutex
	taken []*Lock // in the order in which they were taken
}

func TestSimulation(t *testing.T) {
	schedules := uint64(1000)
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		schedules = 100
	}
	lost := 0
	for seed := range schedules {
		synctest.Test(t, func(t *testing.T) {
			c := &contest{Net: simnet.New(), t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
			c.run()
			for _, lock := range c.taken {
				if context.Cause(lock.Context()) == ErrLost { //nolint:errorlint // The cause is that very value.
					lost++
				}
			}
		})
	}
	require.Positive(t, lost, "no schedule made a holder lose its lock")
}

func (c *contest) run() {
	ctx, cancel := context.WithCancel(c.t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	for i, lease := range []time.Duration{2 * time.Second, 7 * time.Second, 20 * time.Second} {
		name := string(rune('A' + i))
		c.Direct.Store(true)
		locker, err := New(ctx, c.Client(name), Config{Lease: lease})
		require.NoError(c.t, err)
		c.Direct.Store(false)
		nonces := 0
		locker.nonce = func() string { nonces++; return fmt.Sprint(name, nonces) }
		locker.jitter = rand.New(rand.NewPCG(c.seed, uint64(i+1))).Float64
		clients.Go(func() { c.compete(ctx, locker) })
		c.Settle()
	}
	c.AfterMove = c.check
	const faultyMoves, allMoves, turns = 150, 20_000, 6
	for moves := 0; len(c.locks()) < turns; moves++ {
		if moves == allMoves {
			c.t.Fatalf("seed %d: the lock is stuck\n%s", c.seed, c.Trace())
		}
		c.move(moves < faultyMoves)
	}
}

func (c *contest) compete(ctx context.Context, locker *Locker) {
	for range 2 {
		lock, err := locker.Lock(ctx, "job")
		if err != nil {
			return
		}
		c.mu.Lock()
		c.taken = append(c.taken, lock)
		c.mu.Unlock()
		select {
		case <-time.After(5*time.Second + time.Microsecond):
		case <-ctx.Done():
		}
		_ = lock.Unlock(ctx)
	}
}

func (c *contest) locks() []*Lock {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.taken)
}

func (c *contest) check() {
	locks := c.locks()
	for i := 1; i < len(locks); i++ {
		if locks[i-1].Context().Err() == nil {
			c.t.Fatalf("seed %d: two holders at once\n%s", c.seed, c.Trace())
		}
		if locks[i].Fence() <= locks[i-1].Fence() {
			c.t.Fatalf("seed %d: the fence did not rise\n%s", c.seed, c.Trace())
		}
	}
}

func (c *contest) move(faulty bool) {
	ops := c.Ops()
	if len(ops) == 0 {
		c.Advance(300 * time.Millisecond)
		return
	}
	op, roll := ops[c.random.IntN(len(ops))], c.random.IntN(14)
	switch {
	case !faulty:
		c.Answer(op)
	case roll == 0:
		c.Advance(time.Duration(c.random.IntN(4000)) * time.Millisecond)
	case roll == 1:
		c.Disconnect(op)
	case roll == 2:
		c.Drop(op)
	case roll == 3 && op.Awaited():
		c.Refuse(op, http.StatusTooManyRequests)
	case roll == 4 && op.IsWrite():
		c.Copy(op)
	case roll < 7 && c.CanLose(op):
		c.FailOver(op)
	case !op.Landed:
		c.Land(op)
	default:
		c.Answer(op)
	}
}

func TestTryLockTakesOverOnlyAfterWatchingForTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := memengine.New()
		locker, err := New(t.Context(), engine.Client(), Config{Lease: time.Second})
		require.NoError(t, err)
		engine.Do(http.MethodPost, "/createonce-locks/_bulk", `{"create":{"_id":"job"}}`+"\n"+`{"owner":"dead","lease_ms":60000}`+"\n")

		time.Sleep(time.Hour) // the document's age counts for nothing
		for range 2 {
			_, err = locker.TryLock(t.Context(), "job")
			require.ErrorIs(t, err, ErrHeld)
			time.Sleep(31 * time.Second)
		}
		lock, err := locker.TryLock(t.Context(), "job")
		require.NoError(t, err)

		time.Sleep(time.Minute)
		require.NoError(t, lock.Context().Err(), "it is renewed")
		require.NoError(t, lock.Unlock(t.Context()))
		require.NoError(t, lock.Unlock(t.Context()))
		require.Error(t, lock.Context().Err())
		require.Empty(t, engine.Holdings("*", "job"))
	})
}
