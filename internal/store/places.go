package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// Lookup asks for one document at one place.
type Lookup struct {
	ID string
	protocol.Place
	// Before, in a data stream, is the first generation that is not to be read.
	Before string
}

// Found is the answer to a read of a document. A read that failed has no Presence.
type Found struct {
	protocol.Sighting
	Err error
}

// IsAt reports whether the document was found, under exactly this index and routing.
func (f *Found) IsAt(place protocol.Place) bool {
	return f.Presence == protocol.Present && f.Index == place.Index && f.Routing == place.Routing
}

// ReadIndices reads each place's own index in realtime, and no other generation of a data stream.
func (s *Store) ReadIndices(ctx context.Context, lookups []Lookup, detail protocol.Detail) []Found {
	return s.readIndices(ctx, s.newLayout(ctx), lookups, detail)
}

func (s *Store) readIndices(ctx context.Context, l *layout, lookups []Lookup, detail protocol.Detail) []Found {
	refs := make([]es.Ref, len(lookups))
	for i := range lookups {
		refs[i] = es.Ref{ID: lookups[i].ID, Index: lookups[i].Index, Routing: lookups[i].Routing}
	}
	docs := s.readDocs(ctx, refs, detail)
	found := make([]Found, len(lookups))
	for i := range docs {
		doc, f := &docs[i], &found[i]
		f.Place = lookups[i].Place
		switch {
		case doc.Err != nil:
			f.Presence, f.Err = l.explainMiss(f.Place, doc.Err)
		case doc.Found:
			f.Presence, f.Index, f.Version, f.Source = protocol.Present, doc.Index, doc.Version, doc.Source
			if detail != protocol.Existence {
				f.Routing = doc.Routing
			}
		default:
			f.Presence = protocol.Absent
		}
	}
	return found
}

func (s *Store) readDocs(ctx context.Context, refs []es.Ref, detail protocol.Detail) []es.Doc {
	mget := es.MultiGet{Source: detail == protocol.WithSource, Routing: detail == protocol.WithRouting}
	mget.Vectors = mget.Source && !s.oldEngine.Load()
	docs := mget.SendAll(ctx, s.client, refs)
	if mget.Vectors && len(docs) > 0 && es.RefusesVectors(docs[0].Err) {
		s.oldEngine.Store(true)
		return s.readDocs(ctx, refs, detail)
	}
	return docs
}

// explainMiss says what a failed read shows, which is mostly nothing.
func (l *layout) explainMiss(place protocol.Place, err error) (protocol.Presence, error) {
	switch {
	case fault.Classify(err) == fault.NoIndex:
		// The cluster manager is asked, because one node may not have heard of a new index yet.
		settings, err := l.settings.get(place.Index)
		switch {
		case access.Forbidden(err) && place.Stream != "":
			return l.goneFromStream(place) // a grant on a stream does not reach an index that has left it
		case err != nil:
			return 0, access.Explain(err, place.Index)
		case settings.Exists():
			return 0, fault.Uncertain(fmt.Errorf("index %q is not readable yet", place.Index))
		}
		return protocol.IndexGone, nil
	case access.Forbidden(err) && place.Stream != "":
		if presence, _ := l.goneFromStream(place); presence == protocol.IndexGone {
			return presence, nil
		}
	case es.HasType(err, "routing_missing_exception"):
		return protocol.Absent, nil // nothing can have been stored at such a place
	case es.HasType(err, "null_pointer_exception") && place.Routing == "":
		// This is how Elasticsearch 7 says the same.
		if required, _ := l.routed.get(place.Index); required {
			return protocol.Absent, nil
		}
	}
	return 0, fmt.Errorf("read index %q: %w", place.Index, access.Explain(err, place.Index))
}

func (l *layout) goneFromStream(place protocol.Place) (protocol.Presence, error) {
	backing, err := l.backing.get(place.Stream)
	switch {
	case err != nil:
		return 0, err
	case slices.Contains(backing, place.Index):
		return 0, fault.Uncertain(fmt.Errorf("index %q is not readable yet", place.Index))
	default:
		return protocol.IndexGone, nil
	}
}

// ReadPlaces looks for each document at its place, in realtime. In a data stream it goes on to the
// generations in which a write can have landed since, and gives the earliest copy.
func (s *Store) ReadPlaces(ctx context.Context, lookups []Lookup, detail protocol.Detail) []Found {
	l := s.newLayout(ctx)
	found := s.readIndices(ctx, l, lookups, detail)
	further := candidates{store: s, layout: l, detail: detail, found: found}
	for i, lookup := range lookups {
		if lookup.Stream == "" || found[i].Err != nil || found[i].Presence == protocol.Present {
			continue
		}
		backing, err := l.backing.get(lookup.Stream)
		if err != nil {
			found[i] = Found{Err: err}
			continue
		}
		for _, index := range laterGenerations(backing, lookup) {
			further.add(ctx, i, lookup.ID, protocol.Place{Index: index, Routing: lookup.Routing, Stream: lookup.Stream})
		}
	}
	further.flush(ctx)
	return found
}

// laterGenerations is all of them if the claim's own is not listed, as it may have been renamed.
func laterGenerations(backing []string, lookup Lookup) []string {
	if end := slices.Index(backing, lookup.Before); end >= 0 {
		backing = backing[:end]
	}
	return backing[slices.Index(backing, lookup.Index)+1:]
}
