package names

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/createonce/createonce/internal/es"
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
func List(ctx context.Context, c es.Client, patterns Patterns) ([]Index, error) {
	covered := map[string]Index{}
	for _, pattern := range patterns {
		if err := list(ctx, c, pattern, covered); err != nil && es.Classify(err) != es.NoIndex {
			return nil, fmt.Errorf("list the indices of %q: %w", pattern, err)
		}
	}
	indices := make([]Index, 0, len(covered))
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
			if err := list(ctx, c, name, covered); err != nil && es.Classify(err) != es.NoIndex {
				return err
			}
		}
	}
	return nil
}

// SameData reports whether two names in a sorted list are one index, or one is a shrink, split or
// clone of the other. The engine made such copies, and the user is about to delete one side.
func SameData(indices []Index, a, b string) bool {
	source := func(name string) string {
		at, ok := slices.BinarySearchFunc(indices, name, func(index Index, name string) int { return cmp.Compare(index.Name, name) })
		if !ok {
			return ""
		}
		return indices[at].ResizedFrom
	}
	return a == b || source(a) == b || source(b) == a
}

// isOwn reports whether an index is a registry or holds locks.
func isOwn(ctx context.Context, c es.Client, index string) (bool, error) {
	marked, err := es.Get[map[string]struct{}](ctx, c, es.Path(index, "_mapping"), url.Values{"filter_path": {"*.mappings._meta.createonce*"}})
	if es.Classify(err) == es.NoIndex {
		return false, nil
	}
	return len(marked) > 0, err
}
