package protocol

import "time"

// Claim is the registry's entry for one ID. What its pointers lead to is never changed.
type Claim struct {
	ID string
	Place
	Writes // that the claim has permitted at Place
	// Owner identifies the write of the claim, so that its writer knows it after a lost reply.
	// It is empty if a backfill wrote the claim, or a build that knows only format 1.
	Owner string
	// Vacant means that the document was deleted through a guard, so no creator is to be waited for.
	Vacant bool
	// Fingerprint is of the body with which the document was created. It is zero if that is not known.
	Fingerprint uint32
	Tombstone   *Tombstone
	Move        *Move   // one that is under way, or whose copy may still have to be deleted
	From        *Origin // of the last move that was committed
	Version     Version // zero for a claim that is not stored
}

// Writes says which writes that can make a document may still land at a place.
//
// Usually there is one, and a document at the place shows that it has landed.
type Writes struct {
	// At is when the last of them was permitted. It is zero if there was none.
	At time.Time
	// Marked is when a create was last permitted while an earlier one could still land. Until a
	// Horizon later, a document at the place no longer shows that nothing else will come.
	Marked time.Time
	// Highest is the highest external version among them, if they have one. Such writes need no
	// mark, since the engine refuses them once the place has had a higher version.
	Highest External
}

// Expired reports whether every one of the writes had landed, or never will, at the given time.
// That time must be from before the read that missed the document, or a write could land in between.
func (w *Writes) Expired(horizon time.Duration, readAt time.Time) bool {
	return readAt.Sub(w.At) >= horizon
}

// Stage is how far a move has come.
type Stage uint8

// The stages.
const (
	Begun        Stage = iota + 1 // the copy may exist, and does not count
	Ready                         // the copy counts from the moment that the original is deleted
	WasAbandoned                  // the copy will never count
)

// Move takes a document from its claim's place to another.
type Move struct {
	Stage  Stage
	To     Place
	Writes        // that the claim has permitted at To
	From   Origin // its version is known once the move is ready
}

// Origin identifies a move, and the write of the document that it copied.
type Origin struct {
	Place
	Version Version
	Mover   string // the nonce of its call
}

// is reports whether the move, if there is one, copied that very write.
func (o *Origin) is(doc *Sighting) bool {
	return o != nil && o.Index == doc.Index && o.Routing == doc.Routing && o.Version.is(doc.Version)
}

func same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// Exists reports whether the claim was found in the registry.
func (c *Claim) Exists() bool { return c.Version.IsSet() }

// Predates reports whether an index that was created at this time is younger than the claim, and so
// not the one that the claim meant.
func (c *Claim) Predates(indexCreated time.Time) bool { return indexCreated.After(c.At) }

// PermitSeparator stands between a call's nonce and the count of its permits, in an Owner.
const PermitSeparator = "."

// nobody is no call's nonce.
const nobody = "-"

// Rewritten returns the claim as a writer stores it who permits nothing. Its owner must no longer
// take it for its own, because an owner may undo its write.
func (c *Claim) Rewritten() Claim {
	rewritten := *c
	if c.Owner != "" {
		rewritten.Owner = nobody
	}
	return rewritten
}

// PointedAt is Rewritten for a document that was seen at a place.
func (c *Claim) PointedAt(place Place) Claim {
	pointed := c.Rewritten()
	pointed.Place, pointed.Vacant = place, false
	return pointed
}

// whenSent stands for the moment at which a claim's write leaves the process, which only the driver knows.
// It is later than any real time, so that it counts as young meanwhile.
var whenSent = time.Unix(1<<40, 0)

// SentAt returns the claim of an action as it is to be stored, if its write leaves now.
func (c *Claim) SentAt(now time.Time) Claim {
	sent := *c
	sent.stamp(now)
	if c.Move != nil {
		sent.Move = new(*c.Move)
		sent.Move.stamp(now)
	}
	return sent
}

func (w *Writes) stamp(now time.Time) {
	if w.At.Equal(whenSent) {
		w.At = now
	}
	if w.Marked.Equal(whenSent) {
		w.Marked = now
	}
}
