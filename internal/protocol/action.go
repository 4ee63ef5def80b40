package protocol

import (
	"errors"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// Instant is a reading of the process's monotonic clock.
type Instant = time.Duration

// Time is one moment on both clocks. The wall clock may disagree with other machines'.
type Time struct {
	Mono Instant
	Wall time.Time
}

// Op is a kind of action.
type Op uint8

// The actions. Each names the fields of Action that it uses, and those of Answer that it fills.
const (
	// Done ends the call; see Call.Result.
	Done Op = iota
	// Resolve looks up the request's name, and with MakeIndex creates a missing index. It gives
	// Target, Nonce and Advice.
	Resolve
	// ReadClaim gives Claim.
	ReadClaim
	// ReadIndex reads the document in exactly Place.Index, and gives Doc.
	ReadIndex
	// ReadPlace reads the document at Place, and gives Doc. In a data stream it reads Place.Index
	// and the later generations, up to but without Before, and gives the earliest copy.
	ReadPlace
	// ReadNamed reads the document in Indices, under the routing of Place and then that of Claim.
	// It gives Doc.
	ReadNamed
	// Search looks in all covered indices, confirms a hit by a realtime read, and gives Doc.
	Search
	// Describe gives the Facts of Place.
	Describe
	// CheckRole fails unless the role sees every document and field of Place.Index, if there is
	// one, and with Everywhere of all covered indices.
	CheckRole
	// AskToDivert asks the user whether the body may go to Place, and gives Allowed.
	AskToDivert
	// Change hands Call.Found to the user's function. It gives Allowed if there is a body to write.
	Change
	// WriteClaim stores Claim with the time of Answer.Sent as its At, and gives Claim.Version.
	// It is create-only if Claim has no version, and otherwise conditional on that.
	WriteClaim
	// MendClaim is WriteClaim that keeps At, and so authorises nothing.
	MendClaim
	// DeleteClaim removes Claim, conditionally on its version.
	DeleteClaim
	// CreateDoc stores the body at Place, create-only. Like all writes of a document, it gives the
	// index and version in Doc.
	CreateDoc
	// ReplaceDoc overwrites the document at Place, if it has version If.
	ReplaceDoc
	// DeleteDoc deletes the document at Place, if it has version If.
	DeleteDoc
	// IndexVersioned stores the body at Place under the request's external version.
	// Doc.Presence says what was there before.
	IndexVersioned
	// DeleteVersioned deletes at Place under the request's external version.
	// Doc.Presence says what was there before.
	DeleteVersioned
)

var opNames = [...]string{
	"Done", "Resolve", "ReadClaim", "ReadIndex", "ReadPlace", "ReadNamed", "Search", "Describe", "CheckRole", "AskToDivert",
	"Change", "WriteClaim", "MendClaim", "DeleteClaim", "CreateDoc", "ReplaceDoc", "DeleteDoc", "IndexVersioned", "DeleteVersioned",
}

func (o Op) String() string { return opNames[o] }

// WritesDoc reports whether the action writes a document.
func (o Op) WritesDoc() bool { return o >= CreateDoc }

// Detail is how much a read says about a document. Each is slower than the one before.
type Detail uint8

// The details.
const (
	Existence Detail = iota
	WithRouting
	WithSource
)

// Action is one request to make. It must be sent at most once.
type Action struct {
	Op         Op
	Detail     Detail
	Fresh      bool // nothing that was cached about names will do
	MakeIndex  bool
	Everywhere bool
	Diverts    bool // it changes a place other than the one asked for
	// Tidy marks an action that cleans up. It is carried out even if the caller has gone.
	Tidy bool

	// NotBefore is when the action is due.
	NotBefore Instant
	// NotAfter is the last moment at which the action may leave the process. Uniqueness rests on
	// it, so test it against a fresh reading as each request leaves, and past it answer TooLate.
	NotAfter Instant

	Claim   Claim
	Place   Place
	If      Version
	Before  string
	Indices []string
}

// Answer is what became of an Action.
type Answer struct {
	Class fault.Class
	Err   error
	// Sent is taken before the request leaves. A later time would make a claim look older than it
	// was, and its authority younger.
	Sent Time

	Forbidden   bool // a write was refused for lack of a privilege
	MappingRace bool // a rejection may have come from a race to map a new field
	MayBeStored bool // a rejection does not show that nothing was stored
	Abandoned   bool // the action was not carried out, because the caller has gone
	Allowed     bool

	Target *Target
	Nonce  string // used by no other call on this ID
	Advice Advice
	Claim  Claim
	Doc    Sighting
	Facts  IndexFacts
}

// Advice says which start is likely to be cheapest. Every start is safe.
type Advice struct {
	Guess     string // a covered index that probably holds the document
	LookFirst bool   // failing that, the ID is probably claimed
}

var errTooLate = errors.New("the engine is too slow to take the request in time")

// TooLate is the answer to an action that is past its NotAfter.
func TooLate() Answer { return Answer{Class: fault.NotSent, Err: errTooLate} }

// Abandoned is the answer to an action, not Tidy, whose caller has gone.
func Abandoned(why error) Answer { return Answer{Class: fault.NotSent, Err: why, Abandoned: true} }
