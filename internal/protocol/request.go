package protocol

import (
	"errors"
	"time"
)

// Rules are the settings that all calls of one guard share.
type Rules struct {
	Grace          time.Duration // how long a creator has before another call finishes its job
	Horizon        time.Duration // the age at which a claim with no document may be released
	RetryFor       time.Duration
	RequestTimeout time.Duration

	RecreateExpired bool // an ID whose index is gone may be created again
	Confine         bool // a request reaches only what its name stands for
	AskToDivert     bool // the user decides whether a body may go to a place not asked for
}

// Kind is what a call is to do.
type Kind uint8

// The kinds.
const (
	Create  Kind = iota // store the body unless the ID has a document
	Replace             // store the body, over the ID's document if it has one
	Update              // store what the user makes of the document
	Delete
	Locate
	Release // forget an ID that has no document
)

// Versioning says how an external version is compared with the stored one.
type Versioning uint8

// The comparisons.
const (
	Unversioned Versioning = iota
	Greater
	GreaterOrEqual
)

// Request is one call's task. The body is no concern of the protocol.
type Request struct {
	ID      string
	Name    string // an index, alias or data stream; Create, Replace and a versioned Delete need one
	Routing string
	Version int64 // for Replace and Delete, with Versioning

	Kind        Kind
	Versioning  Versioning
	Fetch       bool // Create and Locate read the stored body
	SkipRouting bool // nobody is told the routing of a duplicate
	Mend        bool // Locate comes before a change, so it corrects an outdated claim
}

func (r *Request) versioned() bool { return r.Versioning != Unversioned }

// Claims reports whether the call makes a claim for an ID that has none.
func (r *Request) Claims() bool { return r.Kind == Create || r.Kind == Replace || r.versioned() }

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Failed Outcome = iota
	Created
	Located
	Replaced
	Deleted
	NotFound // Err says whether the index is gone
	Stale    // a higher external version stands
	Released
)

var outcomeNames = [...]string{"Failed", "Created", "Located", "Replaced", "Deleted", "NotFound", "Stale", "Released"}

func (o Outcome) String() string { return outcomeNames[o] }

// Failure says what the caller of a failed call should do.
type Failure uint8

// The failures.
const (
	Stop      Failure = iota // tell a person
	Rejected                 // the request can never succeed
	Temporary                // repeat the call
	Pending                  // repeat it later: the ID is claimed, and this call may not settle that yet
	Unknown                  // an Update or Delete may have been applied
)

var failureNames = [...]string{"Stop", "Rejected", "Temporary", "Pending", "Unknown"}

func (f Failure) String() string { return failureNames[f] }

// Result is how a call ended.
type Result struct {
	Outcome    Outcome
	Failure    Failure
	Diverted   bool // a place other than the one asked for was changed, or may have been
	Unanswered bool // a write of the document got no answer
	Foreign    bool // Confine keeps the request from Doc's index, so its source is not for the caller
	Doc        Sighting
	Err        error
}

var (
	// ErrNotFound means that no document has the ID.
	ErrNotFound = errors.New("no document has this ID")
	// ErrIndexGone means that the ID is claimed for an index that has been deleted.
	ErrIndexGone = errors.New("the index that held this ID is gone")
	// ErrConfined means that the request may not write where its ID lives, or belongs.
	ErrConfined = errors.New("this guard may not write there")
	// ErrMoved means that a claim was not released because its document lives in another index.
	ErrMoved = errors.New("its document has moved")
)

// Events are what a step has to report, for logs and counters.
type Events uint8

// The events.
const (
	Retried Events = 1 << iota
	TookOver
	Followed
	ReleasedClaim
	ReleaseFailed
	CopyLeft // in a data stream, where the call could not take it back
)
