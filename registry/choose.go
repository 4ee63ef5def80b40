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

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/store/scope"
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
	ours, err := scope.Describe(ctx, c, s.Indices)
	if err != nil {
		return "", err
	}
	for _, known := range scopes {
		if ours.SharedWith(known.Indices) != "" {
			return known.Name, nil
		}
	}
	return "", &scope.Unchosen{Patterns: s.Indices, Scopes: scopes, NewName: suggestName(s.Indices[0], scopes)}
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
	if err := s.checkOtherScopes(ctx, c, scopes); err != nil {
		return err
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

func (s Spec) checkOtherScopes(ctx context.Context, c es.Client, scopes scope.List) error {
	others := slices.DeleteFunc(slices.Clone(scopes), func(other Scope) bool { return other.Name == s.Scope })
	if len(others) == 0 {
		return nil
	}
	ours, err := scope.Describe(ctx, c, s.Indices)
	if err != nil {
		return err
	}
	for _, other := range others {
		if at := slices.IndexFunc(s.Remove, func(pattern string) bool { return slices.Contains(other.Indices, pattern) }); at >= 0 {
			return fmt.Errorf("%q belongs to scope %q, and not to %q; remove it with a command of its own", s.Remove[at], other.Name, s.Scope)
		}
		if shared := ours.SharedWith(other.Indices); shared != "" {
			return fmt.Errorf("scope %q already has %s, and an index can belong to one scope only; narrow the patterns, or first take that one out with init --remove",
				other.Name, shared)
		}
	}
	return nil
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
		if err := es.Refresh(ctx, c, es.Search{Indices: []string{index.Name}}); err != nil {
			return false, err
		}
		extent, err := es.Measure(ctx, c, index.Name)
		if err != nil || extent.Documents > 0 {
			return false, err
		}
	}
	return true, nil
}
