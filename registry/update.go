package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
)

var errLastPattern = errors.New("a registry keeps at least one pattern; add another first, or delete the registry")

// change is one update of a registry's meta. It may be applied more than once.
type change struct {
	scope       string   // that gets the added patterns
	add, remove []string // patterns
	settings    ownindex.Marks
	edit        func(*meta) // the rest, if any
}

func (c change) marks() ownindex.Marks {
	marks := ownindex.Marks{}
	maps.Copy(marks, c.settings)
	for _, pattern := range c.add {
		marks[pattern] = markOfScope(c.scope)
	}
	for _, pattern := range c.remove {
		marks[pattern] = markRemoved
	}
	return marks
}

// update applies a change, and returns the registry with the meta that it wrote. Its write can erase one that raced it,
// so it reads the marks afterwards and writes again until the meta agrees with them.
func (r *Registry) update(ctx context.Context, c change) (index, error) {
	const pause = 200 * time.Millisecond
	before, err := r.read(ctx)
	if err != nil {
		return index{}, err
	}
	for deadline := time.Now().Add(patience); ; {
		written, err := r.write(ctx, before.meta, c)
		// The index goes away under a write when a split ends. If it was deleted, the read says so.
		replaced := fault.Classify(err) == fault.NoIndex
		if err != nil && !replaced {
			return index{}, fmt.Errorf("update registry %q: %w", r.name, err)
		}
		after, err := r.read(ctx)
		if err != nil {
			return index{}, err
		}
		// A split may have copied the mapping before this write.
		splitting := replaced || after.Blocked() || after.Name != before.Name
		switch {
		case !after.outdated && !splitting:
			after.meta = written
			return after, nil
		case time.Now().After(deadline) && splitting:
			return index{}, fault.Uncertain(fmt.Errorf("registry %q is write-blocked; unless it is being split, lift the block", r.name))
		case time.Now().After(deadline):
			return index{}, fault.Uncertain(fmt.Errorf("the patterns of registry %q keep changing", r.name))
		}
		if err := fault.Sleep(ctx, pause); err != nil {
			return index{}, err
		}
		before = after
	}
}

func (r *Registry) write(ctx context.Context, m meta, c change) (meta, error) {
	if c.edit != nil {
		c.edit(&m)
	}
	m.Indices = without(union(m.Indices, c.add), c.remove)
	if len(m.Indices) == 0 {
		return m, errLastPattern
	}
	m.Adopted = without(m.Adopted, without(m.Adopted, m.Indices))
	text, err := json.Marshal(m)
	if err != nil {
		return m, err
	}
	return m, ownindex.Registry.WriteMeta(ctx, es.New(r.client), r.alias, text, c.marks())
}
