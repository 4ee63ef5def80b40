package protocol

// This file orders writes by external version. Such a write can create a document, so rule 1 holds
// for it even if the document was just seen.

import (
	"errors"
	"time"
)

// engineRemembersDeletes is the default of index.gc_deletes. The claim remembers for longer, so the
// engine need only stop the writes that were already under way.
const engineRemembersDeletes = time.Minute

var errVersionedStream = errors.New("a data stream takes no external version")

// beats reports whether the request's version may overwrite a stored one.
func (c *Call) beats(stored int64) bool {
	return c.Version > stored || c.Version == stored && c.Versioning == GreaterOrEqual
}

// outranked reports whether the claim's tombstone makes the request stale. A delete of that very
// version goes on, because the call that recorded it may have died before it deleted.
func (c *Call) outranked() bool {
	tombstone := c.read.Tombstone
	if !c.versioned() || !tombstone.Set || c.Kind == Delete && c.Version == tombstone.Version {
		return false
	}
	return !c.beats(tombstone.Version)
}

// markDeleted records a versioned delete in its claim, which nobody may then release as unused.
func (c *Call) markDeleted(claim *Claim) {
	claim.Tombstone = Tombstone{Set: true, Version: c.Version}
	if claim.Owner == c.nonce {
		claim.Owner = ""
	}
}

func (c *Call) overwriteVersioned() *Action {
	switch {
	case c.doc.Stream != "":
		return c.fail(Rejected, errVersionedStream)
	case !c.beats(c.doc.Version.Number):
		return c.succeed(Stale, &c.doc)
	case c.refusal != nil:
		return c.changeBlocked(c.refusal)
	default:
		return c.finish()
	}
}

func versionedOutcome(kind Kind, before Presence) Outcome {
	switch {
	case kind == Delete && before == Present:
		return Deleted
	case kind == Delete:
		return NotFound
	case before == Present:
		return Replaced
	default:
		return Created
	}
}
