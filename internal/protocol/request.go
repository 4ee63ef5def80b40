package protocol

import "time"

// Rules are the settings that all calls of one guard share.
type Rules struct {
	Grace          time.Duration // how long a creator or a mover has before another call steps in
	Horizon        time.Duration // the age at which no write that a claim permitted can still land
	RetryFor       time.Duration
	RequestTimeout time.Duration
}

// Kind is what a call is to do.
type Kind uint8

// The kinds.
const (
	Create  Kind = iota // store the body unless the ID has a document
	Replace             // store the body, over the ID's document if it has one
	Patch               // send the engine's own update to the document
	Upsert              // the same, and if there is no document, let the update make one
	Update              // store what the user's function makes of the document
	Delete
	Relocate // take the document to the named place
	Locate
	Mend    // finish or abandon a move, and point an outdated claim at its document
	Release // forget an ID that has no document
)

// Request is one call's task.
type Request struct {
	ID string
	// Name is an index, alias, data stream or pattern. A request without one reaches every index of its space.
	Name string
	// Scope names that space as a user does, and Space as the registry does. A request with a Name needs neither.
	Scope, Space string
	Routing      string
	// External orders the replaces and deletes of an ID, if it is set.
	External
	// If, when set, is the version that the document must have for a Replace, Patch or Delete.
	If Version

	Content Content // of a Create or a Replace

	Kind        Kind
	Compare     bool // if the document stays as it is, say whether the body repeats it
	Piped       bool // a pipeline of the request's own choice changes the body
	Fetch       bool // Create and Locate read the stored body
	SkipRouting bool // nobody is told the routing of a duplicate
	Supersedes  bool // it is sent in place of earlier writes; see supersede.go
	GeneratedID bool // the ID looks like one that the engine has made
}

func (r *Request) versioned() bool { return r.Versioning != Unversioned }

func (r *Request) conditional() bool { return r.If.IsSet() }

// Offers reports whether the call stores a document if the ID has none.
func (r *Request) Offers() bool {
	return r.Kind == Create || r.Kind == Upsert || r.Kind == Replace && !r.conditional()
}

// claims reports whether the call makes a claim for an ID that has none.
func (r *Request) claims() bool { return r.Offers() || r.versioned() }

// Changes reports whether the call changes a document that it finds.
func (r *Request) Changes() bool { return Replace <= r.Kind && r.Kind <= Relocate }

// Repeatable reports whether a caller that never learns the outcome may simply call again.
func (r *Request) Repeatable() bool {
	switch r.Kind {
	case Patch, Upsert, Update:
		return false
	case Delete:
		return r.Name != "" && !r.conditional()
	default:
		return !r.conditional()
	}
}
