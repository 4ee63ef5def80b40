package names

// This file looks ahead to the aliases that a template will give a missing index, since a pattern may cover it only through one.

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// AliasUse says whether some patterns may cover an index only through its alias.
type AliasUse uint8

// The answers.
const (
	NoAliases     AliasUse = iota
	MayUseAliases          // a pattern matches an alias, or nothing yet
	UsesAliases            // a pattern covers an index that way now, or is a plain name that nothing has yet
)

// ReadAliasUse costs a request for each pattern, and saves one for each missing index.
func ReadAliasUse(ctx context.Context, c es.Client, patterns Patterns) (use AliasUse, _ error) {
	for _, pattern := range patterns {
		found, err := resolveExpression(ctx, c, pattern)
		if fault.Classify(err).Transient() {
			return use, err
		}
		if len(found.Indices)+len(found.Streams) == 0 {
			use = max(use, MayUseAliases)
			if !strings.Contains(pattern, "*") {
				use = UsesAliases
			}
		}
		for _, alias := range found.Aliases {
			if isOwnAlias(alias.Name) {
				continue
			}
			use = max(use, MayUseAliases)
			if slices.ContainsFunc(alias.Indices, func(index string) bool { return !patterns.Match(index) }) {
				use = UsesAliases
			}
		}
	}
	return use, nil
}

// FutureAliases returns the aliases that a missing index would get, and that the patterns match.
// If the role may not read templates, and the patterns rely on aliases, it assumes that the index would get one,
// and returns the patterns in its place. Making the index then shows the truth.
func FutureAliases(ctx context.Context, c es.Client, index string, patterns Patterns, use AliasUse) (covered []string, _ error) {
	if use == NoAliases {
		return nil, nil
	}
	templates, err := readTemplates(ctx, c, index, "aliases")
	switch {
	case fault.Classify(err).Transient():
		return nil, err
	case use == UsesAliases && es.HasStatus(err, http.StatusForbidden):
		return patterns, nil
	}
	for _, aliases := range templates {
		for alias := range aliases.ForEach {
			if name := strings.ReplaceAll(alias.Str, "{index}", index); patterns.Match(name) {
				covered = append(covered, name)
			}
		}
	}
	return covered, nil
}
