package names

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

func isPattern(name string) bool {
	return strings.Contains(name, "*") && !isDateMath(name) && Patterns{name}.Check() == nil
}

// resolvePattern lists what a name with a wildcard matches. Like the engine, it passes over hidden indices.
func resolvePattern(ctx context.Context, c es.Client, pattern string) (Target, error) {
	found, err := resolveExpression(ctx, c, pattern)
	if err != nil && fault.Classify(err) != fault.NoIndex {
		return Target{}, fmt.Errorf("resolve %q: %w", pattern, err)
	}
	matches := map[string][]string{}
	for _, index := range found.Indices {
		if !index.has("hidden") {
			matches[index.Name] = append(index.Aliases, index.Name)
		}
	}
	for _, stream := range found.Streams {
		for _, index := range stream.Backing {
			matches[index] = append(matches[index], stream.Name)
		}
	}
	byName := maps.Clone(matches)
	for _, alias := range found.Aliases {
		for _, index := range alias.Indices {
			if byName[index] == nil {
				reached, err := reachesWhole(ctx, c, alias.Name, index)
				if err != nil {
					return Target{}, fmt.Errorf("resolve %q: %w", pattern, err)
				}
				if !reached {
					continue
				}
			}
			matches[index] = append(matches[index], alias.Name, index)
		}
	}
	unwritable := fault.Reject(fmt.Errorf("%q has a wildcard, so it reaches stored documents and takes no new ID", pattern))
	return Target{Index: pattern, Unwritable: unwritable, matches: matches}, nil
}

// reachesWhole reports whether a wildcard that matches only an alias of an index is to reach all of that index.
func reachesWhole(ctx context.Context, c es.Client, alias, index string) (bool, error) {
	// "orders-*" also matches the alias through which a registry called "orders" is written.
	if isOwnAlias(alias) {
		return false, nil
	}
	links, err := readLinks(ctx, c, alias)
	return links[index].Routing == "", err // an alias with a routing is one tenant's
}

// Reach returns the concrete indices that a request for the name reaches, sorted.
func (t Target) Reach(covered Patterns) []string {
	if t.matches == nil {
		return t.Members
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.matches)), func(index string) bool { return !covered.Match(t.matches[index]...) })
}
