package upkeep

// This file notices that indices have gone, and then sweeps the registry for their claims.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// yieldFor is how long a sweep makes way for busy writers. If they never pause, the registry must still stop growing.
const yieldFor = time.Hour

// sweep is one pass over the registry.
type sweep struct {
	Indices []string  `json:"indices"` // whose claims it is for, sorted
	Began   time.Time `json:"began"`
	Unread  []es.Span `json:"unread"`
	Restart bool      `json:"restart,omitempty"` // Unread is yet to be set
}

// noteIndices compares the covered indices with the last round's. One that has left the scope, or been made again, has gone.
func (r *round) noteIndices(ctx context.Context) error {
	n, covered := r.notes, r.spaces.All()
	for name, known := range n.Indices {
		if covered.Find(name).UUID != known.UUID {
			delete(n.Indices, name)
			r.noteGone(name)
		}
	}
	for _, index := range covered {
		if n.Indices[index.Name] == nil {
			n.Indices[index.Name] = &indexNotes{UUID: index.UUID}
		}
	}
	var (
		remaining []string
		failure   error
	)
	settings, errs := names.ReadAllSettings(ctx, r.client, n.Uncovered)
	for i, name := range n.Uncovered {
		switch {
		case errs[i] != nil && !access.Forbidden(errs[i]):
			remaining, failure = append(remaining, name), errs[i]
		case covered.Find(name).Exists():
		case settings[i].Exists():
			remaining = append(remaining, name)
		default:
			r.noteGone(name)
		}
	}
	n.Uncovered = remaining
	if n.Surveyed || failure != nil {
		return failure
	}
	return r.survey(ctx)
}

// survey samples the claims once, for indices that went before the notes began.
func (r *round) survey(ctx context.Context) error {
	if err := r.refreshIndex(ctx, r.registry.Alias()); err != nil {
		return err
	}
	sample, err := es.Sample(ctx, r.client, r.registry.Alias(), sampledClaims)
	if err != nil {
		return fmt.Errorf("sample the claims: %w", err)
	}
	err = r.eachSpace(sample.Hits, func(within *admin, page []protocol.Claim) error {
		for _, claim := range page {
			index := within.covered.Find(claim.Index)
			wasMadeAgain := !claim.At.IsZero() && claim.Predates(index.Created)
			if claim.Tombstone == nil && (!index.Exists() || wasMadeAgain) {
				r.noteGone(claim.Index)
			}
		}
		return nil
	})
	r.notes.Surveyed = err == nil
	return err
}

func (r *round) noteGone(index string) {
	if _, known := r.notes.Gone[index]; !known {
		r.notes.Gone[strings.Clone(index)] = r.began
	}
}

func (r *round) sweepClaims(ctx context.Context) (err error) {
	n := r.notes
	if n.Sweep == nil {
		n.Sweep = r.dueSweep()
	}
	s := n.Sweep
	if s == nil {
		return nil
	}
	if err := r.passOverClosed(ctx, r.spaces.All()); err != nil {
		return err
	}
	if s.Restart {
		heads, err := r.registryHeads(ctx)
		if err != nil {
			return err
		}
		s.Unread, s.Restart = spansOf(nil, heads), false
	}
	if err := r.refresh(ctx); err != nil {
		return err
	}
	hasTime := func() bool { return r.hasTime(r.began.Sub(s.Began) > yieldFor) }
	uncovered := uncoveredIndices{}
	s.Unread, err = r.readClaimSpans(ctx, s.Unread, hasTime, func(within *admin, page []protocol.Claim) error {
		ids, err := r.pickClaims(ctx, within, page, uncovered)
		if err != nil {
			return err
		}
		return r.sweepIDs(ctx, within, ids)
	})
	if err != nil {
		return fmt.Errorf("release the claims of indices that are gone: %w", err)
	}
	if len(s.Unread) == 0 {
		n.Sweep = nil
	}
	for _, index := range slices.Sorted(maps.Keys(r.forbidden)) {
		err = firstOf(err, fmt.Errorf("the claims of index %q stay: %w", index, r.forbidden[index]))
	}
	return err
}

// dueSweep waits for a horizon after an index has gone. It may be restored meanwhile, or its copy still be on the way.
func (r *round) dueSweep() *sweep {
	var due []string
	for _, index := range slices.Sorted(maps.Keys(r.notes.Gone)) {
		if r.began.Sub(r.notes.Gone[index]) >= r.registry.Horizon() {
			due = append(due, index)
			delete(r.notes.Gone, index)
		}
	}
	if len(due) == 0 {
		return nil
	}
	return &sweep{Indices: due, Began: r.began, Restart: true}
}

