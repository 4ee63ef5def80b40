package store

import (
	"context"
	"slices"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// once asks each question at most once. A store makes one for each call, so no answer is older than the call.
type once[K comparable, V any] struct {
	ask     func(K) (V, error)
	answers map[K]memo.Answer[V]
}

func (o *once[K, V]) get(key K) (V, error) {
	answer, asked := o.answers[key]
	if !asked {
		answer.Value, answer.Err = o.ask(key)
		if o.answers == nil {
			o.answers = map[K]memo.Answer[V]{}
		}
		o.answers[key] = answer
	}
	return answer.Value, answer.Err
}

// layout answers one call's questions about indices and data streams.
type layout struct {
	settings once[string, names.Settings]
	backing  once[string, []string]
	routed   once[string, bool]
}

func (s *Store) newLayout(ctx context.Context) *layout {
	var l layout
	l.settings.ask = func(index string) (names.Settings, error) { return names.ReadSettings(ctx, s.client, index) }
	l.backing.ask = func(stream string) ([]string, error) { return names.ReadStream(ctx, s.client, stream) }
	l.routed.ask = func(index string) (bool, error) { return names.RequiresRouting(ctx, s.client, index) }
	return &l
}

// Facts is the answer to Describe.
type Facts struct {
	*protocol.IndexFacts
	Err error
}

// Description asks about the index at a place.
type Description struct {
	protocol.Place
	Detail protocol.Detail
}

// Describe answers each different question once.
func (s *Store) Describe(ctx context.Context, questions []Description) []Facts {
	l := s.newLayout(ctx)
	described := once[Description, *protocol.IndexFacts]{ask: func(q Description) (*protocol.IndexFacts, error) {
		return s.describe(ctx, l, q)
	}}
	all := make([]Facts, len(questions))
	for i, q := range questions {
		q.Routing = ""
		all[i].IndexFacts, all[i].Err = described.get(q)
	}
	return all
}

func (s *Store) describe(ctx context.Context, l *layout, q Description) (_ *protocol.IndexFacts, err error) {
	var facts protocol.IndexFacts
	facts.Blocked, err = l.isBlocked(q.Place)
	switch {
	case err != nil:
	case q.Detail == protocol.WithSource:
		settings, _ := l.settings.get(q.Index) // isBlocked has read them
		limit := s.CheckRole(ctx, q.Index)
		if fault.Classify(limit).Transient() {
			return nil, limit
		}
		facts.OfSource, facts.AltersSource = true, len(settings.Pipelines("")) > 0 || limit != nil
		var source names.SourceMapping
		source, err = names.ReadSourceMapping(ctx, s.client, q.Index)
		facts.NoSource, facts.PartialSource = source.Disabled, source.Partial
	case q.Detail == protocol.WithRouting:
		facts.Aliases, err = names.ReadAliases(ctx, s.client, q.Index)
		if access.Forbidden(err) {
			facts.AliasesErr, err = access.Explain(err, q.Index), nil
		}
	}
	if fault.Classify(err) == fault.NoIndex {
		err = fault.Uncertain(err) // it has just been deleted, which the next look shows
	}
	return &facts, access.Explain(err, q.Index)
}

// isBlocked reports whether a create that is aimed at the place would meet a write block.
func (l *layout) isBlocked(place protocol.Place) (bool, error) {
	index := place.Index
	if place.Stream != "" {
		backing, err := l.backing.get(place.Stream)
		if err != nil || len(backing) == 0 {
			return false, err
		}
		index = backing[len(backing)-1]
	}
	settings, err := l.settings.get(index)
	return settings.Blocked, err
}

// Settings reads an index's settings.
func (s *Store) Settings(ctx context.Context, index string) (names.Settings, error) {
	return names.ReadSettings(ctx, s.client, index)
}

// Includes reports whether a concrete index is place under another name: a backing index of its
// stream, or what its name became an alias of after a shrink.
func (s *Store) Includes(ctx context.Context, place protocol.Place, index string) (bool, error) {
	return s.newLayout(ctx).includes(place, index)
}

func (l *layout) includes(place protocol.Place, index string) (bool, error) {
	if index == place.Index {
		return true, nil
	}
	if place.Stream != "" {
		backing, err := l.backing.get(place.Stream)
		return slices.Contains(backing, index), err
	}
	claimed, err := l.settings.get(place.Index)
	if err != nil {
		return false, err
	}
	other, err := l.settings.get(index)
	return claimed.Exists() && claimed.UUID == other.UUID, err
}
