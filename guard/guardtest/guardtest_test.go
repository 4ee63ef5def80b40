package guardtest_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/guard/guardtest"
	"github.com/createonce/createonce/guard/lock"
	"github.com/createonce/createonce/resolver"
)

func order(id string) guard.Request { return guard.Request{ID: id, Index: "orders", Body: `{"n":1}`} }

func TestAnIDStaysWhereItWasFirstStored(t *testing.T) {
	engine := guardtest.New(t)
	for _, step := range []struct {
		index   string
		outcome guard.Outcome
	}{{"orders-1", guard.Created}, {"orders-2", guard.Located}} {
		engine.RollOver("orders", step.index)
		results, err := engine.Guard(guard.Config{}).CreateOrLocateAll(t.Context(), []guard.Request{order("a"), order(step.index)})
		require.NoError(t, err)
		require.Equal(t, step.outcome, results[0].Outcome)
		require.Equal(t, step.index, results[1].Index)
	}
	require.Equal(t, []guardtest.Document{{Index: "orders-1", Source: `{"n":1}`}}, engine.Documents("a"))

	engine.DeleteIndex("orders-1")
	_, err := engine.Guard(guard.Config{}).CreateOrLocate(t.Context(), order("a"))
	require.ErrorIs(t, err, guard.ErrPending, "a late write could still make that index again")
}

func TestEachFaultGivesItsClassToItsIDAlone(t *testing.T) {
	for fault, class := range map[guardtest.Fault]error{
		guardtest.Reject: guard.ErrRejected, guardtest.Throttle: guard.ErrTemporary, guardtest.Forbid: nil,
	} {
		engine := guardtest.New(t, "orders")
		g := engine.Guard(guard.Config{})
		engine.Inject("b", fault)
		results, err := g.CreateOrLocateAll(t.Context(), []guard.Request{order("a"), order("b"), order("c")})
		require.Error(t, err)
		for _, other := range []error{guard.ErrRejected, guard.ErrTemporary, guard.ErrUnknown} {
			require.Equal(t, errors.Is(class, other), errors.Is(results[1].Err, other), results[1].Err)
		}
		require.Equal(t, guard.Created, results[0].Outcome)
		require.Equal(t, guard.Created, results[2].Outcome)
		require.Empty(t, engine.Documents("b"))

		engine.Heal()
		result, err := g.CreateOrLocate(t.Context(), order("b"))
		require.NoError(t, err)
		require.Equal(t, guard.Created, result.Outcome)
	}
}

func TestALostReplyHidesAWriteThatWasApplied(t *testing.T) {
	engine := guardtest.New(t)
	g := engine.Guard(guard.Config{})
	engine.Inject("a", guardtest.LoseReply)

	result, err := g.CreateOrLocate(t.Context(), order("a"))
	require.NoError(t, err)
	require.Equal(t, guard.Located, result.Outcome)

	_, err = g.Update(t.Context(), "a", func(resolver.Document) (any, error) { return `{"n":2}`, nil })
	require.ErrorIs(t, err, guard.ErrUnknown)
	require.JSONEq(t, `{"n":2}`, engine.Documents("a")[0].Source)

	require.NoError(t, g.Delete(t.Context(), "a"))
	require.Empty(t, engine.Documents("a"))
}

func TestLocksWork(t *testing.T) {
	locker, err := lock.New(t.Context(), guardtest.New(t).Client(), lock.Config{})
	require.NoError(t, err)
	held, err := locker.TryLock(t.Context(), "job")
	require.NoError(t, err)
	_, err = locker.TryLock(t.Context(), "job")
	require.ErrorIs(t, err, lock.ErrHeld)
	require.NoError(t, held.Unlock(t.Context()))
}
