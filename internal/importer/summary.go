package importer

import (
	"encoding/json"
	"hash/maphash"

	"github.com/createonce/createonce/internal/importer/records"
)

// Summary is what became of a run's records.
type Summary struct {
	Counts
	Details Details `json:"details"`
	// PartialInputs counts the replies to a search that lack some of its hits.
	PartialInputs int64 `json:"partial_inputs,omitempty"`
	DryRun        bool  `json:"dry_run,omitempty"`
	// Only a dry run has a sample of the first records, and a count of the records for each index.
	Sample  []Preview        `json:"sample,omitempty"`
	Indices map[string]int64 `json:"indices,omitempty"`

	sampleBytes int
}

// Counts has each record that was read under one outcome. It is part of the checkpoint.
type Counts struct {
	Read       int64 `json:"read"`
	Created    int64 `json:"created"`
	Located    int64 `json:"located"`
	Replaced   int64 `json:"replaced"`
	Rejected   int64 `json:"rejected"`
	Unfinished int64 `json:"unfinished"`
	// Only changes and versions have these outcomes.
	Unchanged int64 `json:"unchanged,omitempty"`
	Deleted   int64 `json:"deleted,omitempty"`
	NotFound  int64 `json:"not_found,omitempty"`
	Stale     int64 `json:"stale,omitempty"`
}

// Details single out some of the records in Counts. They do not reach back past a checkpoint.
type Details struct {
	Repeated   int64 `json:"repeated"`   // an earlier record of this run had the ID
	Elsewhere  int64 `json:"elsewhere"`  // located in another index than a new ID would go to
	SetAside   int64 `json:"set_aside"`  // unfinished because an index is unavailable
	Uncompared int64 `json:"uncompared"` // their IDs are stored, and there is no telling whether with the same content
	Moved      int64 `json:"moved"`      // their documents were taken from another index or routing
}

// Preview is a record as it would be sent.
type Preview struct {
	ID      string          `json:"id"`
	Index   string          `json:"index"`
	Routing string          `json:"routing,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"` // none for a delete
}

type outcome string

const (
	created    outcome = "created"
	located    outcome = "located"
	replaced   outcome = "replaced"
	rejected   outcome = "rejected"
	unfinished outcome = "unfinished"
	unchanged  outcome = "unchanged"
	deleted    outcome = "deleted"
	notFound   outcome = "not_found"
	stale      outcome = "stale"
)

func (c *Counts) add(o outcome) {
	c.Read++
	switch o {
	case created:
		c.Created++
	case located:
		c.Located++
	case replaced:
		c.Replaced++
	case rejected:
		c.Rejected++
	case unfinished:
		c.Unfinished++
	case unchanged:
		c.Unchanged++
	case deleted:
		c.Deleted++
	case notFound:
		c.NotFound++
	case stale:
		c.Stale++
	}
}

// otherIndices stands in Summary.Indices for those past its limit. No index can have this name.
const otherIndices = "*"

func (s *Summary) preview(record *records.Record) {
	const mostRecords, mostBytes = 5, 1 << 20
	if len(s.Sample) < mostRecords && s.sampleBytes < mostBytes {
		s.sampleBytes += len(record.Source)
		s.Sample = append(s.Sample, Preview{record.ID, record.Index, record.Routing, json.RawMessage(record.Source)})
	}
	if s.Indices == nil {
		s.Indices = map[string]int64{}
	}
	index := record.Index
	if len(s.Indices) >= mostIndices && s.Indices[index] == 0 {
		index = otherIndices
	}
	s.Indices[index]++
}

// seenIDs remembers IDs by their hashes, in 8 MiB. When it is full it starts afresh, so in a
// larger run it misses repeats that are far apart.
type seenIDs struct {
	seed  maphash.Seed
	slots []uint64 // open addressing; zero is free
	used  int
}

const (
	seenSlots = 1 << 20
	mostSeen  = 800_000
)

func newSeenIDs() *seenIDs {
	return &seenIDs{seed: maphash.MakeSeed(), slots: make([]uint64, seenSlots)}
}

// add reports whether the ID was there already.
func (s *seenIDs) add(id string) bool {
	if s.used == mostSeen {
		clear(s.slots)
		s.used = 0
	}
	hash := max(maphash.String(s.seed, id), 1)
	for at := hash % seenSlots; ; at = (at + 1) % seenSlots {
		switch s.slots[at] {
		case hash:
			return true
		case 0:
			s.slots[at] = hash
			s.used++
			return false
		}
	}
}
