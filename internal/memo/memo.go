// Package memo remembers answers for a short time, and lets concurrent callers share one request.
package memo

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// sweepAbove is the size past which a new entry first clears out the expired ones.
const sweepAbove = 1024

// Memo caches the answers of Load.
type Memo[V any] struct {
	Lifetime time.Duration
	Load     func(ctx context.Context, key string) (V, error)

	mu      sync.Mutex
	entries map[string]*entry[V]
}

type entry[V any] struct {
	loaded chan struct{}
	value  V
	err    error

	// Guarded by the memo's mutex.
	expires time.Time // zero while loading
	waiting int
	cancel  context.CancelFunc
}

// Get returns an answer that arrived less than Lifetime ago. A transient error is not remembered.
// Given a context that has ended, it answers from memory or not at all.
func (m *Memo[V]) Get(ctx context.Context, key string) (none V, _ error) {
	now := time.Now()
	m.mu.Lock()
	e := m.entries[key]
	if e != nil && now.Before(e.expires) {
		m.mu.Unlock()
		return e.value, e.err
	}
	if ctx.Err() != nil {
		m.mu.Unlock()
		return none, fault.Unsent(ctx.Err())
	}
	if e == nil || e.expired(now) {
		e = m.startLoad(key, now)
	}
	e.waiting++
	m.mu.Unlock()

	select {
	case <-e.loaded:
		return e.value, e.err
	case <-ctx.Done():
		m.leave(key, e)
		return none, fault.Unsent(ctx.Err())
	}
}

// Forget makes the next Get of key load it again.
func (m *Memo[V]) Forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil && !e.expires.IsZero() {
		delete(m.entries, key)
	}
}

func (e *entry[V]) expired(now time.Time) bool { return !e.expires.IsZero() && !now.Before(e.expires) }

func (m *Memo[V]) startLoad(key string, now time.Time) *entry[V] {
	if m.entries == nil {
		m.entries = map[string]*entry[V]{}
	}
	if len(m.entries) > sweepAbove {
		maps.DeleteFunc(m.entries, func(_ string, e *entry[V]) bool { return e.expired(now) })
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := &entry[V]{loaded: make(chan struct{}), cancel: cancel}
	m.entries[key] = e
	go func() {
		defer cancel()
		value, err := m.Load(ctx, key)
		m.mu.Lock()
		defer m.mu.Unlock()
		e.value, e.err, e.expires = value, err, time.Now()
		if !fault.Classify(err).Transient() {
			e.expires = e.expires.Add(m.Lifetime)
		}
		close(e.loaded)
	}()
	return e
}

// leave cancels a load when its last caller has gone.
func (m *Memo[V]) leave(key string, e *entry[V]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e.waiting--; e.waiting == 0 && e.expires.IsZero() {
		e.cancel()
		delete(m.entries, key)
	}
}
