package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/resolver"
)

// place is where a get, update or delete is sent.
type place struct {
	index, routing string
	found          bool
}

func (x *exchange) confined() bool { return x.config.Guard.MayFinishAt != nil }

// namedRouting returns the routing that the action or its alias asks for.
func (a *action) namedRouting() string {
	if a.routing != "" {
		return a.routing
	}
	return a.target.Routing
}

// leaves reports whether a place lies outside what the action named.
func (a *action) leaves(index, routing string) bool {
	return !a.target.standsFor(index) || a.changesRouting(routing)
}

// changesRouting reports whether the action asks for another routing. One that must find its document first need not name any.
func (a *action) changesRouting(stored string) bool {
	named := a.namedRouting()
	return named != stored && (named != "" || a.verb == verbCreate || a.verb == verbIndex)
}

// namedPlace is where an action goes if its document is nowhere.
func (a *action) namedPlace() place {
	if len(a.target.Members) < 2 && a.target.Stream == "" {
		return place{index: a.index, routing: a.routing}
	}
	// The engine would refuse the name, where the answer is "not found".
	index := a.target.Index
	if a.target.Unwritable != nil {
		index = a.target.Members[0]
	}
	return place{index: index, routing: a.namedRouting()}
}

// findPlaces sets the place of each action, or returns an error for it.
func (x *exchange) findPlaces(ctx context.Context, actions []*action) []error {
	errs := make([]error, len(actions))
	var all errgroup.Group
	all.SetLimit(500)
	for i, a := range actions {
		all.Go(func() error {
			found, err := x.caller.resolver.Locate(ctx, a.id)
			a.place = a.namedPlace()
			switch {
			case err == nil && (!x.confined() || a.target.standsFor(found.Index)):
				a.place = place{found.Index, found.Routing, true}
			case err != nil && !errors.Is(err, resolver.ErrNotFound) && !errors.Is(err, resolver.ErrIndexGone):
				errs[i] = err
			}
			return nil
		})
	}
	_ = all.Wait()
	return errs
}

// locate finds the places of writes, and answers those that may not go there.
func (w *work) locate(ctx context.Context, actions []*action) {
	w.persist(ctx, actions, func(actions []*action) []error { return w.findPlaces(ctx, actions) })
	for _, a := range actions {
		if w.confined() && !a.answered() && a.place.found && a.changesRouting(a.place.routing) {
			a.answer = failed(a, errOtherRouting(a))
		}
	}
}

func errOtherIndex(a *action) *failure {
	return refuse(http.StatusBadRequest, fmt.Sprintf("ID [%s] belongs to an index outside [%s], and --no-divert forbids writing there", a.id, a.index))
}

func errOtherRouting(a *action) *failure {
	return refuse(http.StatusBadRequest, fmt.Sprintf("ID [%s] is stored under another routing than [%s], and --no-divert forbids writing there", a.id, a.namedRouting()))
}
