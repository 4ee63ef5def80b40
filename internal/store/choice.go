package store

import (
	"context"
	"fmt"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// Choice asks for one document in several places.
type Choice struct {
	ID       string
	Indices  []string
	Routings []string
	Stream   string
}

// ReadFirst gives, for each choice, the first place that has the document. It passes over indices
// that are closed or gone.
func (s *Store) ReadFirst(ctx context.Context, choices []Choice, detail protocol.Detail) []Found {
	all := s.newChoice(ctx, len(choices), detail)
	for i, choice := range choices {
		for _, routing := range choice.Routings {
			for _, index := range choice.Indices {
				all.add(ctx, i, choice.ID, protocol.Place{Index: index, Routing: routing, Stream: choice.Stream})
			}
		}
	}
	all.flush(ctx)
	return all.found
}

func (s *Store) newChoice(ctx context.Context, count int, detail protocol.Detail) *candidates {
	found := make([]Found, count)
	for i := range found {
		found[i].Presence = protocol.Absent
	}
	return &candidates{store: s, layout: s.newLayout(ctx), detail: detail, found: found, lenient: true}
}

// candidates reads further places for documents that have not been found, a request at a time, so
// that many indices for each of many IDs take little memory.
type candidates struct {
	store   *Store
	layout  *layout
	detail  protocol.Detail
	lenient bool // an index that is closed or gone holds nothing
	found   []Found

	lookups []Lookup
	owners  []int // positions in found
}

func (c *candidates) add(ctx context.Context, owner int, id string, place protocol.Place) {
	if c.found[owner].Presence == protocol.Present {
		return
	}
	c.lookups = append(c.lookups, Lookup{ID: id, Place: place})
	c.owners = append(c.owners, owner)
	if len(c.lookups) == es.BatchItems {
		c.flush(ctx)
	}
}

func (c *candidates) flush(ctx context.Context) {
	for i, next := range c.store.readIndices(ctx, c.layout, c.lookups, c.detail) {
		found := &c.found[c.owners[i]]
		switch {
		case found.Presence == protocol.Present, next.Presence == protocol.Absent:
		case c.lenient && (next.Presence == protocol.IndexGone || es.HasType(next.Err, "index_closed_exception")):
		case next.Presence == protocol.IndexGone:
			*found = Found{Err: fault.Uncertain(fmt.Errorf("index %q was deleted while it was being read", next.Index))}
		default:
			*found = next
		}
	}
	c.lookups, c.owners = c.lookups[:0], c.owners[:0]
}
