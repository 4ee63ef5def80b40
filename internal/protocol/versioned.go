package protocol

// This file orders writes by external version. The engine takes no other condition beside such a
// version, and the write makes a document if there is none. So each one needs a permit.

import (
	"errors"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// engineRemembersDeletes is the default of index.gc_deletes. The claim remembers for longer, so the
// engine need only stop the writes that were already under way.
const engineRemembersDeletes = time.Minute

var errVersionedStream = errors.New("a data stream takes no external version")

// Versioning says how an external version is compared with the stored one.
type Versioning uint8

// The comparisons.
const (
	Unversioned Versioning = iota
	Greater
	GreaterOrEqual
)

// External is a version that a writer has chosen. The zero value is none.
type External struct {
	Version    int64
	Versioning Versioning
}

// IsSet reports whether there is a version.
func (e External) IsSet() bool { return e.Versioning != Unversioned }

// beats reports whether a write with this version overwrites a stored one.
func (e External) beats(stored int64) bool {
	return e.IsSet() && (e.Version > stored || e.Version == stored && e.Versioning == GreaterOrEqual)
}

func higher(a, b External) External {
	if !a.IsSet() || b.beats(a.Version) {
		return b
	}
	return a
}

// Tombstone remembers the highest external version with which an ID was deleted.
type Tombstone struct {
	Version int64
	Deletes []Address // of the requests that had this version
}

// Address is what a request names.
type Address struct{ Name, Routing string }

// outranked reports whether the claim's tombstone makes the request stale.
//
// An equal version is stopped only within the delete's reach. A row that changes its partition comes
// as a delete in one index and a write to another, and both have the same version.
func (c *Call) outranked() bool {
	tombstone := c.claim.Tombstone
	switch {
	case tombstone == nil, !c.versioned(), c.beats(tombstone.Version):
		return false
	case c.Version < tombstone.Version:
		return true
	case c.Kind == Delete && (!c.claim.Vacant || c.ownsClaim() || c.leftTombstone):
		return false // the call that wrote the tombstone may have died before it deleted
	}
	return slices.ContainsFunc(tombstone.Deletes, func(deleted Address) bool {
		sameName := deleted.Name == c.Name || c.target.answersTo(deleted.Name)
		return sameName && (deleted.Routing == "" || deleted.Routing == c.asked.Routing)
	})
}

// isOutdated reports whether the document's version keeps a write from moving it. An equal version does not,
// since a client's reindex keeps versions, and would otherwise store nothing.
func (c *Call) isOutdated() bool {
	if !c.versioned() || c.beats(c.doc.Version.Number) {
		return false
	}
	return c.Version < c.doc.Version.Number || c.sameShard
}

// answerStale compares a write that has the document's own version, since it should then say the same.
func (c *Call) answerStale() *Action {
	if c.Version == c.doc.Version.Number {
		if next := c.findLikeness(); next != nil {
			return next
		}
	}
	c.noteNotStored()
	return c.answer(Stale)
}

// versionToSend is the request's own, unless the engine would refuse it for a delete that does not reach it.
func (c *Call) versionToSend() External {
	if t := c.claim.Tombstone; t != nil && c.versioned() && c.Version == t.Version {
		return External{c.Version, GreaterOrEqual}
	}
	return c.External
}

// withTombstone records the request's delete in a claim.
func (c *Call) withTombstone(claim Claim) *Claim {
	own := Address{c.Name, c.asked.Routing}
	switch earlier := claim.Tombstone; {
	case earlier == nil, earlier.Version < c.Version:
		claim.Tombstone = &Tombstone{c.Version, []Address{own}}
	case !slices.Contains(earlier.Deletes, own):
		claim.Tombstone = &Tombstone{c.Version, append(slices.Clip(earlier.Deletes), own)}
	}
	return &claim
}

// changeVersioned takes the permit for a document that exists. That write also shows that no move has begun.
func (c *Call) changeVersioned(place Place) *Action {
	if place.Stream != "" {
		return c.fail(Rejected, errVersionedStream)
	}
	claim := c.claimHere()
	claim.ID, claim.Place = c.ID, place
	switch {
	case c.Kind == Delete:
		return c.claimToWrite(c.withTombstone(claim))
	case c.copiesSource():
		claim.Highest = higher(c.claim.Highest, c.versionOfCopy())
	}
	return c.claimToWrite(&claim)
}

// rememberDelete records a versioned delete of an ID that has no document.
func (c *Call) rememberDelete() *Action {
	claim := c.claim
	switch {
	case !claim.Exists(), c.mayLeavePlace():
		claim.ID, claim.Place, claim.Vacant = c.ID, c.asked, true
		claim.Writes = Writes{At: whenSent}
	case !claim.Vacant && c.reaches(claim.Place):
		claim = c.claimHere()
	}
	return c.claimToWrite(c.withTombstone(claim))
}

// mustSendDelete reports whether the engine is to hear of the delete too, which stops a lower version
// that is on its way. Out of reach the delete could hit another index's document.
func (c *Call) mustSendDelete() bool {
	before := &c.permit.before
	wasRead := before.Exists() && before.Same(c.claim.Place)
	isWritable := wasRead && c.atClaim.Presence != IndexGone && c.claim.Stream == "" ||
		c.claim.Same(c.asked) && !c.target.Missing && c.target.Unwritable == nil
	return c.doc.exists() || isWritable && c.reaches(c.claim.Place)
}

func (c *Call) deleteRemembered() *Action {
	return c.succeed(NotFound, &Sighting{Presence: Absent})
}

var errEngineTombstone = errors.New("the index remembers a higher version, from a move, for up to index.gc_deletes")

// metEngineTombstone follows a 409 that neither a document nor the claim explains.
func (c *Call) metEngineTombstone() *Action {
	before := &c.permit.before
	wasEmpty := !before.Exists() || before.Vacant && before.Same(c.claim.Place)
	switch {
	case c.Kind == Delete && wasEmpty && !c.result.Unanswered:
		return c.succeed(Stale, &Sighting{Presence: Absent})
	case c.Kind == Delete:
		return c.deleted(&Sighting{Presence: Absent, Place: c.claim.Place}) // that tombstone stops as much as this one would
	}
	c.permit.status = permitUnused
	if wasEmpty && before.Tombstone == nil {
		// A user deleted the document here, with no version. The engine's word stands.
		c.setOutcome(Stale, &Sighting{Presence: Absent})
		c.beginEnding()
		return c.undo()
	}
	// A move's own deletes leave tombstones too. To call this write stale could lose it.
	return c.backOff(fault.Uncertain(errEngineTombstone), (*Call).startAgain)
}
