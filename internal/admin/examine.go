package admin

import (
	"context"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// Problem is what is wrong with an ID.
type Problem string

// The problems. An ID has at most one.
const (
	Duplicate  Problem = "duplicate"  // it has several documents
	Unclaimed  Problem = "unclaimed"  // it has a document and no claim
	Misclaimed Problem = "misclaimed" // its one covered document is not where its claim says
	Orphan     Problem = "orphan"     // it has a claim and no document
	Expired    Problem = "expired"    // an orphan whose index has been deleted
)

// Finding is one ID with a problem.
type Finding struct {
	Problem Problem
	ID      string
	Copies  []protocol.Place
	Claim   *protocol.Claim
	// Retired is a copy that the claim leads to, in an index that is no longer covered. Beside a covered
	// copy it does not count, as it is what a reindex or a shrink has left behind.
	Retired *protocol.Place

	outdated  bool      // the claim's index is gone, not covered, or younger than the claim
	claimed   int       // which of Copies the claim leads to, or -1
	claimRead time.Time // no later than the reads that the finding rests on
}

// mayLoseClaim reports whether the claim may be taken from its place. That is release C, so no write
// that it authorised may still be under way.
func (a *Admin) mayLoseClaim(f *Finding) bool {
	return f.Claim == nil || f.Claim.Expired(a.registry.Horizon(), f.claimRead)
}

// mayMoveClaim reports whether the claim may be pointed at a copy elsewhere. An outdated one need not
// wait, since a late write to its place would be a second copy either way.
func (a *Admin) mayMoveClaim(f *Finding) bool { return f.outdated || a.mayLoseClaim(f) }

// expiry says from when a claim may be taken from its place.
func (a *Admin) expiry(claim *protocol.Claim) string {
	return claim.At.Add(a.registry.Horizon() + time.Second).UTC().Format(time.RFC3339)
}

// examine reads everything about each ID. A finding with no Problem means that all is well.
func (a *Admin) examine(ctx context.Context, ids []string) (findings []Finding, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	err = fault.Retry(ctx, patience, func() (err error) {
		findings, err = a.examineOnce(ctx, ids)
		return err
	})
	return findings, err
}

func (a *Admin) examineOnce(ctx context.Context, ids []string) ([]Finding, error) {
	began := time.Now()
	claimed, err := a.readClaimed(ctx, ids)
	if err != nil {
		return nil, err
	}
	copies, err := a.liveCopies(ctx, ids)
	if err != nil {
		return nil, err
	}
	covered, err := a.coveredNow(ctx, claimed)
	if err != nil {
		return nil, err
	}
	findings := make([]Finding, len(ids))
	for i, id := range ids {
		f := &findings[i]
		*f = Finding{ID: id, Claim: claimed[i].claim, claimed: -1, claimRead: began}
		if f.Claim == nil || !a.covered.Find(f.Claim.Index).Closed {
			f.Copies = copies[i]
			f.judge(claimed[i].doc, covered)
		}
	}
	return findings, a.dropWritten(ctx, findings)
}

// coveredNow lists the indices again if a claim leads to one that is not known, as it may be new.
func (a *Admin) coveredNow(ctx context.Context, claimed []atClaim) (names.Indices, error) {
	isUnknown := func(at atClaim) bool {
		return at.claim != nil && at.doc.Presence != protocol.IndexGone && !a.covered.Find(at.doc.Index).Exists()
	}
	if !slices.ContainsFunc(claimed, isUnknown) {
		return a.covered, nil
	}
	state, err := a.registry.State(ctx)
	if err != nil {
		return nil, err
	}
	return names.List(ctx, a.client, state.Indices)
}

// atClaim is an ID's claim, if it has one, and what its place holds.
type atClaim struct {
	claim *protocol.Claim
	doc   protocol.Sighting
}

// readClaimed passes over the places in closed indices.
func (a *Admin) readClaimed(ctx context.Context, ids []string) ([]atClaim, error) {
	all := make([]atClaim, len(ids))
	var (
		lookups   []store.Lookup
		positions []int
	)
	for i, read := range a.store.ReadClaims(ctx, ids) {
		if read.Err != nil {
			return nil, read.Err
		}
		if !read.Exists() {
			continue
		}
		all[i].claim = &read.Claim
		if !a.covered.Find(read.Index).Closed {
			lookups, positions = append(lookups, store.Lookup{ID: read.ID, Place: read.Place}), append(positions, i)
		}
	}
	for n, found := range a.store.ReadPlaces(ctx, lookups, protocol.WithRouting) {
		if found.Err != nil {
			return nil, found.Err
		}
		all[positions[n]].doc = found.Sighting
	}
	return all, nil
}

func (f *Finding) judge(atClaim protocol.Sighting, covered names.Indices) {
	index := covered.Find(atClaim.Index)
	switch {
	case f.Claim == nil:
	case atClaim.Presence != protocol.Present:
		f.outdated = atClaim.Presence == protocol.IndexGone || !index.Exists() || f.Claim.Predates(index.Created)
	case !index.Exists() && len(f.Copies) > 0:
		f.outdated, f.Retired = true, &atClaim.Place
	default:
		f.markClaimed(atClaim, covered)
	}
	switch {
	case len(f.Copies) > 1:
		f.Problem = Duplicate
	case f.claimed >= 0, f.Claim == nil && len(f.Copies) == 0:
	case f.Claim == nil:
		f.Problem = Unclaimed
	case len(f.Copies) == 1:
		f.Problem = Misclaimed
	case atClaim.Presence == protocol.IndexGone:
		f.Problem = Expired
	case !f.Claim.Tombstone.Set: // otherwise the claim is there to remember a delete
		f.Problem = Orphan
	}
}

// dropWritten clears the findings whose document a live writer has stored since its claim, or its place, was read.
func (a *Admin) dropWritten(ctx context.Context, findings []Finding) error {
	var (
		suspects []*Finding
		ids      []string
	)
	for i := range findings {
		if f := &findings[i]; f.Problem == Misclaimed || f.Problem == Unclaimed {
			suspects, ids = append(suspects, f), append(ids, f.ID)
		}
	}
	claimed, err := a.readClaimed(ctx, ids)
	for i, now := range claimed {
		f := suspects[i]
		if now.doc.Presence == protocol.Present && a.covered.SameData(now.doc.Index, f.Copies[0].Index) {
			f.Problem, f.Claim, f.claimed = "", now.claim, 0
		}
	}
	return err
}

// markClaimed finds the copy that the claim leads to, and adds it if the search could not see it yet.
func (f *Finding) markClaimed(seen protocol.Sighting, covered names.Indices) {
	f.claimed = slices.IndexFunc(f.Copies, func(p protocol.Place) bool { return covered.SameData(p.Index, seen.Index) && p.Routing == seen.Routing })
	if f.claimed < 0 {
		f.claimed = len(f.Copies)
		f.Copies = append(f.Copies, protocol.Place{Index: seen.Index, Routing: seen.Routing, Stream: f.Claim.Stream})
	}
}

// liveCopies returns, for each ID, the copies that a search finds and that are still there.
// The two sides of a shrink count as one.
func (a *Admin) liveCopies(ctx context.Context, ids []string) ([][]protocol.Place, error) {
	copies, err := a.store.Copies(ctx, ids)
	if err != nil {
		return nil, err
	}
	var (
		lookups []store.Lookup
		owners  []int
	)
	for i, places := range copies {
		for _, place := range places {
			lookups, owners = append(lookups, store.Lookup{ID: ids[i], Place: place}), append(owners, i)
		}
	}
	live := make([][]protocol.Place, len(ids))
	for n, found := range a.store.ReadIndices(ctx, lookups, protocol.WithRouting) {
		if found.Err != nil {
			return nil, found.Err
		}
		place, known := lookups[n].Place, &live[owners[n]]
		isTwin := func(p protocol.Place) bool {
			return p.Routing == place.Routing && a.covered.SameData(p.Index, place.Index)
		}
		if found.IsAt(place) && !slices.ContainsFunc(*known, isTwin) {
			*known = append(*known, place)
		}
	}
	return live, nil
}
