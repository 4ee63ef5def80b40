package upkeep

// This file looks for writes that went around the guard. Check and Run take the same sample.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// sampleSize returns how many writes to take from each of so many shards.
func sampleSize(shards int) int {
	const fewest, most, inAll = 50, 500, 20_000
	return min(max(inAll/max(shards, 1), fewest), most)
}

// readHeads leaves out the indices that are closed, or seen to lack a primary.
func (a *admin) readHeads(ctx context.Context) (map[string][]es.Head, error) {
	var open []string
	for _, index := range a.spaces.All() {
		if !index.Closed {
			open = append(open, index.Name)
		}
	}
	return es.ReadHeads(ctx, a.client, open)
}

// isBackfilling reports whether init has yet to claim the space's documents. Until then guards search for them.
func (a *admin) isBackfilling() bool {
	own, _ := a.scopes.Find(a.space)
	return own.Backfilling
}

// sampled is what a sample of one index has shown.
type sampled struct {
	documents int
	whole     bool // it had every document of its spans
	foreign   bool // some claims name another index
	problems  map[Problem]int
	example   map[Problem]string // an ID
}

// revived is, in a sample, a misclaimed document whose claim is vacant. A guard does not search for it, as it does for the others.
const revived Problem = "revived"

// lacksClaims reports whether some documents have no claim that leads to them.
func (s sampled) lacksClaims() bool {
	return s.problems[Unclaimed]+s.problems[Misclaimed]+s.problems[revived] > 0
}

// sample compares some of the writes in each span with their claims. The index has been refreshed since those writes.
func (a *admin) sample(ctx context.Context, log es.Log, index string, spans []es.Span, size int) (sampled, error) {
	found := sampled{whole: true, problems: map[Problem]int{}, example: map[Problem]string{}}
	for _, span := range spans {
		if span.From >= span.To {
			continue
		}
		hits, whole, err := log.Sample(ctx, index, span, size, time.Now().UnixMilli())
		if err == nil {
			found.documents, found.whole = found.documents+len(hits), found.whole && whole
			err = a.judgeSample(ctx, index, hits, &found)
		}
		if fault.Classify(err) == fault.NoIndex {
			return sampled{}, nil // deleted meanwhile
		}
		if err != nil {
			return sampled{}, fmt.Errorf("sample index %q: %w", index, err)
		}
	}
	return found, nil
}

func (a *admin) judgeSample(ctx context.Context, index string, hits []es.Hit, found *sampled) error {
	compared, err := a.compareWithClaims(ctx, index, hits)
	if err != nil {
		return err
	}
	found.foreign = found.foreign || compared.foreign
	// A document with no ID passes through the guard, and gets no claim.
	unclaimed := slices.DeleteFunc(compared.unclaimed, func(doc es.Ref) bool { return es.LooksGenerated(doc.ID) })
	if len(unclaimed) > 0 {
		derivesIDs, err := names.TimeSeries(ctx, a.client, []string{index})
		if err != nil || derivesIDs[index] {
			return err
		}
	}
	findings, err := a.examine(ctx, idsOfRefs(slices.Concat(unclaimed, compared.elsewhere)))
	for _, f := range findings {
		if f.Problem == Misclaimed && f.Claim.Vacant {
			f.Problem = revived
		}
		if found.problems[f.Problem]++; found.example[f.Problem] == "" {
			found.example[f.Problem] = strings.Clone(f.ID)
		}
	}
	return err
}

// spansOf returns each shard's writes from a sequence number on, which is zero for a shard that from lacks.
func spansOf(from []int64, heads []es.Head) []es.Span {
	spans := make([]es.Span, len(heads))
	for shard, head := range heads {
		spans[shard] = es.Span{Shard: shard, To: head.Next}
		if shard < len(from) {
			spans[shard].From = from[shard]
		}
	}
	return spans
}
