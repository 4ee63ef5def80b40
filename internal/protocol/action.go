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
	// ReadClaim gives Claim and OwnerAnswered.
	ReadClaim
	// ReadIndex reads the document in exactly Place.Index, and gives Doc.
	ReadIndex
	// ReadPlace reads the document at Place, and gives Doc. In a data stream it reads Place.Index
	// and the later generations, up to but without Before, and gives the earliest copy.
	ReadPlace
	// ReadNamed reads the document in Indices, under each of Routings in turn, and gives the first as Doc.
	ReadNamed
	// Search looks in all covered indices, but not at Place, confirms a hit by a realtime read, and gives Doc.
	// Without Everywhere, it may leave out what the role cannot see.
	Search
	// Describe gives the Facts of Place. Detail says how many.
	Describe
	// CheckRole fails unless the role sees every document and field of Indices, and with
	// Everywhere of all covered indices.
	CheckRole
	// Change hands Call.Found to the user's function. It gives Noop if there is no body to write.
	Change

	// WriteClaim stores Claim.SentAt(Answer.Sent.Wall), and gives Claim.Version. It is create-only if
	// Claim has no version, and otherwise conditional on that. A write of the document follows at once.
	// With Fresh, it looks up the request's name at the same time, and gives Target if it can.
	WriteClaim
	// MendClaim is WriteClaim with no write of the document waiting behind it.
	MendClaim
	// DeleteClaim removes Claim, conditionally on its version.
	DeleteClaim

	// CreateDoc stores the body at Place, create-only. Like all writes of a document, it gives Doc,
	// whose Presence says what was there before.
	CreateDoc
	// UpsertDoc sends the engine's update to Place, with its upsert. It can give Noop.
	UpsertDoc
	// IndexVersioned stores the body at Place under the version External.
	IndexVersioned
	// DeleteVersioned deletes at Place under the version External.
	DeleteVersioned
	// ReplaceDoc overwrites the document at Place, if it has version If.
	ReplaceDoc
	// PatchDoc sends the engine's update to Place, without its upsert, if the document has version If. It can give Noop.
	PatchDoc
	// DeleteDoc deletes the document at Place, if it has version If.
	DeleteDoc
)

// WritesDoc reports whether the action writes a document.
func (o Op) WritesDoc() bool { return o >= CreateDoc }

// canCreate reports whether the action makes a document where there is none.
func (o Op) canCreate() bool { return o == CreateDoc || o == UpsertDoc || o == IndexVersioned }

// Detail is how much a read says. Each is slower than the one before.
type Detail uint8

// The details of a document, and of an index.
const (
	Existence   Detail = iota // an index: whether it is blocked
	WithRouting               // an index: its aliases too
	WithSource                // an index: in place of its aliases, whether it keeps sources whole
)

// Action is one request to make. It must be sent at most once.
type Action struct {
	Op         Op
	Detail     Detail
	Fresh      bool // nothing that was cached about names will do
	MakeIndex  bool
	Everywhere bool
	// CopiesSource makes the body of a write the source of Call.Found, which has been through its pipeline.
	CopiesSource bool
	// Tidy marks an action that cleans up. It is carried out even if the caller has gone.
	Tidy bool

	// NotBefore is when the action is due.
	NotBefore Instant
	// NotAfter is the last moment at which the action may leave the process. Uniqueness rests on
	// it, so test it against a fresh reading as each request leaves, and past it answer TooLate.
	NotAfter Instant

	Claim    *Claim
	Place    Place
	If       Version
	External External
	Before   string
	Indices  []string
	Routings []string
}

// Answer is what became of an Action.
type Answer struct {
	Class fault.Class
	Err   error
	// Sent is taken before the request leaves. A later time would make a claim look older than it
	// was, and its permit younger.
	Sent Time

	MayLand     bool // the engine did not answer a write, so it may be stored now or later
	Forbidden   bool // a write was refused for lack of a privilege
	MappingRace bool // a rejection may have come from a race to map a new field
	MayBeStored bool // a rejection does not show that nothing was stored
	Noop        bool // there was nothing to write
	Deleted     bool // an update's script has deleted the document
	Abandoned   bool // the action was not carried out, because the caller has gone
	Withheld    bool // a write was not sent, for a reason that will not pass
	// OwnerAnswered means that the engine is known to have answered every write that the claim's owner has sent, and that it is about to send none.
	OwnerAnswered bool

	Target *Target
	Nonce  string // used by no other call on this ID
	Advice Advice
	Claim  Claim
	Doc    Sighting
	Facts  *IndexFacts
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
