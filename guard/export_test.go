package guard

import (
	"time"

	"github.com/createonce/createonce/internal/driver"
)

// SetWorld replaces the guard's wall clock, its nonces and the order in which its workers run.
func (g *Guard) SetWorld(now func() time.Time, noncePrefix string, yield func(rank int)) {
	g.driver.SetWorld(driver.World{Now: now, NoncePrefix: noncePrefix, Yield: yield, Resume: yield})
}

// ExpectDuplicates puts the guard in the state that a run of duplicates would: found where they
// were asked for, so that it guesses, or elsewhere, so that it reads the claim first.
func (g *Guard) ExpectDuplicates(whereAsked bool) { g.driver.Expect(whereAsked) }
