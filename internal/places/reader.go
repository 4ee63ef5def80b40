// Package places looks for documents: at the place that a claim names, or in all covered indices.
package places

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
)

// Presence is what a read found. A read that failed has none.
type Presence int

// The findings.
const (
	Absent Presence = iota + 1
	Present
	IndexGone
)

// Sighting is the answer to a read of one place.
type Sighting struct {
	Presence Presence
	Index    string
	Routing  string // only with the source, or from an exact reader
	Version  es.Version
	Source   []byte
}

// IsAt reports whether the document was found, under exactly this index and routing.
func (s Sighting) IsAt(place claims.Place) bool {
	return s.Presence == Present && s.Index == place.Index && s.Routing == place.Routing
}

// Reader reads places in realtime.
type Reader struct {
	limits   batch.Limits
	heads    *batch.Reader
	sources  *batch.Reader
	settings *batch.Shared[names.Settings]
	streams  *batch.Shared[names.Stream]
}

// NewReader returns a Reader whose requests keep to limits.
func NewReader(c es.Client, limits batch.Limits) *Reader { return newReader(c, limits, false) }

// NewExactReader returns a slower Reader, whose sightings always have the stored routing.
func NewExactReader(c es.Client, limits batch.Limits) *Reader { return newReader(c, limits, true) }

func newReader(c es.Client, limits batch.Limits, withRouting bool) *Reader {
	// The size of a reply with sources is not known beforehand, so it gets fewer of them.
	const sourcesPerRequest = 250
	fewer := limits
	fewer.Items = min(limits.Items, sourcesPerRequest)
	return &Reader{
		limits:  limits,
		heads:   batch.NewReader(c, es.MultiGet{Routing: withRouting}, limits),
		sources: batch.NewReader(c, es.MultiGet{Source: true}, fewer),
		settings: batch.NewShared(func(ctx context.Context, index string) (names.Settings, error) {
			return names.ReadSettings(ctx, c, index)
		}),
		streams: batch.NewShared(func(ctx context.Context, name string) (names.Stream, error) {
			return names.ReadStream(ctx, c, name)
		}),
	}
}

// Read looks for id at place. In a data stream it goes on to the other backing indices.
func (r *Reader) Read(ctx context.Context, id string, place claims.Place, withSource bool) (Sighting, error) {
	reader := r.reader(withSource)
	doc, err := reader.Read(ctx, es.Ref{ID: id, Index: place.Index, Routing: place.Routing})
	doc.Err = err
	return r.conclude(ctx, reader, id, place, doc)
}

// StartRead is Read without waiting, as in batch.Batcher.Start.
func (r *Reader) StartRead(ctx context.Context, id string, place claims.Place, withSource bool, then func(Sighting, error)) {
	reader := r.reader(withSource)
	reader.Start(ctx, es.Ref{ID: id, Index: place.Index, Routing: place.Routing}, func(doc es.Doc, err error) {
		if err == nil && doc.Found {
			then(present(doc), nil)
			return
		}
		missed := es.Doc{Err: err}
		go func() { then(r.conclude(ctx, reader, id, place, missed)) }()
	})
}

func (r *Reader) reader(withSource bool) *batch.Reader {
	if withSource {
		return r.sources
	}
	return r.heads
}

// conclude goes on from the read of place's own index.
func (r *Reader) conclude(ctx context.Context, reader *batch.Reader, id string, place claims.Place, doc es.Doc) (Sighting, error) {
	seen := Sighting{Presence: Absent}
	switch err := doc.Err; {
	case fault.Classify(err) == fault.NoIndex:
		if err := r.confirmGone(ctx, place.Index); err != nil {
			return Sighting{}, err
		}
		seen.Presence = IndexGone
	case es.HasType(err, "routing_missing_exception"):
		return seen, nil // nothing can have been stored at such a place
	case err != nil:
		return Sighting{}, fmt.Errorf("read index %q: %w", place.Index, err)
	case doc.Found:
		return present(doc), nil
	}
	if place.Stream == "" {
		return seen, nil
	}
	doc, err := r.readStream(ctx, reader, id, place)
	if err != nil {
		return Sighting{}, err
	}
	if doc.Found {
		return present(doc), nil
	}
	return seen, nil
}

