package guard

import (
	"context"
	"time"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/places"
)

// inspection is a claim, and what was then found at its place.
type inspection struct {
	claim *claims.Claim // nil if there is none
	places.Sighting
	began time.Time
	age   time.Duration // of the claim when the reads began, by wall clocks
}

// inspect returns without waiting. then must not wait either.
func (g *Guard) inspect(ctx context.Context, id string, withSource bool, then func(inspection, error)) {
	// The time is taken first: by a later one, the document could be stored since the read.
	began, wall := time.Now(), g.world.now()
	g.claims.StartRead(ctx, id, func(claim *claims.Claim, err error) {
		if err != nil || claim == nil {
			then(inspection{}, err)
			return
		}
		g.places.StartRead(ctx, id, claim.Place, withSource, func(seen places.Sighting, err error) {
			then(inspection{claim, seen, began, wall.Sub(claim.At)}, err)
		})
	})
}

func (g *Guard) awaitInspection(ctx context.Context, id string) (inspection, error) {
	type answer struct {
		found inspection
		err   error
	}
	answered := make(chan answer, 1)
	g.inspect(ctx, id, false, func(found inspection, err error) { answered <- answer{found, err} })
	select {
	case got := <-answered:
		return got.found, got.err
	case <-ctx.Done():
		return inspection{}, fault.Uncertain(ctx.Err())
	}
}
