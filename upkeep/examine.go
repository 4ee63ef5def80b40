package upkeep

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/internal/store/scope"
)

// evidence is all that has been read about one ID.
type evidence struct {
	Problem Problem
	Space   string // across which the ID is to be unique
	ID      string
	Copies  []protocol.Place
	Claim   *protocol.Claim
	// Retired is a copy that the claim leads to, in an index that is no longer covered. Beside a covered
	// copy it does not count, as it is what a reindex or a shrink has left behind.
	Retired *protocol.Place

	outdated  bool      // the claim's index is gone, not covered, or younger than the claim
	absent    bool      // the claim's place was read, and holds no document that counts
	overtaken bool      // a writer was at work on the ID during the reads
	claimed   int       // which of Copies the claim leads to, or -1
	claimRead time.Time // no later than the reads that the finding rests on
}

// mayLoseClaim reports whether the claim may be taken from its place. No write that it permitted
// may still be under way.
func (a *admin) mayLoseClaim(f *evidence) bool {
	return f.Claim == nil || f.Claim.Expired(a.registry.Horizon(), f.claimRead)
}

// mayMoveClaim reports whether the claim may be pointed at a copy elsewhere. An outdated one need not
// wait, since a late write to its place would be a second copy either way. Nor need a vacant one, unless it is marked.
func (a *admin) mayMoveClaim(f *evidence) bool {
	return f.outdated || a.mayLoseClaim(f) || f.Claim.Vacant && f.claimRead.Sub(f.Claim.Marked) >= a.registry.Horizon()
}

// expiry says from when a claim may be taken from its place.
func (a *admin) expiry(claim *protocol.Claim) string {
	return claim.At.Add(a.registry.Horizon() + time.Second).UTC().Format(time.RFC3339)
}

// examine reads everything about each ID. A finding with no Problem means that all is well.
func (a *admin) examine(ctx context.Context, ids []string) ([]evidence, error) {
	const attempts = 5
	findings, open := newEvidence(ids)
	for attempt := 0; len(open) > 0 && attempt < attempts; attempt++ {
		err := fault.Retry(ctx, patience, func() error {
			if err := a.look(ctx, open); err != nil {
				return err
			}
			return a.markOvertaken(ctx, open)
		})
		if err != nil {
			return nil, err
		}
		open = slices.DeleteFunc(open, func(f *evidence) bool { return !f.overtaken })
	}
	for _, f := range open {
		f.Problem = Moving
	}
	return findings, nil
}

func newEvidence(ids []string) ([]evidence, []*evidence) {
	findings := make([]evidence, len(ids))
	pointers := make([]*evidence, len(ids))
	for i, id := range ids {
		findings[i].ID, pointers[i] = id, &findings[i]
	}
	return findings, pointers
}

func idsOf(findings []*evidence) []string {
	ids := make([]string, len(findings))
	for i, f := range findings {
		ids[i] = f.ID
	}
	return ids
}

// look reads each claim, then its place, and then searches. A document that an operator moves is refreshed in its
// new index before it leaves the old one, so in this order one of the two reads sees it.
func (a *admin) look(ctx context.Context, findings []*evidence) error {
	began, ids := time.Now(), idsOf(findings)
	claimed, err := a.readClaimed(ctx, ids)
	if err != nil {
		return err
	}
	copies, err := a.liveCopies(ctx, ids)
	if err != nil {
		return err
	}
	covered, err := a.coveredNow(ctx, claimed)
	if err != nil {
		return err
	}
	for i, f := range findings {
		*f = evidence{Space: a.space, ID: f.ID, Claim: claimed[i].claim, claimed: -1, claimRead: began}
		if f.Claim == nil || !a.covered.Find(f.Claim.Index).Closed {
			f.Copies = copies[i]
			f.judge(claimed[i].doc, covered)
		}
	}
	return nil
}

// coveredNow lists the indices again if a claim leads to one that is not known, as it may be new.
func (a *admin) coveredNow(ctx context.Context, claimed []atClaim) (names.Indices, error) {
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
	own, _ := scope.List(state.Scopes).Find(a.space)
	spaces, err := scope.List{own}.ListSpaces(ctx, a.client)
	return spaces[a.space], err
}

// atClaim is an ID's claim, if it has one, and what its place holds.
type atClaim struct {
	claim *protocol.Claim
	doc   protocol.Sighting
}

