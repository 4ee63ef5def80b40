package protocol

import (
	"errors"

	"github.com/createonce/createonce/internal/fault"
)

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Failed Outcome = iota
	Created
	Located
	Replaced
	Unchanged // the write left the document as it was, as it should
	Moved     // by a call of kind Relocate
	Deleted
	NotFound // Err says whether the index is gone
	Stale    // a higher external version stands
	Conflict // the document does not have the version in Request.If
	Released
)

var outcomeNames = [...]string{
	"Failed", "Created", "Located", "Replaced", "Unchanged", "Moved", "Deleted", "NotFound", "Stale", "Conflict", "Released",
}

func (o Outcome) String() string { return outcomeNames[o] }

// Failure says what the caller of a failed call should do.
type Failure uint8

// The failures.
const (
	Stop      Failure = iota // tell a person
	Rejected                 // the request can never succeed
	Temporary                // repeat the call
	Pending                  // repeat it later: an earlier write of the ID may still land
	Unknown                  // the change may have been applied, and repeating it could do harm
)

var failureNames = [...]string{"Stop", "Rejected", "Temporary", "Pending", "Unknown"}

func (f Failure) String() string { return failureNames[f] }

// Public returns the error that users test a failure by.
func (f Failure) Public() error {
	return [...]error{fault.ErrStop, fault.ErrRejected, fault.ErrTemporary, fault.ErrTemporary, fault.ErrUnknown}[f]
}

// Result is how a call ended.
type Result struct {
	Outcome    Outcome
	Failure    Failure
	Unanswered bool // a write of the document got no answer
	Private    bool // Doc is out of the request's reach, and its source is not for the caller
	Superseded bool // it was not sent, since a later write of the ID has taken its place
	Likeness   Likeness
	Doc        Sighting
	From       Place // where the document was, if the call moved it
	Err        error
}

// HasDocument reports whether the call ended with the ID's document at Doc.
func (r *Result) HasDocument() bool { return Created <= r.Outcome && r.Outcome <= Moved }

var (
	// ErrNotFound means that no document has the ID.
	ErrNotFound = fault.Only(fault.ErrRejected, errors.New("no document has this ID"))
	// ErrIndexGone means that the ID is claimed for an index that has been deleted.
	ErrIndexGone = fault.Only(fault.ErrRejected, errors.New("the index that held this ID is gone"))
	// ErrMoveRefused means that the ID's document is out of a write's reach, and may not be moved.
	ErrMoveRefused = errors.New("the document may not be moved")
	// ErrMoved means that a claim was not released because its document lives in another index.
	ErrMoved = errors.New("its document has moved")
)

// Events are what a step has to report, for logs and counters.
type Events uint16

// The events.
const (
	Retried       Events = 1 << iota
	TookOver             // the call goes on to finish another's claim
	Followed             // it pointed the claim at a document that had been moved by other means
	FinishedMove         // that another call began
	AbandonedMove        // its own, or another's
	ReleasedClaim
	ReleaseFailed
	CopyLeft      // in a data stream, where the call could not take it back
	CopyUnchecked // in a data stream, where the call could not see whether it had made one
)
