package guard

import "time"

// SetWorld replaces the guard's wall clock, nonces and jitter.
func (g *Guard) SetWorld(now func() time.Time, nonce func() string, jitter func() float64) {
	g.world = world{now: now, nonce: nonce, jitter: jitter}
}

// ExpectDuplicates puts the guard in the state that a run of duplicates would.
func (g *Guard) ExpectDuplicates() { g.duplicates.share.Store(wholeShare) }
