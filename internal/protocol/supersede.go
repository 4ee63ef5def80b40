package protocol

// Writes of one ID take turns, so a thousand of them would take a thousand rounds. But a replace leaves
// nothing of the replaces and deletes before it. Once it is stored, they can be answered as if they had
// been applied just before it, and need never be sent.

import "errors"

// leastSuperseded keeps short runs as they are, since a write that is not sent is not checked by the engine either.
const leastSuperseded = 2

// Run finds the write that supersedes the most of those that wait for one ID.
type Run struct {
	first   *Request
	length  int
	highest int64
	// Successor is the position of that write among those that were added, or 0 if there is none.
	Successor int
}

// Add takes the next write that waits, and reports whether the run goes on.
func (r *Run) Add(req *Request) bool {
	if r.first == nil {
		r.first, r.highest = req, -1
	}
	first := r.first
	switch {
	case req.Kind != Replace && req.Kind != Delete, req.conditional(), req.Name == "":
		return false
	case req.Name != first.Name, req.Routing != first.Routing, req.versioned() != first.versioned():
		return false
	case req.Compare && req.versioned() && req.Version == r.highest:
		return false // it must be compared with the document that has its version
	}
	if req.Kind == Replace && r.length >= leastSuperseded && (!req.versioned() || req.beats(r.highest)) {
		r.Successor = r.length
	}
	if req.versioned() {
		r.highest = max(r.highest, req.Version)
	}
	r.length++
	return true
}

var errSuccessorFailed = errors.New("a later write of this ID was sent in its place, and must be sent again")

// Supersede gives the earlier calls, which have only their Request, the results that follow from this one's.
// It reports false if nothing follows. This call has then had no effect, and all must be made in turn.
func (c *Call) Supersede(earlier []*Call) bool {
	result := &c.result
	switch {
	case result.Outcome == Created, result.Outcome == Replaced:
		c.replay(earlier)
	case result.Outcome == Stale:
		for _, call := range earlier {
			call.result = Result{Outcome: Stale, Superseded: true, Private: result.Private, Doc: result.Doc}
			call.result.Doc.Source = ""
		}
	case result.Outcome == Failed && (result.Unanswered || result.Failure != Rejected && result.Failure != Stop):
		for _, call := range earlier {
			call.result = Result{Failure: Temporary, Err: errors.Join(errSuccessorFailed, result.Err)}
		}
	default:
		return false
	}
	return true
}

// replay works out what each call would have been told, from what this one has found.
func (c *Call) replay(earlier []*Call) {
	exists, from, stored := c.result.Outcome == Replaced, c.result.From, c.result.Doc
	// A caller must not take the successor's position for its own, or its next conditional write would overwrite that.
	stored.Version.SeqNo, stored.Version.Number = stored.Version.SeqNo-1, max(stored.Version.Number-1, 1)
	if stored.Version.SeqNo < 0 {
		stored.Version.SeqNo, stored.Version.PrimaryTerm = 0, stored.Version.PrimaryTerm+1
	}
	highest := c.versionBefore()
	for _, call := range earlier {
		result := &call.result
		*result = Result{Superseded: true, Doc: stored}
		switch {
		case call.Kind == Delete && from.Index != "" && !c.reaches(from):
			result.Outcome, result.Doc = NotFound, Sighting{Presence: Absent} // the document is still out of reach
			continue
		case call.versioned() && !call.beats(highest):
			result.Outcome, result.Doc.Version = Stale, Version{}
			if call.Compare && call.Version == highest {
				result.Likeness = Uncompared
			}
			continue
		case call.Kind == Delete && exists:
			result.Outcome, from = Deleted, Place{}
		case call.Kind == Delete:
			result.Outcome = NotFound
		case exists:
			result.Outcome, result.From, from = Replaced, from, Place{}
		default:
			result.Outcome = Created
		}
		if call.versioned() {
			highest, result.Doc.Version.Number = call.Version, call.Version
		}
		exists = call.Kind == Replace
	}
	c.result.Outcome, c.result.From = Created, from
	if exists {
		c.result.Outcome = Replaced
	}
}

// versionBefore returns the highest external version that the call has found for its ID, or -1.
func (c *Call) versionBefore() int64 {
	highest := int64(-1)
	if c.doc.exists() && c.doc.Version != c.result.Doc.Version {
		highest = c.doc.Version.Number
	}
	if c.claim.Tombstone != nil {
		highest = max(highest, c.claim.Tombstone.Version)
	}
	return highest
}
