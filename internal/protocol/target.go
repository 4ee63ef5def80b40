package protocol

import (
	"slices"
	"time"

	"github.com/createonce/createonce/internal/cluster/glob"
)

// Target is what a request's name stands for, and the settings that hold there.
type Target struct {
	Place               // where a write goes; the routing is an alias's own
	Members    []string // the concrete indices that the name reaches, sorted
	Aliases    []string // of the index or stream that takes the writes
	Indirect   bool     // the name is an alias, a pattern or date math, so it can stand for another index at any moment
	Missing    bool     // nothing has the name yet
	Unwritable error    // why no document can be created here, if none can
	Space      string   // across which an ID is unique
	OnlySpace  bool     // the registry has no other
	Settings
}

// Settings are the scope's, so that all writers agree.
type Settings struct {
	ScopeName   string
	Moves       MovePolicy
	Immutable   bool // a Replace of a stored ID changes nothing
	Backfilling bool // some documents may have no claim yet
	// OldFormat means that builds which know nothing of moves may be at work. After an upgrade,
	// their writes can land until MovesFrom.
	OldFormat bool
	MovesFrom time.Time
}

// MovePolicy says what a write does with a document that is out of its reach.
type MovePolicy uint8

// The policies.
const (
	MoveWithinSeries MovePolicy = iota
	MoveAlways
	MoveNever
)

// Includes reports whether the name stands for the place's index.
func (t *Target) Includes(place Place) bool {
	_, found := slices.BinarySearch(t.Members, place.Index)
	return found || place.Stream != "" && place.Stream == t.Stream && t.Unwritable == nil
}

// answersTo reports whether another request's name reaches the index that takes this one's writes.
func (t *Target) answersTo(name string) bool {
	matches := func(own string) bool { return glob.Match(name, own) }
	return matches(t.WriteName()) || slices.ContainsFunc(t.Aliases, matches)
}

// IndexFacts describe the index at a place.
type IndexFacts struct {
	Blocked    bool // it refuses writes
	Aliases    []Alias
	AliasesErr error // why the role could not read them

	OfSource      bool // the question was about these three:
	NoSource      bool // it keeps no _source
	PartialSource bool // its mapping leaves fields out of _source
	AltersSource  bool // a pipeline changes what it stores, or the role cannot show that it reads all of that
}

// Alias is one alias of an index.
type Alias struct {
	Name    string
	Routing string
	Sole    bool // it has no other index
	Writes  bool // it has is_write_index there
}
