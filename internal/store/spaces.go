package store

// This file keeps the documents of one ID space from passing for another's.

import (
	"context"
	"errors"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store/scope"
)

// membership is how an index relates to an ID space.
type membership uint8

const (
	member   membership = iota
	lapsed              // no scope covers it, as after an alias has left it
	disowned            // its pattern was removed, or it belongs to another space
)

// MarkUncovered sets Uncovered, and perhaps Disowned, for each index that is not in the space of its read.
// An index that its scope matches by name costs no request.
func (s *Store) MarkUncovered(ctx context.Context, found []Found, spaceOf func(i int) string, fresh bool) {
	type question struct {
		space string
		protocol.Place
	}
	state, stateErr := s.state(ctx)
	memberships := once[question, membership]{ask: func(q question) (membership, error) {
		if stateErr != nil {
			return member, stateErr
		}
		return s.membershipOf(ctx, state, q.space, q.Place, fresh)
	}}
	for i := range found {
		f := &found[i]
		if f.Presence != protocol.Present && f.Presence != protocol.Absent {
			continue
		}
		is, err := memberships.get(question{spaceOf(i), protocol.Place{Index: f.Index, Stream: f.Stream}})
		f.Uncovered, f.Disowned = is != member, is == disowned
		if err != nil {
			*f = Found{Err: err}
		}
	}
}

func (s *Store) membershipOf(ctx context.Context, state State, space string, place protocol.Place, fresh bool) (membership, error) {
	name := place.WriteName()
	own, _ := state.Scopes.Find(space)
	if names.Patterns(own.Indices).Match(name) && own.SpaceOf(place.Index, place.Stream) == space {
		return member, nil
	}
	get := s.names.GetAll
	if fresh {
		get = s.names.Reload
	}
	answer := get(ctx, []string{name})[0]
	if answer.Err != nil {
		return member, answer.Err
	}
	placed, err := state.Scopes.Place(answer.Value)
	switch {
	case errors.Is(err, scope.ErrUncovered) && !answer.Value.CoveredBy(state.Removed):
		return lapsed, nil
	case errors.Is(err, scope.ErrUncovered):
		return disowned, nil
	case err != nil, placed.Space == space:
		return member, err
	default:
		return disowned, nil
	}
}

// IsDisowned reports whether an index's documents have ceased to count in a space, so that their IDs are free there.
func (s *Store) IsDisowned(ctx context.Context, space string, place protocol.Place) (bool, error) {
	state, err := s.state(ctx)
	if err != nil {
		return false, err
	}
	is, err := s.membershipOf(ctx, state, space, place, false)
	return is == disowned, err
}
