package proxy

// This file claims the documents that were seen to be stored, and says what the guard would have done
// about those whose ID has another. It writes the same claims as init, and changes no document.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/createonce/createonce/internal/cluster/series"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// What the guard would have done, as labels.
const (
	wouldStore  = "store"
	wouldStop   = "stop_duplicate"
	wouldMove   = "move"
	wouldRefuse = "refuse"
)

// sighting is a new document that the engine has stored.
type sighting struct {
	id       string
	place    protocol.Place
	target   *target
	isCreate bool
}

func newSighting(a *action, id, index string) sighting {
	t := a.target
	place := protocol.Place{Index: t.Index, Routing: cmp.Or(t.Routing, a.routing), Stream: t.Stream}
	if index != t.Index {
		place.Index = strings.Clone(index) // after a rollover
	}
	return sighting{strings.Clone(id), place, t, a.operation() == verbCreate}
}

// sightings wait for their claims. Those of one caller share requests.
type sightings struct {
	mu        sync.Mutex
	waiting   []sighting
	isWorking bool
}

// sightingWeight is what one counts against the limit on work in flight.
const sightingWeight = 512

func (w *work) queue(seen []sighting) error {
	if len(seen) == 0 {
		return nil
	}
	if !w.observed.TryAcquire(int64(len(seen)) * sightingWeight) {
		return errBehind
	}
	p, c, ctx := w.Proxy, w.caller, w.r.Context()
	c.sightings.mu.Lock()
	defer c.sightings.mu.Unlock()
	c.sightings.waiting = append(c.sightings.waiting, seen...)
	if !c.sightings.isWorking {
		c.sightings.isWorking = true
		p.observing.Go(func() { p.claimAll(ctx, c) })
	}
	return nil
}

// take returns the next batch. With none, the work ends.
func (s *sightings) take() (batch []sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	const largest = 4 * es.BatchItems
	front := s.waiting[:min(len(s.waiting), largest)]
	s.isWorking = len(front) > 0
	s.waiting = s.waiting[len(front):]
	return slices.Clone(front)
}

func (p *Proxy) claimAll(ctx context.Context, c *caller) {
	for batch := c.sightings.take(); len(batch) > 0; batch = c.sightings.take() {
		bySpace := map[string][]sighting{}
		for _, seen := range batch {
			bySpace[seen.target.space] = append(bySpace[seen.target.space], seen)
		}
		for space, seen := range bySpace {
			if err := p.claim(ctx, c.store, space, seen); err != nil {
				p.noteMissed(1, err)
				if errors.Is(err, registry.ErrNotReady) {
					p.callers.forget(c)
				}
			}
		}
		p.observed.Release(int64(len(batch)) * sightingWeight)
	}
}

func (p *Proxy) claim(ctx context.Context, s *store.Store, space string, seen []sighting) error {
	claims := make([]protocol.Claim, len(seen))
	for i := range seen {
		claims[i] = protocol.Claim{ID: seen[i].id, Place: seen[i].place}
	}
	made, taken, err := s.Adopt(ctx, space, claims)
	p.metrics.observed.WithLabelValues(wouldStore).Add(float64(made))
	if len(taken) == 0 {
		return err
	}
	keys := make([]store.Key, len(taken))
	for n, i := range taken {
		keys[n] = store.Key{Space: space, ID: seen[i].id}
	}
	var (
		elsewhere []sighting
		holders   []store.Lookup
	)
	for n, claim := range s.ReadClaims(ctx, keys) {
		err = cmp.Or(err, claim.Err)
		if own := seen[taken[n]]; claim.Exists() && claim.Place != own.place {
			elsewhere, holders = append(elsewhere, own), append(holders, store.Lookup{ID: own.id, Place: claim.Place})
		}
	}
	for i, holder := range s.ReadIndices(ctx, holders, protocol.WithRouting) {
		if fault.Classify(holder.Err).Transient() {
			err = cmp.Or(err, holder.Err)
		}
		// Without a document the claim is only out of date, which upkeep or the next guarded write mends.
		if holder.Presence == protocol.Present && !holder.IsAt(elsewhere[i].place) {
			p.noteSecondCopy(elsewhere[i], holder.Place)
		}
	}
	return err
}

// noteSecondCopy applies the scope's settings to a write whose ID has a document in another place.
func (p *Proxy) noteSecondCopy(seen sighting, holder protocol.Place) {
	scope := seen.target.scope
	isInReach := slices.Contains(seen.target.reach, holder.Index) && holder.Routing == seen.place.Routing
	mayMove := scope.Moves == registry.MovesAlways || scope.Moves != registry.MovesNever && series.Same(holder.Index, seen.place.Index)
	would, message := wouldMove, "observed: documents would have been moved"
	switch {
	case seen.isCreate, scope.Immutable, isInReach:
		would, message = wouldStop, "observed: duplicates would have been stopped"
	case !mayMove:
		why := fmt.Sprintf("ID %.80q is stored in %q, and may not be moved to %q; see init --moves", seen.id, holder.Index, seen.place.Index)
		p.noteWouldRefuse(invalid(why))
		return
	}
	p.metrics.observed.WithLabelValues(would).Inc()
	p.alarms.say(slog.LevelInfo, message, 1, slog.String("id", seen.id), slog.String("index", seen.place.Index), slog.String("first", holder.Index))
}
