package upkeep

// This file finds the moves that nobody has finished. The registry indexes no field, so they cannot be searched for.
// But a move rewrites a claim, so only the registry's new writes need reading, and only if some of them made no new claim.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

const (
	// mostOpenMoves is the number at which the search waits for some to be settled.
	mostOpenMoves = 2000
	// firstLook is how many of a shard's writes are read from before the notes began. A sweep finds older moves.
	firstLook = 100_000
)

type moveNotes struct {
	Open []store.Key `json:"open,omitempty"`
	// Counts has an entry for each of the registry's shards, as of CountedAt.
	Counts    []claimsBelow `json:"counts,omitempty"`
	CountedAt time.Time     `json:"counted_at,omitzero"`
	Unread    []es.Span     `json:"unread,omitempty"`
}

// claimsBelow is how many claims a shard had that were last written below a sequence number.
type claimsBelow struct {
	Next   int64 `json:"next"`
	Claims int64 `json:"claims"`
}

func (m *moveNotes) add(key store.Key) {
	if len(m.Open) < 5*mostOpenMoves && !slices.Contains(m.Open, key) {
		m.Open = append(m.Open, store.Key{Space: strings.Clone(key.Space), ID: strings.Clone(key.ID)})
	}
}

func (r *round) settleMoves(ctx context.Context) error {
	err := r.findMoves(ctx)
	return firstOf(err, r.settleOpenMoves(ctx))
}

func (r *round) findMoves(ctx context.Context) (err error) {
	m := &r.notes.Moves
	// After a search the registry refreshes every second for a while, which busy writers would pay for.
	if len(m.Unread) == 0 && (!r.busy || r.began.Sub(m.CountedAt) >= r.registry.Horizon()) {
		if err := r.countClaims(ctx); err != nil {
			return err
		}
	}
	hasRoom := func() bool { return len(m.Open) < mostOpenMoves }
	if !hasRoom() {
		return nil
	}
	m.Unread, err = r.readClaimSpans(ctx, m.Unread, func() bool { return hasRoom() && r.hasTime(false) }, func(within *admin, page []protocol.Claim) error {
		for _, claim := range page {
			if claim.Move != nil {
				r.noteMove(within.space, claim.ID)
			}
		}
		return nil
	})
	return err
}

// registryHeads returns heads below which a search sees every claim.
func (r *round) registryHeads(ctx context.Context) ([]es.Head, error) {
	all, err := es.ReadHeads(ctx, r.client, []string{r.registry.Alias()})
	if err != nil {
		return nil, err
	}
	for _, heads := range all {
		return heads, r.refreshIndex(ctx, r.registry.Alias())
	}
	return nil, fault.Uncertain(errors.New("a shard of the registry is down"))
}

// countClaims notes the spans in which the registry has had more writes than it has gained claims.
func (r *round) countClaims(ctx context.Context) error {
	m := &r.notes.Moves
	heads, err := r.registryHeads(ctx)
	if err != nil {
		return err
	}
	counts := make([]claimsBelow, len(heads))
	copy(counts, m.Counts)
	var rewritten []es.Span
	for shard, head := range heads {
		before, now := counts[shard], claimsBelow{Next: head.Next}
		if now.Next == before.Next {
			continue
		}
		now.Claims, err = r.log.Count(ctx, r.registry.Alias(), es.Span{Shard: shard, To: now.Next})
		if err != nil {
			return fmt.Errorf("count the claims: %w", err)
		}
		if now.Claims-before.Claims != now.Next-before.Next {
			span := es.Span{Shard: shard, From: before.Next, To: now.Next}
			if m.CountedAt.IsZero() {
				span.From = max(now.Next-firstLook, 0)
			}
			rewritten = append(rewritten, span)
		}
		counts[shard] = now
	}
	if len(rewritten) > 0 {
		// A rewrite between the heads and the count has lowered the count, and would pass for a new claim next time. So it is read now.
		later, err := r.registryHeads(ctx)
		if err != nil {
			return err
		}
		for i, span := range rewritten {
			if span.Shard < len(later) {
				rewritten[i].To = later[span.Shard].Next
			}
		}
	}
	m.Counts, m.CountedAt, m.Unread = counts, r.began, rewritten
	return nil
}

// settleOpenMoves does what the next writer of each ID would. An ID stays in the notes until its claim has no move,
// since the copy of one that was abandoned can still land.
func (r *round) settleOpenMoves(ctx context.Context) (failure error) {
	m := &r.notes.Moves
	var open, due []store.Key
	var wasAbandoned []bool
	for i, read := range r.store.ReadClaims(ctx, m.Open) {
		if read.Err != nil {
			return read.Err
		}
		if read.Move == nil {
			continue
		}
		open = append(open, m.Open[i])
		if time.Since(read.Move.At) >= r.interval {
			due, wasAbandoned = append(due, m.Open[i]), append(wasAbandoned, read.Move.Stage == protocol.WasAbandoned)
		}
	}
	m.Open = open
	request := func(i int) protocol.Request {
		return protocol.Request{Kind: protocol.Mend, Space: due[i].Space, ID: due[i].ID}
	}
	for i, result := range r.driver.RunAll(ctx, len(due), request) {
		switch {
		case result.Outcome != protocol.Failed && !wasAbandoned[i]:
			r.work.Settled++
		case result.Outcome == protocol.Failed && result.Failure != protocol.Pending:
			failure = firstOf(failure, fmt.Errorf("settle the move of %.80q: %w", due[i].ID, errorOf(result)))
		}
	}
	return failure
}
