// Package memo remembers answers for a short time, and lets concurrent callers share one request.
package memo

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// sweepAbove is the size past which a load first clears out the expired entries.
const sweepAbove = 1024

// Answer is what a load gave for one key.
type Answer[V any] struct {
	Value V
	Err   error
}

// Memo caches the answers of Load or LoadAll. An answer that is used in the last quarter of its
// lifetime is renewed in the background, so a busy caller never waits.
type Memo[V any] struct {
	Lifetime time.Duration
	Load     func(ctx context.Context, key string) (V, error)
	// LoadAll, if set, takes Load's place. It is also given each key's last value, however old.
	LoadAll func(ctx context.Context, keys []string, last []V) []Answer[V]

	mu      sync.Mutex
	entries map[string]*entry[V]
	sweepAt int
}

type entry[V any] struct {
	Answer[V]
	expires time.Time
	load    *load[V] // the newest one under way
	at      int      // this entry's position in it
}

type load[V any] struct {
	keys    []string
	last    []V
	answers []Answer[V]
	done    chan struct{}
	waiting int // guarded by the memo's mutex
	cancel  context.CancelFunc
}

// Get returns an answer that arrived less than Lifetime ago. A transient error is not remembered.
// Given a context that has ended, it answers from memory or not at all.
func (m *Memo[V]) Get(ctx context.Context, key string) (V, error) {
	answer := m.get(ctx, []string{key}, false)[0]
	return answer.Value, answer.Err
}

// Peek returns an answer only if it is in memory. Like Get, it starts a renewal when one is due.
func (m *Memo[V]) Peek(ctx context.Context, key string) (answer Answer[V], ok bool) {
	m.mu.Lock()
	e := m.entries[key]
	var left time.Duration
	if e != nil {
		answer, left = e.Answer, time.Until(e.expires)
	}
	isDue := left > 0 && left < m.Lifetime/4 && e.load == nil
	m.mu.Unlock()
	if isDue {
		for _, w := range m.lookUp(ctx, []string{key}, false, make([]Answer[V], 1)) {
			m.leave(w.load) // it has expired meanwhile
		}
	}
	return answer, left > 0
}

// GetAll is Get for several different keys, which share a load.
func (m *Memo[V]) GetAll(ctx context.Context, keys []string) []Answer[V] {
	return m.get(ctx, keys, false)
}

// Reload is GetAll, with answers from a load that begins now.
func (m *Memo[V]) Reload(ctx context.Context, keys []string) []Answer[V] {
	return m.get(ctx, keys, true)
}

// Forget makes the next Get of key load it again.
func (m *Memo[V]) Forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil {
		e.expires = time.Time{}
	}
}

// wait is one key that a caller needs from a load.
type wait[V any] struct {
	load     *load[V]
	from, to int
}

func (m *Memo[V]) get(ctx context.Context, keys []string, reload bool) []Answer[V] {
	answers := make([]Answer[V], len(keys))
	for _, w := range m.lookUp(ctx, keys, reload, answers) {
		select {
		case <-w.load.done:
			answers[w.to] = w.load.answers[w.from]
		case <-ctx.Done():
			answers[w.to].Err = fault.Unsent(ctx.Err())
			m.leave(w.load)
		}
	}
	return answers
}

// lookUp fills in the answers that it has, and starts one load for the keys that need one.
func (m *Memo[V]) lookUp(ctx context.Context, keys []string, reload bool, answers []Answer[V]) (waits []wait[V]) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep(now)
	var next *load[V]
	for i, key := range keys {
		e := m.entries[key]
		valid := e != nil && !reload && now.Before(e.expires)
		if !valid && ctx.Err() != nil {
			answers[i].Err = fault.Unsent(ctx.Err())
			continue
		}
		if e == nil {
			e = &entry[V]{}
			m.entries[strings.Clone(key)] = e // the key may be part of a large request
		}
		if reload || e.load == nil && e.expires.Sub(now) < m.Lifetime/4 {
			if next == nil {
				next = &load[V]{done: make(chan struct{})}
			}
			e.load, e.at = next, len(next.keys)
			next.keys, next.last = append(next.keys, key), append(next.last, e.Value)
		}
		if valid {
			answers[i] = e.Answer
			continue
		}
		e.load.waiting++
		waits = append(waits, wait[V]{e.load, e.at, i})
	}
	if next != nil {
		ctx, next.cancel = context.WithCancel(context.WithoutCancel(ctx))
		go m.run(ctx, next)
	}
	return waits
}

func (m *Memo[V]) sweep(now time.Time) {
	if m.entries == nil {
		m.entries = map[string]*entry[V]{}
	}
	if len(m.entries) > max(m.sweepAt, sweepAbove) {
		maps.DeleteFunc(m.entries, func(_ string, e *entry[V]) bool { return e.load == nil && !now.Before(e.expires) })
		m.sweepAt = 2 * len(m.entries)
	}
}

func (m *Memo[V]) run(ctx context.Context, l *load[V]) {
	defer close(l.done)
	defer l.cancel()
	if m.LoadAll != nil {
		l.answers = m.LoadAll(ctx, l.keys, l.last)
	} else {
		l.answers = make([]Answer[V], len(l.keys))
		for i, key := range l.keys {
			l.answers[i].Value, l.answers[i].Err = m.Load(ctx, key)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, e := range m.detach(l) {
		if e != nil && !fault.Classify(l.answers[i].Err).Transient() {
			e.Answer, e.expires = l.answers[i], time.Now().Add(m.Lifetime)
		}
	}
}

// detach returns the entries that still expect their answer from l, and nil for the others.
func (m *Memo[V]) detach(l *load[V]) []*entry[V] {
	entries := make([]*entry[V], len(l.keys))
	for i, key := range l.keys {
		if e := m.entries[key]; e != nil && e.load == l {
			entries[i], e.load = e, nil
		}
	}
	return entries
}

// leave cancels a load when its last caller has gone.
func (m *Memo[V]) leave(l *load[V]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l.waiting--
	if l.waiting == 0 {
		l.cancel()
		m.detach(l)
	}
}
