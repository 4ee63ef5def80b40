package registry

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/store"
)

const (
	// stride is how many sequence numbers of each shard lie between two saves of the progress.
	stride   = 50_000
	patience = time.Minute
)

// Progress counts the work of one call of Init.
type Progress struct {
	Total   int64 // documents in the indices still to be read when the call began
	Scanned int64 // documents read
	Claimed int64 // of those, the ones that had no claim
}

// backfill claims the IDs of existing documents.
type backfill struct {
	registry *Registry
	client   es.Client
	store    *store.Store
	spec     Spec
	indices  names.Indices
	progress Progress
	// readFirst is set while most IDs turn out to be claimed, as a read costs less than a conflict.
	readFirst bool
}

func adoptable(ctx context.Context, c es.Client, patterns []string, skipClosed bool) (names.Indices, error) {
	indices, err := names.List(ctx, c, patterns)
	if err != nil {
		return nil, err
	}
	return indices.Open(skipClosed)
}

// adopt adds the spec's patterns, and backfills all that the registry has.
func (r *Registry) adopt(ctx context.Context, spec Spec) error {
	c := es.New(r.client)
	b := &backfill{
		registry: r, client: c, spec: spec,
		store: store.New(c, store.Config{Name: r.name, Alias: r.alias}),
	}
	m, err := r.update(ctx, change{add: spec.Indices, edit: func(m *meta) {
		if !m.backfilling() {
			m.Resume = nil
		}
		m.Adopted = nil
	}})
	// A further round is for a pattern that a racing Init added, whose record of its backfill this one may have erased.
	var done []string
	for err == nil && len(without(m.Indices, union(done, m.Adopted))) > 0 {
		if err := b.run(ctx, m); err != nil {
			return err
		}
		done = union(done, m.Indices)
		m, err = r.update(ctx, change{edit: func(m *meta) {
			m.Adopted = union(m.Adopted, done)
			m.Resume = nil
		}})
	}
	return err
}

// run lists the indices until none is new, because a shrink moves documents to a new one.
func (b *backfill) run(ctx context.Context, m meta) (err error) {
	done := map[string]bool{}
	for {
		if b.indices, err = adoptable(ctx, b.client, m.Indices, b.spec.SkipClosed); err != nil {
			return err
		}
		pending := slices.DeleteFunc(slices.Clone(b.indices), func(index names.Index) bool {
			return done[index.UUID] || m.Resume[index.UUID] == indexDone
		})
		if len(pending) == 0 {
			return nil
		}
		extents := make([]es.Extent, len(pending))
		for i, index := range pending {
			if extents[i], err = b.measure(ctx, index); err != nil {
				return fmt.Errorf("backfill of %q: %w", index.Name, err)
			}
			b.progress.Total += extents[i].Documents
		}
		for i, index := range pending {
			if err := b.adoptIndex(ctx, index, m.Resume[index.UUID], extents[i]); err != nil {
				return fmt.Errorf("backfill of %q: %w", index.Name, err)
			}
			done[index.UUID] = true
		}
	}
}

func (b *backfill) measure(ctx context.Context, index names.Index) (extent es.Extent, err error) {
	err = fault.Retry(ctx, patience, func() error {
		extent, err = es.Measure(ctx, b.client, index.Name)
		return err
	})
	if fault.Classify(err) == fault.NoIndex {
		return es.Extent{}, nil
	}
	return extent, err
}

// adoptIndex walks an index in ranges of _seq_no, which gives a place to resume from.
// An edit only raises a document's _seq_no and the last range is open, so no document is missed.
func (b *backfill) adoptIndex(ctx context.Context, index names.Index, from int64, extent es.Extent) error {
	for from != indexDone {
		next := from + stride
		if next > extent.MaxSeqNo {
			next = indexDone
		}
		search := es.Search{Indices: []string{index.Name}, Query: seqNoRange(from, next)}
		scanned := b.progress.Scanned
		err := fault.Retry(ctx, patience, func() error {
			b.progress.Scanned = scanned
			return b.adoptRange(ctx, index, search)
		})
		if fault.Classify(err) == fault.NoIndex {
			return nil // deleted meanwhile
		}
		if err != nil {
			return err
		}
		if from = next; b.progress.Scanned > scanned {
			if err := b.save(ctx, index, from); err != nil {
				return err
			}
		}
	}
	return nil
}

// seqNoRange is a query. It is empty for a whole index, which need not keep sequence numbers.
func seqNoRange(from, to int64) string {
	switch {
	case to != indexDone:
		return fmt.Sprintf(`{"range":{"_seq_no":{"gte":%d,"lt":%d}}}`, from, to)
	case from > 0:
		return fmt.Sprintf(`{"range":{"_seq_no":{"gte":%d}}}`, from)
	default:
		return ""
	}
}

func (b *backfill) save(ctx context.Context, index names.Index, next int64) error {
	return fault.Retry(ctx, patience, func() error {
		_, err := b.registry.update(ctx, change{edit: func(m *meta) {
			if m.Resume == nil {
				m.Resume = map[string]int64{}
			}
			m.Resume[index.UUID] = next
		}})
		return err
	})
}

func (b *backfill) adoptRange(ctx context.Context, index names.Index, search es.Search) error {
	return es.EachPage(ctx, b.client, search, func(page []es.Hit) error {
		if err := b.adoptPage(ctx, index, page); err != nil {
			return err
		}
		if b.progress.Scanned += int64(len(page)); b.spec.OnProgress != nil {
			b.spec.OnProgress(b.progress)
		}
		return nil
	})
}
