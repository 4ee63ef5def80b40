package protocol

import (
	"slices"
	"time"
)

// Place is where a document lives, or is to live.
type Place struct {
	Index   string
	Routing string
	Stream  string // if set, Index was this data stream's write index
}

// Same reports whether a write to p and a write to other go to the same place.
func (p Place) Same(other Place) bool {
	return p.Routing == other.Routing && p.WriteName() == other.WriteName()
}

// WriteName is what a create must be aimed at: a backing index refuses one.
func (p Place) WriteName() string {
	if p.Stream != "" {
		return p.Stream
	}
	return p.Index
}

// Version identifies one write of a document or of a claim.
type Version struct {
	SeqNo       int64
	PrimaryTerm int64
	Number      int64 // the engine's _version; zero for a claim
}

// Claim is the registry's entry for one ID.
type Claim struct {
	ID string
	Place
	// Owner is the nonce of the call that made the claim. It is cleared once the document is in
	// doubt, and becomes ownerSeen when a call that saw the document rewrites the claim.
	Owner string
	// At is the time of the last write of the claim that authorised a document write, if any did.
	At        time.Time
	Tombstone Tombstone
	Version   Version // zero for a claim that is not stored
}

// ownerSeen is no call's nonce.
const ownerSeen = "-"

// Exists reports whether the claim was found in the registry.
func (c *Claim) Exists() bool { return c.Version.PrimaryTerm != 0 }

// Expired reports whether every write that the claim authorised had landed, or never will, at the
// given time. That time must be from before the read that missed the document. Only then may a
// claim be taken from its place.
func (c *Claim) Expired(horizon time.Duration, readAt time.Time) bool {
	return readAt.Sub(c.At) >= horizon
}

// Predates reports whether an index that was created at this time is younger than the claim, and so
// not the one that the claim meant.
func (c *Claim) Predates(indexCreated time.Time) bool { return indexCreated.After(c.At) }

// PointedAt returns the claim as it is to be rewritten for a document that was seen at a place.
// It keeps At, since such a write authorises nothing.
func (c *Claim) PointedAt(place Place) Claim {
	pointed := *c
	pointed.Place, pointed.Owner = place, ownerSeen
	return pointed
}

// unproven reports whether the claim may never have had a document.
func (c *Claim) unproven() bool { return c.Owner == "" && !c.At.IsZero() }

// Tombstone remembers the highest external version with which an ID was deleted.
type Tombstone struct {
	Set     bool
	Version int64
}

// Presence is what a read found. A read that failed has none.
type Presence uint8

// The findings.
const (
	Absent Presence = iota + 1
	Present
	IndexGone
)

// Sighting is the answer to a read of a document.
type Sighting struct {
	Presence Presence
	// Place has the concrete index that answered. Its routing is the stored one only if the read
	// asked for that.
	Place
	Version   Version
	Source    string // empty unless the read asked for it and the index keeps it
	Uncovered bool   // the registry's patterns no longer cover the index
}

// Target is what a request's name stands for, and the state of the registry.
type Target struct {
	Place                // where a write goes; the routing is an alias's own
	Members     []string // the concrete indices that a read reaches, sorted
	IsAlias     bool
	Missing     bool  // nothing has the name yet
	Unwritable  error // why no document can be created here, if none can
	Backfilling bool  // some documents may have no claim yet
}

// Includes reports whether the name stands for the place's index.
func (t *Target) Includes(place Place) bool {
	_, found := slices.BinarySearch(t.Members, place.Index)
	return found || place.Stream != "" && place.Stream == t.Stream && t.Unwritable == nil
}

// IndexFacts describe the index that a write to a place would reach.
type IndexFacts struct {
	Blocked bool      // it refuses writes
	Created time.Time // when the place's own index was made
}
