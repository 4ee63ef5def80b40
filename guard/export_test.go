package guard

import (
	"hash/crc32"
	"time"

	"github.com/createonce/createonce/internal/driver"
)

// SetWorld replaces the guard's wall clock, its nonces and the order in which its workers run.
func (g *Guard) SetWorld(now func() time.Time, noncePrefix string, yield func(rank int)) {
	// Whole seconds, because the nanoseconds of virtual time depend on how goroutines were scheduled.
	seed := uint64(now().Unix())<<32 + uint64(crc32.ChecksumIEEE([]byte(noncePrefix)))
	g.driver.SetWorld(driver.World{Now: now, NoncePrefix: noncePrefix, JitterSeed: seed, Yield: yield, Resume: yield})
}

// ExpectDuplicates puts the guard in the state that a run of duplicates would: found where they
// were asked for, so that it guesses, or elsewhere, so that it reads the claim first.
func (g *Guard) ExpectDuplicates(whereAsked bool) { g.driver.Expect(whereAsked) }
