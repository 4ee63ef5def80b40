package scope

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/series"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Spaces has the concrete indices of each ID space that has any.
type Spaces map[string]names.Indices

// ListSpaces asks the engine which indices the scopes cover now. An index that two of them cover is an error.
func (l List) ListSpaces(ctx context.Context, c es.Client) (Spaces, error) {
	spaces, owners := Spaces{}, map[string]Scope{}
	for _, s := range l {
		indices, err := names.List(ctx, c, s.Indices)
		if err != nil {
			return nil, err
		}
		for _, index := range indices {
			if other, taken := owners[index.Name]; taken {
				return nil, errShared(index.Name, other, s)
			}
			space := s.SpaceOf(index.Name, index.Stream)
			owners[index.Name], spaces[space] = s, append(spaces[space], index)
		}
	}
	return spaces, nil
}

// ListSpacesOf is ListSpaces for some of the scopes. It looks at the others too, as far as the role may,
// or an index that has come to be shared would pass for the chosen scope's, with all its documents.
func (l List) ListSpacesOf(ctx context.Context, c es.Client, chosen List) (Spaces, error) {
	spaces, err := chosen.ListSpaces(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, other := range l {
		if _, isChosen := chosen.Find(other.Name); isChosen {
			continue
		}
		theirs, err := names.List(ctx, c, other.Indices)
		if fault.Classify(err).Transient() {
			return nil, err
		}
		for space, indices := range spaces {
			if at := slices.IndexFunc(indices, func(index names.Index) bool { return theirs.Find(index.Name).Exists() }); at >= 0 {
				return nil, errShared(indices[at].Name, Scope{Name: NameOf(space)}, other)
			}
		}
	}
	return spaces, nil
}

// Names returns the spaces in order.
func (s Spaces) Names() []string { return slices.Sorted(maps.Keys(s)) }

// All returns the indices of every space.
func (s Spaces) All() (all names.Indices) {
	for _, indices := range s {
		all = append(all, indices...)
	}
	slices.SortFunc(all, func(a, b names.Index) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Resolve returns the space that a call by ID alone means. text is a scope's name, or empty if there is only one.
// With EachSeries it is followed by a slash and an index, alias or stream of the series.
func (l List) Resolve(text string, lookUp func(name string) (names.Target, error)) (Placed, error) {
	s, member, err := l.Choose(text)
	if err != nil || !s.EachSeries {
		return Placed{Scope: s, Space: s.Name}, err
	}
	t, err := lookUp(member)
	if err != nil {
		return Placed{}, err
	}
	placed, err := List{s}.Place(t)
	switch {
	case errors.Is(err, ErrUncovered):
		return placed, fmt.Errorf("scope %q covers %s, and not %q", s.Name, strings.Join(s.Indices, ", "), member)
	case t.Missing && series.Of(member) == member:
		return placed, fmt.Errorf("there is no index or stream %q, and that name has no date or counter to show its series", member)
	}
	return placed, err
}

// LookAhead is names.Resolve, and gives a missing index the covered aliases that it would be made with.
func (l List) LookAhead(ctx context.Context, c es.Client, name string) (names.Target, error) {
	t, err := names.Resolve(ctx, c, name)
	if err != nil || !t.Missing || t.CoveredBy(l.Patterns()) {
		return t, err
	}
	use, err := names.ReadAliasUse(ctx, c, l.Patterns())
	if err == nil {
		t.Aliases, err = names.FutureAliases(ctx, c, t.Index, l.Patterns(), use)
	}
	return t, err
}

// DeriveIDs reports whether any scope gives an ID to a document that has none.
func (l List) DeriveIDs() bool {
	return slices.ContainsFunc(l, func(s Scope) bool { return len(s.IDHash) > 0 })
}
