package admin

import (
	"context"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/places"
)

// Problem is what is wrong with an ID.
type Problem string

// The problems. An ID has at most one.
const (
	Duplicate  Problem = "duplicate"  // it has several documents
	Unclaimed  Problem = "unclaimed"  // it has a document and no claim
	Misclaimed Problem = "misclaimed" // its one document is not where its claim says
	Orphan     Problem = "orphan"     // it has a claim and no document
	Expired    Problem = "expired"    // an orphan whose index has been deleted
)

// Finding is one ID with a problem.
type Finding struct {
	Problem Problem
	ID      string
	Copies  []claims.Place
	Claim   *claims.Claim

	claimed   int       // which of Copies the claim leads to, or -1
	claimRead time.Time // no later than the reads that the finding rests on
}

// examine reads everything about one ID. A finding with no Problem means that all is well.
func (a *Admin) examine(ctx context.Context, id string) (f Finding, err error) {
	err = fault.Retry(ctx, patience, func() (err error) {
		f, err = a.examineOnce(ctx, id)
		return err
	})
	return f, err
}

func (a *Admin) examineOnce(ctx context.Context, id string) (f Finding, err error) {
	f = Finding{ID: id, claimed: -1, claimRead: time.Now()}
	if f.Claim, err = a.claims.Read(ctx, id); err != nil {
		return f, err
	}
	var atClaim places.Sighting
	if f.Claim != nil {
		if a.covered.Find(f.Claim.Index).Closed {
			return Finding{}, nil
		}
		if atClaim, err = a.places.Read(ctx, id, f.Claim.Place, false); err != nil {
			return f, err
		}
	}
	if f.Copies, err = a.liveCopies(ctx, id); err != nil {
		return f, err
	}
	if atClaim.Presence == places.Present {
		f.markClaimed(atClaim, a.covered)
	}
	switch {
	case len(f.Copies) > 1:
		f.Problem = Duplicate
	case f.claimed >= 0, f.Claim == nil && len(f.Copies) == 0:
	case f.Claim == nil:
		f.Problem = Unclaimed
	case len(f.Copies) == 1:
		f.Problem = Misclaimed
	case atClaim.Presence == places.IndexGone:
		f.Problem = Expired
	default:
		f.Problem = Orphan
	}
	if f.Problem == Misclaimed || f.Problem == Unclaimed {
		// A live writer may have stored the document since the claim, or its place, was read.
		return a.unlessWritten(ctx, f)
	}
	return f, nil
}

func (a *Admin) unlessWritten(ctx context.Context, f Finding) (Finding, error) {
	claim, err := a.claims.Read(ctx, f.ID)
	if err != nil || claim == nil {
		return f, err
	}
	seen, err := a.places.Read(ctx, f.ID, claim.Place, false)
	if seen.Presence == places.Present && a.covered.SameData(seen.Index, f.Copies[0].Index) {
		return Finding{}, nil
	}
	return f, err
}

// markClaimed finds the copy that the claim leads to, and adds it if the search could not see it yet.
func (f *Finding) markClaimed(seen places.Sighting, covered names.Indices) {
	f.claimed = slices.IndexFunc(f.Copies, func(p claims.Place) bool { return covered.SameData(p.Index, seen.Index) && p.Routing == seen.Routing })
	if f.claimed < 0 {
		f.claimed = len(f.Copies)
		f.Copies = append(f.Copies, claims.Place{Index: seen.Index, Routing: seen.Routing, Stream: f.Claim.Stream})
	}
}

// liveCopies returns the copies that a search finds and that are still there.
// The two sides of a shrink count as one.
func (a *Admin) liveCopies(ctx context.Context, id string) (live []claims.Place, err error) {
	copies, err := a.finder.Copies(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, place := range copies {
		if slices.ContainsFunc(live, func(p claims.Place) bool {
			return p.Routing == place.Routing && a.covered.SameData(p.Index, place.Index)
		}) {
			continue
		}
		seen, err := a.readCopy(ctx, id, place, false)
		if err != nil {
			return nil, err
		}
		if seen.IsAt(place) {
			live = append(live, place)
		}
	}
	return live, nil
}

// readCopy reads one index only, even in a data stream.
func (a *Admin) readCopy(ctx context.Context, id string, place claims.Place, withSource bool) (places.Sighting, error) {
	return a.places.Read(ctx, id, claims.Place{Index: place.Index, Routing: place.Routing}, withSource)
}
