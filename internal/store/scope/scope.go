// Package scope says across which indices an ID is unique.
//
// A scope is a set of patterns with its settings. It is one ID space, or with EachSeries one for each
// of its series. A space is named "orders" in the first case, and "orders/orders-acme-*" in the second.
package scope

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/series"
	"github.com/createonce/createonce/internal/fault"
)

// Default is the name of a registry's first scope, unless it is given another.
const Default = "default"

// Moves says what a write does when its ID's document is in an index that it does not name.
type Moves string

// The choices.
const (
	MovesSeries Moves = "series"
	MovesAlways Moves = "always"
	MovesNever  Moves = "never"
)

// Scope is a set of patterns across which an ID is unique, and the settings that all its writers obey.
type Scope struct {
	Name    string   `json:"name"`
	Indices []string `json:"indices"`
	// EachSeries makes every series within the patterns an ID space of its own.
	EachSeries bool  `json:"each_series"`
	Moves      Moves `json:"moves"`
	Immutable  bool  `json:"immutable"`
	// IDHash names the fields from which the proxy and the importer derive an ID for a document that has none.
	IDHash []string `json:"id_hash,omitempty"`
	// Backfilling is true until every document that the patterns cover has been claimed.
	Backfilling bool `json:"backfilling"`
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,39}$`)

// CheckName refuses a name that could not be stored, or told from a space's.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.80q is no name for a scope; use up to 40 lower-case letters, digits, - and _, and start with a letter or a digit", name)
	}
	return nil
}

// SpaceOf returns the ID space of one of the scope's indices, or of its data stream if it has one.
func (s Scope) SpaceOf(index, stream string) string {
	switch {
	case !s.EachSeries:
		return s.Name
	case stream != "":
		return s.Name + "/" + stream
	default:
		return s.Name + "/" + series.Of(index)
	}
}

// Unique says across what an ID is unique, to end a sentence.
func (s Scope) Unique() string {
	if s.EachSeries {
		return "within each series of " + strings.Join(s.Indices, ", ")
	}
	return "across " + strings.Join(s.Indices, ", ")
}

func (s Scope) matches(name ...string) bool { return names.Patterns(s.Indices).Match(name...) }

// List is a registry's scopes, in order of their names.
type List []Scope

// NameOf returns the name of the scope that has a space.
func NameOf(space string) string {
	name, _, _ := strings.Cut(space, "/")
	return name
}

// Find returns the scope with this name, or the one that has this space. If there is none, it has only that name.
func (l List) Find(space string) (Scope, bool) {
	name := NameOf(space)
	at := slices.IndexFunc(l, func(s Scope) bool { return s.Name == name })
	if at < 0 {
		return Scope{Name: name}, false
	}
	return l[at], true
}

// Patterns returns those of all the scopes.
func (l List) Patterns() (all names.Patterns) {
	for _, s := range l {
		all = append(all, s.Indices...)
	}
	return all
}

// Names lists the scopes for a message.
func (l List) Names() string {
	all := make([]string, len(l))
	for i, s := range l {
		all[i] = s.Name
	}
	return strings.Join(all, ", ")
}

// IsOneSpace reports whether an ID alone says which document is meant.
func (l List) IsOneSpace() bool { return len(l) == 1 && !l[0].EachSeries }

// Only returns the named scope, or all of them if the name is empty.
func (l List) Only(name string) (List, error) {
	if name == "" {
		return l, nil
	}
	if s, found := l.Find(name); found && s.Name == name {
		return List{s}, nil
	}
	return nil, fmt.Errorf("the registry has no scope %.80q; it has %s", name, l.Names())
}

// Choose returns the scope that a call by ID alone means, and with EachSeries the index or stream whose series it means.
func (l List) Choose(text string) (_ Scope, member string, _ error) {
	name, member, _ := strings.Cut(text, "/")
	if name == "" && len(l) > 1 {
		return Scope{}, "", fmt.Errorf("the registry has the scopes %s; name one with --scope (In, in Go)", l.Names())
	}
	only, err := l.Only(name)
	switch {
	case err != nil:
		return Scope{}, "", err
	case only[0].EachSeries && member == "":
		return Scope{}, "", fmt.Errorf("each series of scope %q has its own IDs; name one by any of its indices, as in --scope %[1]s/INDEX (In, in Go)", only[0].Name)
	case !only[0].EachSeries && member != "":
		return Scope{}, "", fmt.Errorf("scope %q is one ID space, so name it alone", only[0].Name)
	}
	return only[0], member, nil
}

// ErrUncovered means that no scope covers a name.
var ErrUncovered = errors.New("not covered")

// Placed is where a name belongs.
type Placed struct {
	Scope   Scope
	Space   string
	Members []string // the concrete indices that the name reaches within that space, sorted
}

// Place finds the ID space of what a name stands for.
func (l List) Place(t names.Target) (Placed, error) {
	covering := slices.DeleteFunc(slices.Clone(l), func(s Scope) bool { return !t.CoveredBy(s.Indices) })
	switch {
	case len(covering) == 0:
		return Placed{}, ErrUncovered
	case len(covering) > 1 && t.IsSet():
		return Placed{}, errSeveralSpaces(t.Index, covering[0].Name, covering[1].Name)
	case len(covering) > 1:
		return Placed{}, errShared(t.Index, covering[0], covering[1])
	}
	s := covering[0]
	p := Placed{Scope: s, Space: s.SpaceOf(t.Index, t.Stream), Members: t.Reach(s.Indices)}
	if l.IsOneSpace() || !t.IsAlias && !t.IsSet() {
		return p, nil
	}
	if t.IsSet() && len(p.Members) > 0 {
		p.Space = s.SpaceOf(p.Members[0], series.StreamOf(p.Members[0]))
	}
	// An alias can also hold indices of other spaces. Their documents have nothing to do with this space's IDs.
	var own []string
	for _, index := range p.Members {
		space := l.spaceByName(index, s)
		if space == p.Space {
			own = append(own, index)
		} else if t.IsSet() {
			return Placed{}, errSeveralSpaces(t.Index, p.Space, space)
		}
	}
	p.Members = own
	return p, nil
}

// spaceByName takes an index that no pattern matches to be in the scope of the alias that led to it.
func (l List) spaceByName(index string, ofAlias Scope) string {
	stream := series.StreamOf(index)
	if at := slices.IndexFunc(l, func(s Scope) bool { return s.matches(index, stream) }); at >= 0 {
		return l[at].SpaceOf(index, stream)
	}
	return ofAlias.SpaceOf(index, stream)
}

func errSeveralSpaces(name, a, b string) error {
	return fault.Reject(fmt.Errorf("%q reaches both %s and %s, which have their own IDs; name indices of one of them", name, a, b))
}

func errShared(index string, a, b Scope) error {
	return fmt.Errorf("%q is in both scope %q and scope %q, and can belong to one only; take it out of the alias through which one of them covers it, "+
		"or take that pattern out with init --remove", index, a.Name, b.Name)
}

// Unchosen is the error for new patterns that have nothing in common with any scope.
type Unchosen struct {
	Patterns []string
	Scopes   List
	NewName  string // would suit a scope of their own
}

// Cause says why a person must choose.
func (u *Unchosen) Cause() string {
	return fmt.Sprintf("%s shares no pattern or index with %s, so it may be another dataset with its own IDs; nothing has changed",
		strings.Join(u.Patterns, ", "), strings.Join(u.Scopes.Patterns(), ", "))
}

func (u *Unchosen) Error() string {
	return fmt.Sprintf("%s. Set Scope to a scope that it is to join (%s), or to a new name such as %s to keep its IDs apart", u.Cause(), u.Scopes.Names(), u.NewName)
}
