package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/store/ownindex"
	"github.com/createonce/createonce/internal/store/scope"
)

// Scope is a set of patterns across which an ID is unique. Its fields are Name and Backfilling, and
// Indices, EachSeries, Moves, Immutable and IDHash as in [Spec].
type Scope = scope.Scope

// DefaultScope is the name of a registry's first scope, unless it is given another.
const DefaultScope = scope.Default

// Moves says what a replace or an upsert does when its ID's document is in an index that it does not name.
type Moves = scope.Moves

// The choices.
const (
	// MovesSeries moves the document between indices whose names differ only in a date or a rollover
	// counter. Any other write could be a rebuild or another tenant's, so it fails until a person decides.
	MovesSeries = scope.MovesSeries
	// MovesAlways moves the document.
	MovesAlways = scope.MovesAlways
	// MovesNever rejects the write, unless it repeats the document. Use it where indices separate tenants.
	MovesNever = scope.MovesNever
)

func checkMoves(m Moves) error {
	if m != "" && m != MovesSeries && m != MovesAlways && m != MovesNever {
		return fmt.Errorf("%q is no choice of moves; use series, always or never", m)
	}
	return nil
}

// A setting is a mark and no part of the meta, which a racing Init or an older build would overwrite.
// Each name contains a blank, which no pattern does.
const markMovesFrom = "upgraded moves from" // in milliseconds

func settingMark(setting, scopeName string) string { return "setting " + setting + " of " + scopeName }

// idHashMark starts the name of a mark that goes on with the fields, since a mark's value is too short for them.
func idHashMark(scopeName string) string { return settingMark("id-hash", scopeName) + ": " }

func (s Spec) hasSettings() bool {
	return s.Moves != "" || s.Immutable != nil || s.EachSeries != nil || len(s.IDHash) > 0
}

// settingMarks returns the marks that the spec sets, in a registry that has these.
func (s Spec) settingMarks(stored ownindex.Marks) ownindex.Marks {
	marks := ownindex.Marks{}
	if s.Moves != "" {
		marks[settingMark("moves", s.Scope)] = string(s.Moves)
	}
	if s.Immutable != nil {
		marks[settingMark("immutable", s.Scope)] = strconv.FormatBool(*s.Immutable)
	}
	if s.EachSeries != nil {
		marks[settingMark("each-series", s.Scope)] = strconv.FormatBool(*s.EachSeries)
	}
	if s.Confirm {
		for _, pattern := range s.Indices {
			marks[scope.ConfirmedMark(pattern)] = "true"
		}
	}
	if len(s.IDHash) > 0 {
		for name := range stored {
			if strings.HasPrefix(name, idHashMark(s.Scope)) {
				marks[name] = "false"
			}
		}
		marks[idHashMark(s.Scope)+strings.Join(union(nil, s.IDHash), ",")] = "true"
	}
	return marks
}

// configure stores the spec's settings, and upgrades the registry if it asks for that.
func (r *Registry) configure(ctx context.Context, found index, spec Spec) error {
	c := change{settings: ownindex.Marks{}}
	if _, exists := found.scopes().Find(spec.Scope); !exists {
		// A scope that was removed may have left its settings under this name.
		for name := range found.marks {
			if strings.HasSuffix(name, " of "+spec.Scope) || strings.HasPrefix(name, idHashMark(spec.Scope)) {
				c.settings[name] = ""
			}
		}
	}
	maps.Copy(c.settings, spec.settingMarks(found.marks))
	maps.DeleteFunc(c.settings, func(name, value string) bool { return found.marks[name] == value })
	if spec.Upgrade && found.Format < ownindex.Registry.Format {
		// An older build refuses the registry within a second, and the writes that it has begun land within the horizon.
		c.settings[markMovesFrom] = strconv.FormatInt(time.Now().Add(r.horizon+stateLifetime).UnixMilli(), 10)
		c.edit = func(m *meta) { m.Format = ownindex.Registry.Format }
	}
	if len(c.settings) == 0 {
		return nil
	}
	_, err := r.update(ctx, c)
	return err
}

func (i index) scopes() (scopes scope.List) {
	patterns := map[string][]string{}
	for _, pattern := range i.meta.Indices {
		name, covered := scopeOfMark(i.marks[pattern])
		if !covered {
			name = scope.Default // it has no mark
		}
		patterns[name] = append(patterns[name], pattern)
	}
	for _, name := range slices.Sorted(maps.Keys(patterns)) {
		s := Scope{
			Name: name, Indices: patterns[name], Backfilling: len(without(patterns[name], i.meta.Adopted)) > 0,
			Moves:      cmp.Or(Moves(i.marks[settingMark("moves", name)]), MovesSeries),
			Immutable:  i.marks[settingMark("immutable", name)] == "true",
			EachSeries: i.marks[settingMark("each-series", name)] == "true",
		}
		for _, mark := range i.marks.With("true") {
			if fields, found := strings.CutPrefix(mark, idHashMark(name)); found {
				s.IDHash = strings.Split(fields, ",")
			}
		}
		scopes = append(scopes, s)
	}
	return scopes
}

func (i index) state() State {
	state := State{
		Scopes: i.scopes(), Indices: i.meta.Indices, Removed: without(i.marks.With(markRemoved), i.meta.Indices),
		Backfilling: i.meta.backfilling(), Format: i.Format,
	}
	if millis, err := strconv.ParseInt(i.marks[markMovesFrom], 10, 64); err == nil {
		state.MovesFrom = time.UnixMilli(millis)
	}
	return state
}
