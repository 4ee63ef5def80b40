package memo_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/fault"
)

const lifetime, loadTime = time.Second, 100 * time.Millisecond

// counting answers with the number of its load.
func counting() *memo.Memo[int64] {
	var loads atomic.Int64
	return &memo.Memo[int64]{Lifetime: lifetime, Load: func(ctx context.Context, key string) (int64, error) {
		number := loads.Add(1)
		if key == "failing" {
			return number, fault.Uncertain(errors.New("no answer"))
		}
		return number, fault.Sleep(ctx, loadTime)
	}}
}

func get(t *testing.T, m *memo.Memo[int64]) int64 {
	value, err := m.Get(t.Context(), "key")
	assert.NoError(t, err)
	return value
}

func TestCallersShareALoadAndABusyOneNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := counting()
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { assert.EqualValues(t, 1, get(t, m)) })
		}
		callers.Wait()
		for range 100 {
			began := time.Now()
			get(t, m)
			require.Zero(t, time.Since(began))
			time.Sleep(loadTime / 2)
		}
		require.InDelta(t, 6, get(t, m), 1)
		time.Sleep(2 * lifetime)
	})
}

func TestOldOrFailedAnswerIsNotGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := counting()
		get(t, m)
		time.Sleep(lifetime)
		require.EqualValues(t, 2, get(t, m))
		m.Forget("key")
		require.EqualValues(t, 3, get(t, m))
		first, _ := m.Get(t.Context(), "failing")
		second, _ := m.Get(t.Context(), "failing")
		require.NotEqual(t, first, second)
	})
}

func TestReloadJoinsNoEarlierLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := counting()
		go get(t, m)
		time.Sleep(loadTime / 2)
		require.EqualValues(t, 2, m.Reload(t.Context(), []string{"key"})[0].Value)
		require.EqualValues(t, 2, get(t, m))
	})
}

func TestCallerThatLeavesHarmsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := counting()
		impatient, cancel := context.WithTimeout(t.Context(), loadTime/2)
		defer cancel()
		go func() {
			_, err := m.Get(impatient, "key")
			assert.Equal(t, fault.NotSent, fault.Classify(err))
		}()
		synctest.Wait()
		require.EqualValues(t, 1, get(t, m))
	})
}
