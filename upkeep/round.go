package upkeep

import (
	"context"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

const (
	// busyWrites is the number of writes a second from which upkeep makes way for the writers.
	busyWrites = 1000
	// busyShare is the part of an interval that it then works for, as one in so many.
	busyShare = 20
)

// round is one look at the cluster. Work that takes longer than its time goes on in the next, from the notes.
type round struct {
	*admin
	notes    *notes
	log      es.Log
	began    time.Time
	interval time.Duration
	busy     bool
	work     Work
	// forbidden has the indices that claims name, and that the role may not ask about.
	forbidden map[string]error
}

// runRound takes every step even if one fails, so that one bad index does not stop the care of the others.
func runRound(ctx context.Context, reg *registry.Registry, n *notes, trustRole bool) (Work, error) {
	a, err := openWhole(ctx, reg, limits{TrustRole: trustRole})
	if err != nil {
		return Work{}, err
	}
	r := &round{admin: a, notes: n, log: es.NewLog(a.client), began: time.Now(), interval: Interval(reg.Horizon()), forbidden: map[string]error{}}
	for _, step := range []func(context.Context) error{r.noteIndices, r.sampleWrites, r.catchUp, r.settleMoves, r.sweepClaims} {
		err = firstOf(err, step(ctx))
	}
	n.LastRound = r.began
	return r.work, err
}

func firstOf(earlier, later error) error {
	if earlier != nil {
		return earlier
	}
	return later
}

// hasTime reports whether work may go on. Each step does one page regardless, so that all of them make progress.
func (r *round) hasTime(urgent bool) bool {
	limit := r.interval
	if r.busy && !urgent {
		limit /= busyShare
	}
	return time.Since(r.began) < limit
}

// readSpans reads on while each asks for more, and returns the spans that are left.
func (r *round) readSpans(ctx context.Context, s es.Search, spans []es.Span, each func([]es.Hit) (more bool, _ error)) (_ []es.Span, err error) {
	for more := true; more && len(spans) > 0; spans = spans[1:] {
		spans[0], err = r.log.Read(ctx, s, spans[0], func(page []es.Hit) (_ bool, err error) {
			more, err = each(page)
			return more, err
		})
		if err != nil || spans[0].From < spans[0].To {
			break
		}
	}
	return spans, err
}

// readClaimSpans is readSpans for the registry, with one space's part of a page at a time. The claims have no version.
func (r *round) readClaimSpans(ctx context.Context, spans []es.Span, more func() bool, each func(*admin, []protocol.Claim) error) ([]es.Span, error) {
	return r.readSpans(ctx, es.Search{Indices: []string{r.registry.Alias()}, Source: true}, spans, func(page []es.Hit) (bool, error) {
		err := r.eachSpace(page, each)
		return more(), err
	})
}

// follow points each claim that leads to no document, or names a backing index that is gone, at a copy elsewhere.
// It returns the indices of the claims that must wait.
func (r *round) follow(ctx context.Context, a *admin, findings []evidence) (waiting []string, _ error) {
	var (
		moved   []*evidence
		pointed []*mending
	)
	for _, f := range findings {
		switch {
		case f.Claim == nil, f.Claim.Move != nil, len(f.Copies) == 0:
		case f.claimed >= 0 && !a.hasOutlivedBackingIndex(&f):
		case f.claimed >= 0 && a.mayLoseClaim(&f):
			// The claim still works, but each sweep would take its index for one that has just gone.
			place := f.Claim.Place
			place.Index = f.Copies[f.claimed].Index
			pointed = append(pointed, &mending{evidence: f, kept: &place})
		case f.claimed >= 0:
			waiting = append(waiting, f.Claim.Index)
		case !f.Claim.Vacant:
			moved = append(moved, &f)
		case a.mayMoveClaim(&f):
			// A guard does not search for an ID that was deleted, so it would store a second document.
			pointed = append(pointed, &mending{evidence: f, kept: &f.Copies[0]})
		default:
			waiting = append(waiting, f.Claim.Index)
		}
	}
	if err := a.pointClaims(ctx, pointed); err != nil {
		return nil, err
	}
	r.work.Followed += int64(len(those(pointed, func(*mending) bool { return true })))
	for i, result := range a.runAll(ctx, protocol.Mend, idsOf(moved)) {
		switch {
		case result.Outcome == protocol.Located:
			r.work.Followed++
		case result.Outcome == protocol.Failed && result.Failure != protocol.Pending:
			return nil, errorOf(result)
		default:
			waiting = append(waiting, moved[i].Claim.Index)
		}
	}
	return waiting, nil
}

// hasOutlivedBackingIndex reports whether a claim that leads to a document does so only by way of its data stream.
func (a *admin) hasOutlivedBackingIndex(f *evidence) bool {
	isElsewhere := f.Claim.Stream != "" && f.Copies[f.claimed].Index != f.Claim.Index
	return isElsewhere && !a.covered.Find(f.Claim.Index).Exists()
}

// noteMove has a later round come back to an ID.
func (r *round) noteMove(space, id string) {
	r.notes.Moves.add(store.Key{Space: space, ID: id})
}
