package registry

// This file decides which scope a call of Init means, and refuses what would mix up IDs or orphan claims.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/glob"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/scope"
)

// chooseScope returns the name of the scope that the spec is about, or nothing if it is about the whole registry.
func (s Spec) chooseScope(ctx context.Context, c es.Client, scopes scope.List) (string, error) {
	switch {
	case len(scopes) == 0:
		return cmp.Or(s.Scope, scope.Default), nil
	case s.Scope != "" && len(s.Indices) > 0:
		return s.Scope, nil
	case s.Scope != "":
		_, err := scopes.Only(s.Scope)
		return s.Scope, err
	}
	for _, known := range scopes {
		if len(without(s.Remove, known.Indices)) < len(s.Remove) {
			return known.Name, nil
		}
	}
	switch {
	case len(s.Indices) > 0:
		return s.relatedScope(ctx, c, scopes)
	case !s.hasSettings():
		return "", nil
	case len(scopes) > 1:
		return "", fmt.Errorf("the registry has the scopes %s; say with --scope (Scope in Go) whose setting is to change", scopes.Names())
	default:
		return scopes[0].Name, nil
	}
}

func (s Spec) relatedScope(ctx context.Context, c es.Client, scopes scope.List) (string, error) {
	for _, known := range scopes {
		if shared, err := whatIsShared(ctx, c, s.Indices, known.Indices); shared != "" || err != nil {
			return known.Name, err
		}
	}
	patterns := "'" + strings.Join(s.Indices, ",") + "'"
	return "", fmt.Errorf("%s shares no pattern or index with %s, so it may be another dataset with its own IDs. Nothing has changed. "+
		"To make an ID unique across both, run: createonce init --scope %s --indices %s; "+
		"to keep their IDs apart, run: createonce init --scope %s --indices %s",
		patterns, strings.Join(scopes.Patterns(), ", "), scopes[0].Name, patterns, suggestName(s.Indices[0], scopes), patterns)
}

var firstWord = regexp.MustCompile(`[a-z][a-z0-9]{0,19}`)

func suggestName(pattern string, taken scope.List) string {
	name := cmp.Or(firstWord.FindString(pattern), "other")
	for {
		if _, found := taken.Find(name); !found {
			return name
		}
		name += "2"
	}
}

// whatIsShared describes a pattern or an index that two sets of patterns have in common, if there is any.
func whatIsShared(ctx context.Context, c es.Client, ours, theirs []string) (string, error) {
	for _, a := range ours {
		for _, b := range theirs {
			if glob.Overlap(a, b) && (a[0] == '.') == (b[0] == '.') {
				return fmt.Sprintf("pattern %q, which overlaps %q", b, a), nil
			}
		}
	}
	ourIndices, err := names.List(ctx, c, ours)
	if err != nil || len(ourIndices) == 0 {
		return "", err
	}
	theirIndices, err := names.List(ctx, c, theirs)
	for _, index := range theirIndices {
		if ourIndices.Find(index.Name).Exists() {
			return fmt.Sprintf("index %q", index.Name), nil
		}
	}
	return "", err
}

// after returns a scope as the spec would leave it.
func (s Spec) after(before Scope) Scope {
	after := before
	after.Indices = without(union(before.Indices, s.Indices), s.Remove)
	if s.EachSeries != nil {
		after.EachSeries = *s.EachSeries
	}
	if len(s.IDHash) > 0 {
		after.IDHash = union(nil, s.IDHash)
	}
	return after
}

// checkScope fails if the chosen scope may not become what the spec makes of it.
func (s Spec) checkScope(ctx context.Context, c es.Client, found index) error {
	scopes := found.scopes()
	before, exists := scopes.Find(s.Scope)
	after := s.after(before)
	if found.Format == 1 && !s.Upgrade && (after.Name != scope.Default || after.EachSeries) {
		return errors.New("a registry of format 1 is one ID space; replace every writer with this build, and run init --upgrade first")
	}
	for _, other := range scopes {
		if other.Name == s.Scope || len(s.Indices) == 0 {
			continue
		}
		shared, err := whatIsShared(ctx, c, s.Indices, other.Indices)
		if err != nil {
			return err
		}
		if shared != "" {
			return fmt.Errorf("scope %q already has %s, and an index can belong to one scope only; narrow the patterns, or first take that one out with init --remove",
				other.Name, shared)
		}
	}
	var changed string
	switch {
	case !exists:
		return nil
	case after.EachSeries != before.EachSeries:
		changed = "--each-series"
	case len(before.IDHash) > 0 && !slices.Equal(before.IDHash, after.IDHash):
		changed = "--id-hash from " + strings.Join(before.IDHash, ",")
	default:
		return nil
	}
	if empty, err := hasNoDocuments(ctx, c, before.Indices); empty || err != nil {
		return err
	}
	return fmt.Errorf("scope %q has documents, and a change of %s would orphan their claims. To start afresh, stop its writers, "+
		"take its patterns out with init --remove (or delete the registry, if it has no others), and cover them under a new --scope", before.Name, changed)
}

func hasNoDocuments(ctx context.Context, c es.Client, patterns []string) (bool, error) {
	indices, err := names.List(ctx, c, patterns)
	if err != nil {
		return false, err
	}
	for _, index := range indices {
		if index.Closed {
			return false, nil
		}
		extent, err := es.Measure(ctx, c, index.Name)
		if err != nil || extent.Documents > 0 {
			return false, err
		}
	}
	return true, nil
}
