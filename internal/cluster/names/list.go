package names

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

type resolution struct {
	Indices []resolvedIndex `json:"indices"`
	Aliases []struct {
		Name    string   `json:"name"`
		Indices []string `json:"indices"`
	} `json:"aliases"`
	Streams []struct {
		Name    string   `json:"name"`
		Backing []string `json:"backing_indices"`
	} `json:"data_streams"`
}

type resolvedIndex struct {
	Name       string   `json:"name"`
	Aliases    []string `json:"aliases"`
	Attributes []string `json:"attributes"`
	Stream     string   `json:"data_stream"`
}

func (r resolvedIndex) has(attribute string) bool { return slices.Contains(r.Attributes, attribute) }

func resolveExpression(ctx context.Context, c es.Client, expression string) (resolution, error) {
	return es.Get[resolution](ctx, c, es.Path("_resolve", "index", expression), url.Values{"expand_wildcards": {"all"}})
}

// Index is one concrete index that some patterns cover.
type Index struct {
	Name   string
	Stream string
	Settings
}

// List returns the indices that the patterns cover, sorted by name.
// Registries and lock indices are never among them.
func List(ctx context.Context, c es.Client, patterns Patterns) (Indices, error) {
	covered := map[string]Index{}
	for _, pattern := range patterns {
		if err := list(ctx, c, pattern, covered); err != nil && fault.Classify(err) != fault.NoIndex {
			return nil, fmt.Errorf("list the indices of %q: %w", pattern, err)
		}
	}
	indices := make(Indices, 0, len(covered))
	for _, name := range slices.Sorted(maps.Keys(covered)) {
		index := covered[name]
		if index.Hidden && index.Stream == "" {
			if own, err := isOwn(ctx, c, name); err != nil {
				return nil, err
			} else if own {
				continue
			}
		}
		indices = append(indices, index)
	}
	return indices, nil
}

// Unmatched returns the patterns that cover no index.
func Unmatched(ctx context.Context, c es.Client, patterns Patterns) (unmatched []string, _ error) {
	for _, pattern := range patterns {
		indices, err := List(ctx, c, Patterns{pattern})
		if err != nil {
			return nil, err
		}
		if len(indices) == 0 {
			unmatched = append(unmatched, pattern)
		}
	}
	return unmatched, nil
}

func list(ctx context.Context, c es.Client, pattern string, covered map[string]Index) error {
	found, err := resolveExpression(ctx, c, pattern)
	if err != nil {
		return err
	}
	members := map[string]string{} // index to stream
	matches := Patterns{pattern}.Match
	for _, index := range found.Indices {
		if matches(index.Name) {
			members[index.Name] = index.Stream
		}
	}
	for _, stream := range found.Streams {
		for _, name := range stream.Backing {
			if matches(stream.Name) {
				members[name] = stream.Name
			}
		}
	}
	var elsewhere []string
	for _, alias := range found.Aliases {
		if matches(alias.Name) {
			elsewhere = append(elsewhere, alias.Indices...)
		}
	}
	if len(members) > 0 {
		settings, err := readSettings(ctx, c, pattern)
		if err != nil {
			return err
		}
		for name, stream := range members {
			if s, ok := settings[name]; ok {
				covered[name] = Index{Name: name, Stream: stream, Settings: s}
			}
		}
	}
	// An alias may reach indices and streams that the pattern does not match.
	for _, name := range elsewhere {
		if _, ok := covered[name]; !ok {
			if err := list(ctx, c, name, covered); err != nil && fault.Classify(err) != fault.NoIndex {
				return err
			}
		}
	}
	return nil
}

// Indices is a list of indices, sorted by name.
type Indices []Index

// Find returns the index with this name, or the zero Index.
func (all Indices) Find(name string) Index {
	at, ok := slices.BinarySearchFunc(all, name, func(index Index, name string) int { return cmp.Compare(index.Name, name) })
	if !ok {
		return Index{}
	}
	return all[at]
}

// SameData reports whether two names are one index, or one is a shrink, split or clone of the other.
// The engine made such copies, and the user is about to delete one side.
func (all Indices) SameData(a, b string) bool {
	if a == b {
		return true
	}
	x, y := all.Find(a), all.Find(b)
	return x.madeFrom(y) || y.madeFrom(x)
}

func (i Index) madeFrom(source Index) bool {
	return i.ResizedFrom != "" && (i.ResizedFrom == source.UUID || i.ResizedFrom == source.Name)
}

// Open returns the indices that are open. Unless skipClosed is set, a closed one is an error.
func (all Indices) Open(skipClosed bool) (Indices, error) {
	closed := func(index Index) bool { return index.Closed }
	if at := slices.IndexFunc(all, closed); at >= 0 && !skipClosed {
		return nil, fmt.Errorf("index %q is closed, so its IDs cannot be read; open it, or pass --skip-closed (SkipClosed in Go)", all[at].Name)
	}
	return slices.DeleteFunc(slices.Clone(all), closed), nil
}

// isOwn reports whether an index is a registry or holds locks.
func isOwn(ctx context.Context, c es.Client, index string) (bool, error) {
	marked, err := es.Get[map[string]struct{}](ctx, c, es.Path(index, "_mapping"), url.Values{"filter_path": {"*.mappings._meta.createonce*"}})
	if fault.Classify(err) == fault.NoIndex {
		return false, nil
	}
	return len(marked) > 0, err
}
