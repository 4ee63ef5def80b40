package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store/scope"
)

// Question asks what a name stands for. With no name it asks only for an ID space and its settings.
type Question struct {
	Name         string
	Scope, Space string // as in protocol.Request
	Offers       bool   // the asker may store a document there
	Fresh        bool   // no cached answer will do
	MakeIndex    bool   // create it if it is missing
	Writer       bool   // the asker writes claims, so it must see them whole
}

// Resolved is the answer to a Question.
type Resolved struct {
	Target *protocol.Target
	Err    error
	// MakeErr says why the index is still missing. It concerns only those who need it made.
	MakeErr error
}

// Resolve answers questions about different names. What is cached takes no request, and the rest
// is asked for side by side.
func (s *Store) Resolve(ctx context.Context, questions []Question) []Resolved {
	var (
		cached, fresh []string
		writer        bool
	)
	for _, q := range questions {
		writer = writer || q.Writer
		switch {
		case q.Name == "":
		case q.Fresh:
			fresh = append(fresh, q.Name)
		default:
			cached = append(cached, q.Name)
		}
	}
	var (
		state             State
		stateErr, roleErr error
		old, renewed      []memo.Answer[names.Target]
	)
	sideBySide(ctx,
		func(ctx context.Context) error {
			state, stateErr = s.state(ctx)
			return stateErr
		},
		func(ctx context.Context) error {
			if writer {
				roleErr = s.checkRegistryRole(ctx)
			}
			return roleErr
		},
		func(ctx context.Context) error {
			old = s.names.GetAll(ctx, cached)
			return firstUnsent(old)
		},
		func(ctx context.Context) error {
			renewed = s.names.Reload(ctx, fresh)
			return firstUnsent(renewed)
		})

	answers := make([]Resolved, len(questions))
	var toMake []int
	for i, q := range questions {
		var found memo.Answer[names.Target]
		switch {
		case q.Name == "":
		case q.Fresh:
			found, renewed = renewed[0], renewed[1:]
		default:
			found, old = old[0], old[1:]
		}
		switch {
		case stateErr != nil:
			answers[i].Err = stateErr
		case roleErr != nil && q.Writer:
			answers[i].Err = roleErr
		case q.Name == "":
			answers[i] = s.wholeSpace(ctx, q, state)
		default:
			answers[i] = s.target(q.Name, found, state)
		}
		if q.MakeIndex && answers[i].Err == nil && answers[i].Target.Missing {
			toMake = append(toMake, i)
		}
		if q.Offers && found.Value.Missing && errors.Is(answers[i].Err, ErrUncovered) && s.config.CreateIndex != nil {
			answers[i] = s.coverByTemplate(ctx, q.Name, found.Value.Index, state, answers[i])
		}
	}
	names.Concurrently(len(toMake), func(n int) {
		i := toMake[n]
		made := s.makeIndex(ctx, questions[i].Name, answers[i].Target.Index, state)
		if made.Err == nil {
			answers[i] = made
		}
		answers[i].MakeErr = made.Err
	})
	return answers
}

// sideBySide first lets each step answer from memory, and then runs the others at once.
func sideBySide(ctx context.Context, steps ...func(context.Context) error) {
	ended := fromMemory(ctx)
	var running sync.WaitGroup
	for _, step := range steps {
		if fault.Classify(step(ended)) == fault.NotSent {
			running.Go(func() { _ = step(ctx) })
		}
	}
	running.Wait()
}

func firstUnsent(answers []memo.Answer[names.Target]) error {
	for _, answer := range answers {
		if fault.Classify(answer.Err) == fault.NotSent {
			return answer.Err
		}
	}
	return nil
}

// checkRegistryRole stops a role that would read a claim as absent, or without its routing.
// An engine that will not say is taken to limit nobody.
func (s *Store) checkRegistryRole(ctx context.Context) error {
	err := s.access.SeesAll(ctx, s.config.Alias)
	if errors.Is(err, access.ErrLimited) || fault.Classify(err).Transient() {
		return s.registryError(err)
	}
	return nil
}

var movePolicies = map[scope.Moves]protocol.MovePolicy{scope.MovesAlways: protocol.MoveAlways, scope.MovesNever: protocol.MoveNever}

func newTarget(placed scope.Placed, state State) *protocol.Target {
	return &protocol.Target{Space: placed.Space, OnlySpace: state.Scopes.IsOneSpace(), Members: placed.Members, Settings: protocol.Settings{
		ScopeName: placed.Scope.Name, Moves: movePolicies[placed.Scope.Moves], Immutable: placed.Scope.Immutable, Backfilling: placed.Scope.Backfilling,
		OldFormat: state.OldFormat, MovesFrom: state.MovesFrom,
	}}
}

// wholeSpace answers a call by ID alone.
func (s *Store) wholeSpace(ctx context.Context, q Question, state State) Resolved {
	if q.Space != "" {
		own, _ := state.Scopes.Find(q.Space) // one that has been removed still has claims to release
		return Resolved{Target: newTarget(scope.Placed{Scope: own, Space: q.Space}, state)}
	}
	placed, err := state.Scopes.Resolve(q.Scope, func(name string) (names.Target, error) { return s.names.Get(ctx, name) })
	if err != nil {
		return Resolved{Err: err}
	}
	return Resolved{Target: newTarget(placed, state)}
}

