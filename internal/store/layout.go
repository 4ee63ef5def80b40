package store

import (
	"context"
	"slices"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/memo"
	"github.com/createonce/createonce/internal/names"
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
	protocol.IndexFacts
	Err error
}

// Describe says when each place's index was made, and whether a create aimed at it would meet a write block.
func (s *Store) Describe(ctx context.Context, places []protocol.Place) []Facts {
	l := s.newLayout(ctx)
	all := make([]Facts, len(places))
	for i, place := range places {
		all[i].IndexFacts, all[i].Err = l.describe(place)
	}
	return all
}

func (l *layout) describe(place protocol.Place) (protocol.IndexFacts, error) {
	settings, err := l.settings.get(place.Index)
	facts := protocol.IndexFacts{Blocked: settings.Blocked, Created: settings.Created}
	if err != nil || place.Stream == "" {
		return facts, access.Explain(err, place.Index)
	}
	backing, err := l.backing.get(place.Stream)
	if err != nil || len(backing) == 0 {
		return facts, err
	}
	settings, err = l.settings.get(backing[len(backing)-1])
	facts.Blocked = settings.Blocked
	return facts, err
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
