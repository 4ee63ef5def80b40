package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/createonce/createonce/internal/ownindex"
)

// Moves says what a replace or an upsert does when its ID's document is in an index that it does not name.
type Moves string

// The choices.
const (
	// MovesSeries moves the document between indices whose names differ only in a date or a rollover
	// counter. Any other write could be a rebuild or another tenant's, so it fails until a person decides.
	MovesSeries Moves = "series"
	// MovesAlways moves the document.
	MovesAlways Moves = "always"
	// MovesNever rejects the write, unless it repeats the document. Use it where indices separate tenants.
	MovesNever Moves = "never"
)

func (m Moves) check() error {
	if m != "" && m != MovesSeries && m != MovesAlways && m != MovesNever {
		return fmt.Errorf("%q is no choice of moves; use series, always or never", m)
	}
	return nil
}

// A setting is a mark and no part of the meta, which a racing Init or an older build would overwrite.
// No pattern can have these names.
const (
	markMoves     = "setting moves"
	markImmutable = "setting immutable"
	markMovesFrom = "upgraded moves from" // in milliseconds
)

// settingMarks returns the settings that the spec changes.
func (s Spec) settingMarks() ownindex.Marks {
	marks := ownindex.Marks{}
	if s.Moves != "" {
		marks[markMoves] = string(s.Moves)
	}
	if s.Immutable != nil {
		marks[markImmutable] = strconv.FormatBool(*s.Immutable)
	}
	return marks
}

// configure stores the spec's settings, and upgrades the registry if it asks for that.
func (r *Registry) configure(ctx context.Context, found index, spec Spec) error {
	c := change{settings: spec.settingMarks()}
	maps.DeleteFunc(c.settings, func(name, value string) bool { return found.Mark(name) == value })
	if spec.Upgrade && found.Format < kind.Format {
		// An older build refuses the registry within a second, and the writes that it has begun land within the horizon.
		c.settings[markMovesFrom] = strconv.FormatInt(time.Now().Add(r.horizon+stateLifetime).UnixMilli(), 10)
		c.edit = func(m *meta) { m.Format = kind.Format }
	}
	if len(c.settings) == 0 {
		return nil
	}
	_, err := r.update(ctx, c)
	return err
}

func (i index) state() State {
	state := State{
		Indices: i.meta.Indices, Backfilling: i.meta.backfilling(), Format: i.Format,
		Moves: cmp.Or(Moves(i.Mark(markMoves)), MovesSeries), Immutable: i.Mark(markImmutable) == "true",
	}
	if millis, err := strconv.ParseInt(i.Mark(markMovesFrom), 10, 64); err == nil {
		state.MovesFrom = time.UnixMilli(millis)
	}
	return state
}
