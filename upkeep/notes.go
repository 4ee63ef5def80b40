package upkeep

// This file is what upkeep remembers between rounds, so that any process can take the next. It is a stored format.
//
// The notes say only where to look. Every change rests on what its own round has read, so notes that are lost,
// old or another leader's can cost time, and never a claim.

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
)

const (
	notesID     = "upkeep-notes"
	notesFormat = 1
)

type notes struct {
	Format int `json:"format"`
	// Registry changes when the registry is restored, split or made again. It may then lack claims that it had.
	Registry    string    `json:"registry"`
	Total       Work      `json:"total"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	LastRound   time.Time `json:"last_round,omitzero"`

	Indices   map[string]*indexNotes `json:"indices"`             // the covered ones, by name
	Revisited string                 `json:"revisited,omitempty"` // the last index whose turn it was to be sampled whole

	// Surveyed means that the claims have been sampled for indices that went before these notes began.
	Surveyed bool `json:"surveyed"`
	// Gone says since when each index has been gone, until a sweep takes it.
	Gone map[string]time.Time `json:"gone,omitempty"`
	// Uncovered are indices that claims name, and that exist though they are not covered.
	Uncovered []string `json:"uncovered,omitempty"`
	Sweep     *sweep   `json:"sweep,omitempty"`

	Moves moveNotes `json:"moves"`

	version es.Version
}

// indexNotes are about one covered index. Its slices of numbers have a sequence number for each shard.
type indexNotes struct {
	UUID string `json:"uuid"`
	// Each write below Good has been compared with its claim, or is in Unread. Those below Sampled have had their sample.
	Good    []int64   `json:"good,omitempty"`
	Sampled []int64   `json:"sampled,omitempty"`
	Unread  []es.Span `json:"unread,omitempty"`
	// Foreign means that it has held documents whose claims name another index, since it was last read from its start.
	Foreign bool `json:"foreign,omitempty"`
	// Recheck means that it is to be read from its start after the sweep, to see whether it is still Foreign.
	Recheck bool `json:"recheck,omitempty"`
	// Missed means that it was closed while claims were released, so a search could not find its documents.
	Missed bool `json:"missed,omitempty"`
}

// notebook keeps the notes as a document of the lock index.
type notebook struct {
	client es.Client
	alias  string
}

func (b notebook) read(ctx context.Context, registry ownindex.Index) (*notes, error) {
	doc := es.MultiGet{Alias: b.alias, Source: true}.SendAll(ctx, b.client, []es.Ref{{ID: notesID}})[0]
	if doc.Err != nil {
		return nil, fmt.Errorf("read upkeep's notes: %w", doc.Err)
	}
	if format := gjson.Get(doc.Source, "format").Int(); format > notesFormat {
		return nil, fmt.Errorf("upkeep's notes in %q have format %d, and this build knows formats up to %d; upgrade createonce", registry.LockIndex(), format, notesFormat)
	}
	n := &notes{}
	if json.Unmarshal([]byte(doc.Source), n) != nil {
		n = &notes{} // there are none, or none that make sense
	}
	n.Format = notesFormat
	// A restore gives the index a new UUID, or if it goes over a closed one, a new history.
	if identity := registry.Setting("index.uuid") + "/" + registry.Setting("index.history.uuid"); n.Registry != identity {
		n.forgetRegistry()
		n.Registry = identity
	}
	if n.Indices == nil {
		n.Indices = map[string]*indexNotes{}
	}
	if n.Gone == nil {
		n.Gone = map[string]time.Time{}
	}
	n.version = doc.Version
	return n, nil
}

// forgetRegistry drops all that rests on the claims that the registry had, or on their sequence numbers.
func (n *notes) forgetRegistry() {
	for _, index := range n.Indices {
		index.Good, index.Sampled = nil, nil
	}
	if n.Sweep != nil {
		n.Sweep.Unread = nil
		n.Sweep.Restart = true
	}
	n.Surveyed, n.Moves = false, moveNotes{Open: n.Moves.Open}
}

// write fails if another leader has written meanwhile. The next round then starts from its notes.
func (b notebook) write(ctx context.Context, n *notes) error {
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	write := es.Write{Action: es.Create, ID: notesID, If: n.version, Body: body}
	if n.version.IsSet() {
		write.Action = es.Replace
	}
	err = es.Bulk{Alias: b.alias}.SendAll(ctx, b.client, []es.Write{write})[0].Err
	if fault.Classify(err) == fault.Conflict {
		err = fault.Uncertain(err)
	}
	if err != nil {
		return fmt.Errorf("write upkeep's notes: %w", err)
	}
	return nil
}
