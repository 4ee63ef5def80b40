package registry

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/internal/store/scope"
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
	space    string        // the one being read
	indices  names.Indices // of that space
	progress Progress
	// readFirst is set while most IDs turn out to be claimed, as a read costs less than a conflict.
	readFirst bool
}

// adopt adds the spec's patterns, and backfills its scope, or all if it names none.
func (r *Registry) adopt(ctx context.Context, spec Spec) error {
	c := es.New(r.client)
	b := &backfill{
		registry: r, client: c, spec: spec,
		store: store.New(c, store.Config{Name: r.name, Alias: r.alias}),
	}
	own, _ := scope.List(r.Scopes()).Find(spec.Scope)
	found, err := r.update(ctx, change{scope: spec.Scope, add: spec.Indices, edit: func(m *meta) {
		if !m.backfilling() {
			m.Resume = nil
		}
		m.Adopted = without(m.Adopted, own.Indices)
		if spec.Scope == "" {
			m.Adopted = nil
		}
	}})
	// A further round is for a pattern that a racing Init added, whose record of its backfill this one may have erased.
	var done []string
	for err == nil {
		pending := slices.DeleteFunc(found.scopes(), func(s Scope) bool { return len(without(s.Indices, union(done, found.meta.Adopted))) == 0 })
		if len(pending) == 0 {
			return nil
		}
		if err := b.run(ctx, pending, found.meta.Resume); err != nil {
			return err
		}
		done = union(done, pending.Patterns())
		found, err = r.update(ctx, change{edit: func(m *meta) {
			m.Adopted = union(m.Adopted, done)
			m.Resume = nil
		}})
	}
	return err
}

// task is an index that is still to be read.
type task struct {
	names.Index
	space  string
	extent es.Extent
}

// run lists the indices until none is new, because a shrink moves documents to a new one.
func (b *backfill) run(ctx context.Context, scopes scope.List, resume map[string]int64) error {
	done := map[string]bool{}
	for {
		spaces, err := scope.List(b.registry.Scopes()).ListSpacesOf(ctx, b.client, scopes)
		if err != nil {
			return err
		}
		tasks, err := b.plan(ctx, spaces, func(index names.Index) bool { return done[index.UUID] || resume[index.UUID] == indexDone })
		if err != nil || len(tasks) == 0 {
			return err
		}
		for _, next := range tasks {
			b.space, b.indices = next.space, spaces[next.space]
			if err := b.adoptIndex(ctx, next.Index, resume[next.UUID], next.extent); err != nil {
				return fmt.Errorf("backfill of %q: %w", next.Name, err)
			}
			done[next.UUID] = true
		}
	}
}

func (b *backfill) plan(ctx context.Context, spaces scope.Spaces, isDone func(names.Index) bool) (tasks []task, _ error) {
	for _, space := range spaces.Names() {
		open, err := spaces[space].Open(b.spec.SkipClosed)
		if err != nil {
			return nil, err
		}
		for _, index := range slices.DeleteFunc(open, isDone) {
			extent, err := b.measure(ctx, index)
			if err != nil {
				return nil, fmt.Errorf("backfill of %q: %w", index.Name, err)
			}
			b.progress.Total += extent.Documents
			tasks = append(tasks, task{index, space, extent})
		}
	}
	return tasks, nil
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