func (s *Store) loadAliasUse(ctx context.Context, _ string) (names.AliasUse, error) {
	state, err := s.state(ctx)
	if err != nil {
		return 0, err
	}
	return names.ReadAliasUse(ctx, s.client, state.Scopes.Patterns())
}

// coverByTemplate makes a missing index if that is to cover it, so that its first write is guarded too.
func (s *Store) coverByTemplate(ctx context.Context, name, index string, state State, uncovered Resolved) Resolved {
	use, err := s.aliasUse.Get(ctx, "")
	if err != nil {
		return Resolved{Err: err}
	}
	switch aliases, err := names.FutureAliases(ctx, s.client, index, state.Scopes.Patterns(), use); {
	case err != nil:
		return Resolved{Err: err}
	case len(aliases) == 0:
		return uncovered
	}
	return s.makeIndex(ctx, name, index, state)
}

func (s *Store) target(name string, found memo.Answer[names.Target], state State) Resolved {
	if found.Err != nil {
		return Resolved{Err: access.Explain(found.Err, name)}
	}
	t := found.Value
	placed, err := state.Scopes.Place(t)
	if errors.Is(err, ErrUncovered) {
		err = fault.Reject(fmt.Errorf("index %q is %w by registry %q, whose patterns are %q", t.Index, err, s.config.Name, state.Scopes.Patterns()))
	}
	if err != nil {
		return Resolved{Err: err}
	}
	target := newTarget(placed, state)
	target.Place = protocol.Place{Index: t.Index, Routing: t.Routing, Stream: t.Stream}
	target.Aliases, target.Missing, target.Unwritable = t.Aliases, t.Missing, t.Unwritable
	// The claim of a remembered delete needs a place, even if its name takes no write.
	switch {
	case t.Unwritable == nil, slices.Contains(target.Members, t.Index):
	case len(target.Members) > 0:
		target.Index = target.Members[len(target.Members)-1]
	default:
		target.Index = strings.ReplaceAll(t.Index, "*", "none")
	}
	target.Indirect = target.WriteName() != name && target.Index != name
	return Resolved{Target: target}
}

func (s *Store) makeIndex(ctx context.Context, name, index string, state State) Resolved {
	// The cache may be a second old, and somebody may have made an alias of this name since.
	found := s.names.Reload(ctx, []string{name})[0]
	if found.Err != nil || !found.Value.Missing {
		return s.target(name, found, state)
	}
	if s.config.CreateIndex == nil {
		return Resolved{Err: fault.Reject(fmt.Errorf("index %q does not exist, and the guard may not create it", index))}
	}
	if err := s.config.CreateIndex(ctx, index); err != nil {
		return Resolved{Err: access.Explain(err, index)}
	}
	found = s.names.Reload(ctx, []string{name})[0]
	if found.Err == nil && found.Value.Missing {
		found.Err = fault.Uncertain(fmt.Errorf("index %q was created, but is not visible yet", index))
	}
	return s.target(name, found, state)
}

// loadNames uses what the names last stood for to save round trips.
func (s *Store) loadNames(ctx context.Context, all []string, last []names.Target) []memo.Answer[names.Target] {
	answers := make([]memo.Answer[names.Target], len(all))
	if len(all) == 1 && last[0].IsAlias && last[0].Stream == "" && last[0].Unwritable == nil {
		answers[0].Value, answers[0].Err = names.ResolveAlias(ctx, s.client, all[0], last[0].Index)
	}
	if !answers[0].Value.IsAlias {
		for i, resolved := range names.ResolveAll(ctx, s.client, all) {
			answers[i] = memo.Answer[names.Target]{Value: resolved.Target, Err: resolved.Err}
		}
	}
	s.refuseTimeSeries(ctx, answers, last)
	return answers
}

// refuseTimeSeries reads an index's mode only when a name first leads to it, since a mode never changes.
func (s *Store) refuseTimeSeries(ctx context.Context, answers []memo.Answer[names.Target], last []names.Target) {
	var (
		unseen    []string
		positions []int
	)
	for i, answer := range answers {
		known := last[i].Index == answer.Value.Index && !last[i].Missing && last[i].Unwritable == nil
		if answer.Err == nil && !answer.Value.Missing && answer.Value.Unwritable == nil && !known {
			unseen, positions = append(unseen, answer.Value.Index), append(positions, i)
		}
	}
	timeSeries, err := names.TimeSeries(ctx, s.client, unseen)
	for _, i := range positions {
		target := &answers[i].Value
		answers[i].Err = err
		if timeSeries[target.Index] {
			target.Unwritable = fmt.Errorf("%q is a time-series index: the engine derives its IDs, so it cannot be guarded", target.Index)
		}
	}
}

// ForgetName makes the next question about a name go to the engine.
func (s *Store) ForgetName(name string) { s.names.Forget(name) }