// readClaimed passes over the places in closed indices.
func (a *admin) readClaimed(ctx context.Context, ids []string) ([]atClaim, error) {
	all := make([]atClaim, len(ids))
	var (
		lookups   []store.Lookup
		positions []int
	)
	// The engine is slow to refuse a read, so a missing index is asked about once. A stream's document may be in a later one.
	gone := map[string]bool{}
	isGone := func(place protocol.Place) bool {
		if place.Stream != "" || a.covered.Find(place.Index).Exists() {
			return false
		}
		if _, asked := gone[place.Index]; !asked {
			settings, err := a.store.Settings(ctx, place.Index)
			gone[place.Index] = err == nil && !settings.Exists()
		}
		return gone[place.Index]
	}
	for i, read := range a.readClaims(ctx, ids) {
		if read.Err != nil {
			return nil, read.Err
		}
		if !read.Exists() {
			continue
		}
		all[i].claim = &read.Claim
		switch {
		case a.covered.Find(read.Index).Closed:
		case isGone(read.Place):
			all[i].doc = protocol.Sighting{Presence: protocol.IndexGone, Place: read.Place}
		default:
			lookups, positions = append(lookups, store.Lookup{ID: read.ID, Place: read.Place}), append(positions, i)
		}
	}
	for n, found := range a.store.ReadPlaces(ctx, lookups, protocol.WithRouting) {
		if found.Err != nil {
			return nil, found.Err
		}
		disowned, err := a.isDisowned(ctx, found.Place)
		if err != nil {
			return nil, err
		}
		if disowned {
			found.Presence = protocol.IndexGone // as far as this space goes
		}
		all[positions[n]].doc = found.Sighting
	}
	return all, nil
}

// isDisowned reports whether a place's pattern was removed, so that its IDs are free.
func (a *admin) isDisowned(ctx context.Context, place protocol.Place) (bool, error) {
	if a.covered.Find(place.Index).Exists() {
		return false, nil
	}
	return a.store.IsDisowned(ctx, a.space, place)
}

func (f *evidence) judge(atClaim protocol.Sighting, covered names.Indices) {
	index := covered.Find(atClaim.Index)
	switch {
	case f.Claim == nil:
	case atClaim.Presence != protocol.Present:
		f.absent = true
		f.outdated = atClaim.Presence == protocol.IndexGone || !index.Exists() || f.Claim.Predates(index.Created)
	case !index.Exists() && len(f.Copies) > 0:
		f.outdated, f.Retired = true, &atClaim.Place
	default:
		f.markClaimed(atClaim, covered)
	}
	switch {
	case f.isMoving():
		f.Problem = Moving
	case len(f.Copies) > 1:
		f.Problem = Duplicate
	case f.claimed >= 0, f.Claim == nil && len(f.Copies) == 0:
	case f.Claim == nil:
		f.Problem = Unclaimed
	case len(f.Copies) == 1:
		f.Problem = Misclaimed
	case atClaim.Presence == protocol.IndexGone:
		f.Problem = Expired
	case !f.isDeleted():
		f.Problem = Orphan
	}
}

// isDeleted reports whether the ID has no document because it was deleted through a guard.
func (f *evidence) isDeleted() bool {
	return f.Claim != nil && len(f.Copies) == 0 && (f.Claim.Vacant || f.Claim.Tombstone != nil)
}

// isMoving reports whether a move is open, or has been abandoned and has left its copy.
func (f *evidence) isMoving() bool {
	if f.Claim == nil || f.Claim.Move == nil {
		return false
	}
	return f.Claim.Move.Stage != protocol.WasAbandoned || slices.ContainsFunc(f.Copies, f.Claim.Move.To.Same)
}

// markOvertaken reads the claims and their places again, for the findings that a live writer may have caused.
func (a *admin) markOvertaken(ctx context.Context, findings []*evidence) error {
	suspects := slices.DeleteFunc(slices.Clone(findings), func(f *evidence) bool { return f.Problem == "" || f.Problem == Moving })
	claimed, err := a.readClaimed(ctx, idsOf(suspects))
	for i, now := range claimed {
		f := suspects[i]
		isStoredNow := f.Problem == Misclaimed && now.doc.Presence == protocol.Present && f.Retired == nil
		f.overtaken = isStoredNow || !sameWhereabouts(f.Claim, now.claim)
	}
	return err
}

// sameWhereabouts reports whether two reads of a claim say the same about where its document is.
func sameWhereabouts(a, b *protocol.Claim) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Place == b.Place && a.Vacant == b.Vacant && reflect.DeepEqual(a.Move, b.Move) && reflect.DeepEqual(a.From, b.From)
}

// markClaimed finds the copy that the claim leads to, and adds it if the search could not see it yet.
func (f *evidence) markClaimed(seen protocol.Sighting, covered names.Indices) {
	f.claimed = slices.IndexFunc(f.Copies, func(p protocol.Place) bool { return covered.SameData(p.Index, seen.Index) && p.Routing == seen.Routing })
	if f.claimed < 0 {
		f.claimed = len(f.Copies)
		f.Copies = append(f.Copies, protocol.Place{Index: seen.Index, Routing: seen.Routing, Stream: f.Claim.Stream})
	}
}

// liveCopies returns, for each ID, the copies that a search finds and that are still there.
// The two sides of a shrink count as one.
func (a *admin) liveCopies(ctx context.Context, ids []string) ([][]protocol.Place, error) {
	copies, err := a.store.Copies(ctx, a.space, ids)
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
