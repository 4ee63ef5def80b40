package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
	"github.com/createonce/createonce/internal/store/scope"
)

// meta is stored in the mapping, as _meta.createonce.
//
// The engine has no conditional write for it. So every value that Init writes is true by itself,
// and a lost update can cost a repeated backfill but never hide an unfinished one.
// A pattern must not be lost, so its mark, which the engine merges, says whether it is covered. Indices is a copy of that for other readers.
type meta struct {
	ownindex.Header
	HorizonMillis int64    `json:"horizon_ms"`
	Indices       []string `json:"indices"`
	Adopted       []string `json:"adopted"` // the patterns whose backfill has finished
	// Resume maps an index's UUID to the _seq_no at which its backfill goes on, or to indexDone.
	Resume map[string]int64 `json:"resume,omitempty"`
}

const indexDone = -1

func (m meta) horizon() time.Duration { return time.Duration(m.HorizonMillis) * time.Millisecond }

func (m meta) backfilling() bool {
	return slices.ContainsFunc(m.Indices, func(pattern string) bool { return !slices.Contains(m.Adopted, pattern) })
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// index is a registry as the engine describes it.
type index struct {
	ownindex.Index
	meta  meta // as the marks correct it
	marks ownindex.Marks
	// outdated means that a racing write has left the stored meta at odds with the marks.
	outdated bool
}

// The values of a pattern's mark.
const (
	markCovered = "covered" // by the default scope
	markInScope = "in "     // and the name of another scope
	markRemoved = "removed"
)

// scopeOfMark returns the scope that has a pattern with this mark, if any has.
func scopeOfMark(mark string) (name string, covered bool) {
	if mark == markCovered {
		return scope.Default, true
	}
	return strings.CutPrefix(mark, markInScope)
}

func markOfScope(name string) string {
	if name == scope.Default {
		return markCovered
	}
	return markInScope + name
}

func without(all, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(pattern string) bool { return slices.Contains(unwanted, pattern) })
}

// readIndex returns a registry that is safe to use. If there is none, the error has class fault.NoIndex.
func readIndex(ctx context.Context, c es.Client, name string) (index, error) {
	found, err := ownindex.Registry.Read(ctx, c, name)
	if fault.Classify(err) == fault.NoIndex {
		return index{}, fault.Mark(fault.NoIndex, fmt.Errorf("%w: %q does not exist; init creates it", ErrNotReady, name))
	}
	return parseIndex(found, err)
}

func createIndex(ctx context.Context, c es.Client, name string, spec Spec) (index, error) {
	m := meta{Header: ownindex.Registry.NewHeader(name), HorizonMillis: cmp.Or(spec.Horizon, defaultHorizon).Milliseconds(), Indices: union(nil, spec.Indices)}
	text, err := json.Marshal(m)
	if err != nil {
		return index{}, err
	}
	return parseIndex(ownindex.Registry.Create(ctx, c, name, cmp.Or(spec.Shards, 1), m.Alias, text, change{scope: spec.Scope, add: spec.Indices, settings: spec.settingMarks(nil)}.marks()))
}

func parseIndex(found ownindex.Index, err error) (index, error) {
	if errors.Is(err, ownindex.ErrUnusable) {
		return index{}, fmt.Errorf("%w: %w", ErrNotReady, err)
	}
	if err != nil {
		return index{}, err
	}
	parsed := index{Index: found, marks: found.Marks()}
	if err := json.Unmarshal(found.Meta, &parsed.meta); err != nil || parsed.meta.HorizonMillis <= 0 || len(parsed.meta.Indices) == 0 {
		return index{}, fmt.Errorf("%w: %q has a damaged _meta", ErrNotReady, found.Name)
	}
	stored := parsed.meta
	for pattern, mark := range parsed.marks {
		if _, covered := scopeOfMark(mark); covered {
			parsed.meta.Indices = union(parsed.meta.Indices, []string{pattern})
		}
	}
	// Racing removals can each spare the other's pattern. The one that is still listed then stays.
	if kept := without(parsed.meta.Indices, parsed.marks.With(markRemoved)); len(kept) > 0 {
		parsed.meta.Indices = kept
	}
	parsed.meta.Indices = slices.Clip(union(nil, parsed.meta.Indices))
	// A pattern that comes back needs a new backfill.
	parsed.meta.Adopted = without(stored.Adopted, without(stored.Adopted, parsed.meta.Indices))
	if parsed.marks[markMovesFrom] != "" {
		parsed.meta.Format = ownindex.Registry.Format // a write that raced the upgrade must not undo it
	}
	parsed.outdated = !slices.Equal(stored.Indices, parsed.meta.Indices) || stored.Format != parsed.meta.Format
	for _, s := range parsed.scopes() {
		if err := checkMoves(s.Moves); err != nil {
			return index{}, fmt.Errorf("%w: %q has a damaged setting: %w", ErrNotReady, found.Name, err)
		}
	}
	return parsed, nil
}

func (r *Registry) read(ctx context.Context) (index, error) {
	found, err := readIndex(ctx, es.New(r.client), r.alias)
	if fault.Classify(err) == fault.NoIndex {
		return index{}, fmt.Errorf("%w: %q was deleted or replaced", ErrNotReady, r.name)
	}
	if err == nil {
		r.noteScopes(found)
	}
	return found, err
}
