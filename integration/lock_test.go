//go:build unix

package integration

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/guard/lock"
)

func (s *site) locker(url string, lease time.Duration) *lock.Locker {
	locker, err := lock.New(s.t.Context(), clientFor(s.t, url), lock.Config{Index: s.name("~locks"), Lease: lease})
	require.NoError(s.t, err)
	return locker
}

func TestScenarioMismatchedLeases(t *testing.T) {
	s := newSite(t)
	const long, short = time.Minute, 5 * time.Second
	var cutOff atomic.Bool
	gateway := s.gateway(func(x *exchange) {
		if cutOff.Load() {
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	})
	a, err := s.locker(gateway, long).TryLock(t.Context(), "job")
	require.NoError(t, err)
	cutOff.Store(true)

	waiter := s.locker(s.url, short)
	_, err = waiter.TryLock(t.Context(), "job")
	require.ErrorIs(t, err, lock.ErrHeld)
	impatient, cancel := context.WithTimeout(t.Context(), 2*short)
	defer cancel()
	_, err = waiter.Lock(impatient, "job")
	require.ErrorIs(t, err, context.DeadlineExceeded)

	b, err := waiter.Lock(t.Context(), "job")
	require.NoError(t, err)
	require.ErrorIs(t, context.Cause(a.Context()), lock.ErrLost)
	require.Greater(t, b.Fence(), a.Fence())

	cutOff.Store(false)
	require.ErrorIs(t, a.Unlock(t.Context()), lock.ErrLost)
	require.Equal(t, short.Milliseconds(), s.do("GET /~locks/_doc/job").Get("_source.lease_ms").Int(), "the lock is still B's")
	require.NoError(t, b.Unlock(t.Context()))
}

func TestFrozenHolderIsFencedOff(t *testing.T) {
	s := newSite(t)
	holder := s.commandOf("examples/lockedjob", "-url", s.url, "-index", "~locks", "-lease", "6s", "-work", "1h").start()
	frozenFence, err := strconv.ParseInt(holder.prints(`fence (\d+)\n`), 10, 64)
	require.NoError(t, err)
	require.NoError(t, holder.Process.Signal(syscall.SIGSTOP))

	next, err := s.locker(s.url, time.Minute).Lock(t.Context(), "nightly-report")
	require.NoError(t, err)
	require.Greater(t, next.Fence(), frozenFence)

	require.NoError(t, holder.Process.Signal(syscall.SIGCONT))
	require.Contains(t, holder.exits(1).stderr.String(), lock.ErrLost.Error())
	require.NoError(t, next.Unlock(t.Context()), "the stale holder neither renewed nor unlocked")
}

func TestLockHasOneHolderAtATime(t *testing.T) {
	s := newSite(t)
	var (
		holders, lastFence atomic.Int64
		contenders         errgroup.Group
	)
	for range 6 {
		locker := s.locker(s.url, time.Minute)
		contenders.Go(func() error {
			for range 5 {
				held, err := locker.Lock(t.Context(), "a/b c")
				if err != nil {
					return err
				}
				assert.EqualValues(t, 1, holders.Add(1))
				assert.Less(t, lastFence.Swap(held.Fence()), held.Fence())
				time.Sleep(5 * time.Millisecond)
				holders.Add(-1)
				if err := held.Unlock(t.Context()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, contenders.Wait())
}