// passOverClosed fails if a closed index may hold the documents of claims that name another, since no search would find them.
// Any other closed index is read again once it opens, in case its samples have missed some.
func (r *round) passOverClosed(ctx context.Context, covered names.Indices) error {
	var closed []string
	for _, index := range covered {
		if index.Closed {
			closed = append(closed, index.Name)
		}
	}
	heads, err := es.ReadHeads(ctx, r.client, closed)
	if err != nil {
		return err
	}
	for _, name := range closed {
		known := r.notes.Indices[name]
		isSampled := known != nil && heads[name] != nil && slices.Equal(known.Sampled, nextsOf(heads[name]))
		if known != nil && known.Foreign {
			known.Recheck = true // once it is opened, so that it need not hold up the next sweep too
		}
		if !isSampled || known.Foreign || len(known.Unread) > 0 {
			return fmt.Errorf("no claim is released while index %q is closed, since it may hold documents from indices that are gone; "+
				"open it for a few minutes or delete it, or run prune --skip-closed", name)
		}
		known.Missed = true
	}
	return nil
}

// pickClaims returns the IDs whose claims the sweep is for, and notes what it meets for later rounds.
func (r *round) pickClaims(ctx context.Context, a *admin, page []protocol.Claim, uncovered uncoveredIndices) (ids []string, _ error) {
	for _, claim := range page {
		if claim.Move != nil {
			r.noteMove(a.space, claim.ID)
		}
		covered := a.covered.Find(claim.Index)
		_, isDue := slices.BinarySearch(r.notes.Sweep.Indices, claim.Index)
		if covered.Exists() && (!isDue || !claim.Predates(covered.Created)) {
			continue
		}
		if r.forbidden[claim.Index] != nil {
			continue
		}
		index, err := a.indexOf(ctx, claim, uncovered)
		if access.Forbidden(err) {
			r.forbidden[strings.Clone(claim.Index)] = err // its claims stay, and must not hold up the others
			continue
		}
		if err != nil {
			return nil, err
		}
		if index.Exists() && !covered.Exists() && !slices.Contains(r.notes.Uncovered, claim.Index) {
			r.notes.Uncovered = append(r.notes.Uncovered, strings.Clone(claim.Index))
		}
		switch {
		case index.Closed:
		case isDue:
			ids = append(ids, claim.ID)
		case !index.Exists() && claim.Tombstone == nil:
			r.noteGone(claim.Index) // it came and went between two rounds
		}
	}
	return ids, nil
}

// sweepIDs releases each claim that has no document anywhere, and points the others at theirs.
func (r *round) sweepIDs(ctx context.Context, a *admin, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	findings, all := newEvidence(ids)
	if err := a.look(ctx, all); err != nil {
		return err
	}
	// The search has passed over any index that has been closed since the round began.
	covered, err := names.List(ctx, r.client, r.scopes.Patterns())
	if err == nil {
		err = r.passOverClosed(ctx, covered)
	}
	if err != nil {
		return err
	}
	var releases []store.ClaimWrite
	for _, f := range all {
		r.recheckHolders(f.Copies)
		switch {
		case f.Claim == nil, f.claimed >= 0:
		case f.Claim.Move != nil:
			r.noteGone(f.Claim.Index) // for the next sweep, by which the move is settled
		case len(f.Copies) > 0, !f.absent:
		case f.Claim.Tombstone != nil:
			// Without the claim, an older version would bring the deleted document back.
		case !a.mayLoseClaim(f):
			if f.outdated {
				r.noteGone(f.Claim.Index)
			}
		default:
			// The delete is conditional on the claim that was judged. A writer that has come since keeps its own.
			releases = append(releases, store.ClaimWrite{Space: a.space, Claim: f.Claim, Delete: true})
		}
	}
	for _, written := range a.store.WriteClaims(ctx, releases) {
		switch fault.Classify(written.Err) {
		case fault.OK:
			r.work.Released++
		case fault.Conflict:
		default:
			return written.Err
		}
	}
	waiting, err := r.follow(ctx, a, findings)
	for _, index := range waiting {
		r.noteGone(index)
	}
	return err
}

// recheckHolders notes that claims are following their documents, after which those indices may no longer be Foreign.
func (r *round) recheckHolders(copies []protocol.Place) {
	for _, place := range copies {
		if known := r.notes.Indices[place.Index]; known != nil && known.Foreign {
			known.Recheck = true
		}
	}
}
