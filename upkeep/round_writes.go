package upkeep

// This file samples the covered indices' new writes, and claims those that went around the guard.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// watched is an open index whose scope has finished its backfill.
type watched struct {
	names.Index
	space *admin
	notes *indexNotes
	heads []es.Head
}

func (r *round) watchedIndices() (all []watched) {
	for _, space := range r.spaces.Names() {
		within := r.in(space)
		for _, index := range within.covered {
			if !index.Closed && !within.isBackfilling() {
				all = append(all, watched{Index: index, space: within, notes: r.notes.Indices[index.Name]})
			}
		}
	}
	return all
}

// newWrites counts those that have not had their sample.
func (w watched) newWrites() (count int64) {
	for _, span := range spansOf(w.notes.Sampled, w.heads) {
		count += span.To - span.From
	}
	return count
}

// sampleWrites searches only the indices that have changed, and one other.
func (r *round) sampleWrites(ctx context.Context) error {
	heads, err := r.readHeads(ctx)
	if err != nil {
		return err
	}
	var (
		all    []watched
		writes int64
		shards int
	)
	for _, w := range r.watchedIndices() {
		if w.heads = heads[w.Name]; w.heads == nil {
			continue // it is starting or down, and a later round comes to it
		}
		// An index that is restored in place keeps its UUID, and uses its sequence numbers again.
		if slices.ContainsFunc(spansOf(w.notes.Sampled, w.heads), func(span es.Span) bool { return span.From > span.To }) {
			w.notes.Good, w.notes.Sampled = nil, nil
		}
		all = append(all, w)
		if count := w.newWrites(); count > 0 {
			writes, shards = writes+count, shards+len(w.heads)
		}
	}
	r.busy = float64(writes) > busyWrites*r.began.Sub(r.notes.LastRound).Seconds()
	for _, w := range all {
		err = firstOf(err, r.sampleNew(ctx, w, sampleSize(shards)))
	}
	return firstOf(err, r.revisit(ctx, all))
}

func (r *round) sampleNew(ctx context.Context, w watched, size int) error {
	// A recheck waits until the claims have stopped following, or it would find them foreign still.
	mustReadAgain := w.notes.Missed || w.notes.Recheck && r.notes.Sweep == nil && len(w.notes.Unread) == 0
	if !mustReadAgain && w.newWrites() == 0 && len(w.notes.Sampled) == len(w.heads) {
		return nil
	}
	if err := r.refreshIndex(ctx, w.Name); err != nil {
		return err
	}
	if mustReadAgain {
		w.readAgain()
		return nil
	}
	found, err := w.space.sample(ctx, r.log, w.Name, spansOf(w.notes.Sampled, w.heads), size)
	if err != nil {
		return err
	}
	w.notes.Foreign = w.notes.Foreign || found.foreign
	switch {
	case found.lacksClaims(), found.problems[Duplicate] > 0:
		w.readSinceGood()
	case found.whole && slices.Equal(w.notes.Good, w.notes.Sampled):
		w.notes.Good = nextsOf(w.heads)
	}
	w.notes.Sampled = nextsOf(w.heads)
	return nil
}

func nextsOf(heads []es.Head) []int64 {
	nexts := make([]int64, len(heads))
	for shard, head := range heads {
		nexts[shard] = head.Next
	}
	return nexts
}

// readSinceGood goes back to the last write that is known to be good, since earlier samples may have missed a thin bypass.
// The newest writes go first, as a replay is most likely to repeat those.
func (w watched) readSinceGood() {
	newest, older := spansOf(w.notes.Sampled, w.heads), spansOf(w.notes.Good, w.heads)
	for shard := range older {
		older[shard].To = newest[shard].From
	}
	w.notes.Unread = slices.DeleteFunc(slices.Concat(newest, w.notes.Unread, older), func(span es.Span) bool { return span.From >= span.To })
	w.notes.Good, w.notes.Sampled = nextsOf(w.heads), nextsOf(w.heads)
}

// readAgain may forget Foreign. The read sets it anew if it still holds, and until then Unread holds up a sweep in its place.
func (w watched) readAgain() {
	*w.notes = indexNotes{UUID: w.UUID}
	w.readSinceGood()
}

// revisit samples the old writes of the next index in turn. That finds claims that have been lost, and documents
// that an archiver has deleted from their first index some time after it copied them.
func (r *round) revisit(ctx context.Context, all []watched) error {
	// A search of a frozen index is dear, and such an index is write-blocked.
	all = slices.DeleteFunc(all, func(w watched) bool { return w.Blocked || len(w.notes.Unread) > 0 || w.newWrites() > 0 })
	if len(all) == 0 {
		return nil
	}
	slices.SortFunc(all, func(a, b watched) int { return strings.Compare(a.Name, b.Name) })
	w := all[max(slices.IndexFunc(all, func(w watched) bool { return w.Name > r.notes.Revisited }), 0)]
	r.notes.Revisited = w.Name
	found, err := w.space.sample(ctx, r.log, w.Name, spansOf(nil, w.heads), sampleSize(len(w.heads)))
	if found.lacksClaims() {
		w.readAgain()
	}
	return err
}

// catchUp reads every write of the spans that a sample has cast doubt on. It hurries only while it finds documents to claim.
func (r *round) catchUp(ctx context.Context) (failure error) {
	for _, w := range r.watchedIndices() {
		var err error
		w.notes.Unread, err = r.readSpans(ctx, es.Search{Indices: []string{w.Name}}, w.notes.Unread, func(page []es.Hit) (bool, error) {
			before := r.work.Claimed
			err := r.claimPage(ctx, w, page)
			return r.hasTime(r.work.Claimed > before), err
		})
		if err != nil && fault.Classify(err) != fault.NoIndex {
			failure = firstOf(failure, fmt.Errorf("claim the writes of index %q: %w", w.Name, err))
		}
	}
	return failure
}

// claimPage also claims IDs that look generated, as init does. A few that writers choose look so too.
func (r *round) claimPage(ctx context.Context, w watched, page []es.Hit) error {
	compared, err := w.space.compareWithClaims(ctx, w.Name, page)
	if err != nil {
		return err
	}
	w.notes.Foreign = w.notes.Foreign || compared.foreign
	claims := make([]protocol.Claim, len(compared.unclaimed))
	for i, doc := range compared.unclaimed {
		claims[i] = protocol.Claim{ID: doc.ID, Place: protocol.Place{Index: w.Name, Routing: doc.Routing, Stream: w.Stream}}
	}
	claimed, taken, err := w.space.adopt(ctx, claims)
	r.work.Claimed += claimed
	if err != nil {
		return err
	}
	suspects := append(idsOfRefs(compared.elsewhere), taken...)
	slices.Sort(suspects)
	findings, err := w.space.examine(ctx, slices.Compact(suspects))
	if err != nil {
		return err
	}
	for _, f := range findings {
		switch f.Problem {
		case Duplicate:
			r.work.Duplicates++
		case Moving:
			r.noteMove(f.Space, f.ID)
		}
	}
	_, err = r.follow(ctx, w.space, findings)
	return err
}

// adopt creates claims that permit no write. It returns how many, and the IDs that had one already.
func (a *admin) adopt(ctx context.Context, claims []protocol.Claim) (created int64, taken []string, err error) {
	made, positions, err := a.store.Adopt(ctx, a.space, claims)
	for _, at := range positions {
		taken = append(taken, claims[at].ID)
	}
	return int64(made), taken, err
}
