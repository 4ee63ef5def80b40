package guard

import (
	"time"

	"github.com/createonce/createonce/internal/driver"
)

// SetWorld replaces the guard's wall clock, nonces and jitter.
func (g *Guard) SetWorld(now func() time.Time, noncePrefix string, seed uint64) {
	g.driver.SetWorld(driver.World{Now: now, NoncePrefix: noncePrefix, Seed: seed})
}

// ExpectDuplicates puts the guard in the state that a run of duplicates would: found where they
// were asked for, so that it guesses, or elsewhere, so that it reads the claim first.
func (g *Guard) ExpectDuplicates(whereAsked bool) { g.driver.Expect(whereAsked) }
