package protocol

import "fmt"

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

// Quoted describes the place for a message.
func (p Place) Quoted() string {
	if p.Routing == "" {
		return fmt.Sprintf("%q", p.WriteName())
	}
	return fmt.Sprintf("%q under routing %q", p.WriteName(), p.Routing)
}

// Version identifies one write of a document or of a claim.
type Version struct {
	SeqNo       int64
	PrimaryTerm int64
	Number      int64 // the engine's _version; zero for a claim
}

// IsSet reports whether the version is that of some write.
func (v Version) IsSet() bool { return v.PrimaryTerm != 0 }

// is compares what a conditional write compares.
func (v Version) is(other Version) bool {
	return v.SeqNo == other.SeqNo && v.PrimaryTerm == other.PrimaryTerm
}

// Presence is what a read found. A read that failed has none.
type Presence uint8

// The findings.
const (
	Absent Presence = iota + 1
	Present
	IndexGone
)

// Sighting is the answer to a read or a write of a document.
type Sighting struct {
	Presence  Presence
	Uncovered bool // the index is not in the call's ID space
	Disowned  bool // its pattern was removed, or it is in another space, so its documents do not count
	Repeats   bool // the source was read, and the request's body says the same
	Shards    Shards
	// Place has the concrete index that answered. Its routing is the stored one only if the read
	// asked for that.
	Place
	Version Version
	Source  string // empty unless the request asked for it and the index keeps it
}

// Shards counts the copies of a shard that took a write.
type Shards struct{ Total, Successful, Failed int32 }

func (s *Sighting) exists() bool { return s.Presence == Present }

// is reports whether the sighting shows that very write of the document.
func (s *Sighting) is(other *Sighting) bool {
	return s.exists() && s.Index == other.Index && s.Routing == other.Routing && s.Version.is(other.Version)
}