// ReadAll looks at the place of each claim, without fetching the documents.
func (r *Reader) ReadAll(ctx context.Context, all []claims.Claim) ([]Sighting, error) {
	refs := make([]es.Ref, len(all))
	for i, claim := range all {
		refs[i] = es.Ref{ID: claim.ID, Index: claim.Index, Routing: claim.Routing}
	}
	docs, err := r.heads.ReadAll(ctx, refs)
	if err != nil {
		return nil, err
	}
	sightings := make([]Sighting, len(all))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.limits.Items)
	for i, doc := range docs {
		if doc.Found {
			sightings[i] = present(doc)
			continue
		}
		group.Go(func() (err error) {
			sightings[i], err = r.conclude(ctx, r.heads, all[i].ID, all[i].Place, doc)
			return err
		})
	}
	return sightings, group.Wait()
}

func present(doc es.Doc) Sighting {
	seen := Sighting{Presence: Present, Index: doc.Index, Routing: doc.Routing, Version: doc.Version}
	if doc.Source != "" {
		seen.Source = []byte(doc.Source)
	}
	return seen
}

// confirmGone asks the cluster manager, because one node may not have heard of a new index yet.
func (r *Reader) confirmGone(ctx context.Context, index string) error {
	settings, err := r.settings.Ask(ctx, index)
	if settings.Exists() {
		return fault.Uncertain(fmt.Errorf("index %q is not readable yet", index))
	}
	return err
}

func (r *Reader) readStream(ctx context.Context, reader *batch.Reader, id string, place claims.Place) (es.Doc, error) {
	stream, err := r.streams.Ask(ctx, place.Stream)
	if err != nil {
		return es.Doc{}, err
	}
	var refs []es.Ref
	for _, index := range stream.Backing {
		if index != place.Index {
			refs = append(refs, es.Ref{ID: id, Index: index, Routing: place.Routing})
		}
	}
	docs, err := reader.ReadAll(ctx, refs)
	if err != nil {
		return es.Doc{}, err
	}
	if at := slices.IndexFunc(docs, func(doc es.Doc) bool { return doc.Found }); at >= 0 {
		return docs[at], nil
	}
	for i, doc := range docs {
		if fault.Classify(doc.Err) == fault.NoIndex {
			return es.Doc{}, fault.Uncertain(fmt.Errorf("data stream %q changed while it was being read", place.Stream))
		}
		if doc.Err != nil {
			return es.Doc{}, fmt.Errorf("read index %q: %w", refs[i].Index, doc.Err)
		}
	}
	return es.Doc{}, nil
}

// Settings reads an index's settings.
func (r *Reader) Settings(ctx context.Context, index string) (names.Settings, error) {
	return r.settings.Ask(ctx, index)
}

// Blocked reports whether a create aimed at place would meet a write block now.
func (r *Reader) Blocked(ctx context.Context, place claims.Place) (bool, error) {
	index := place.Index
	if place.Stream != "" {
		stream, err := r.streams.Ask(ctx, place.Stream)
		if err != nil || len(stream.Backing) == 0 {
			return false, err
		}
		index = stream.WriteIndex()
	}
	settings, err := r.settings.Ask(ctx, index)
	return settings.Blocked, err
}

// Includes reports whether a concrete index is place under another name: a backing index of its
// stream, or what its name became an alias of after a shrink.
func (r *Reader) Includes(ctx context.Context, place claims.Place, index string) (bool, error) {
	if index == place.Index {
		return true, nil
	}
	if place.Stream != "" {
		stream, err := r.streams.Ask(ctx, place.Stream)
		return slices.Contains(stream.Backing, index), err
	}
	claimed, err := r.settings.Ask(ctx, place.Index)
	if err != nil {
		return false, err
	}
	other, err := r.settings.Ask(ctx, index)
	return claimed.Exists() && claimed.UUID == other.UUID, err
}
