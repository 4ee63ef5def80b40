package proxy

import (
	"context"
	"errors"
	"net/http"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/registry"
)

// place is where a get, update or delete is sent, or where a document was stored.
type place struct {
	index, routing string
	found          bool
}

// newFinder returns a driver that tries each look-up once: a write repeats it, and a read does not.
func newFinder(reg *registry.Registry, guarding guard.Config) *driver.Driver {
	config := driver.Defaults()
	config.RetryFor, config.Confine = 0, guarding.Confine
	return driver.New(reg, config)
}

// findPlaces sets the place of each action, or returns an error for it.
func (x *exchange) findPlaces(ctx context.Context, actions []*action, toChange bool) []error {
	if len(actions) == 0 {
		return nil
	}
	results := x.caller.finder.RunAll(ctx, len(actions), func(i int) protocol.Request {
		a := actions[i]
		return protocol.Request{Kind: protocol.Locate, ID: a.id, Name: a.index, Routing: a.routing, Mend: toChange}
	})
	errs := make([]error, len(actions))
	for i, a := range actions {
		result := &results[i]
		switch {
		case result.Outcome == protocol.Failed && result.Failure == protocol.Temporary:
			errs[i] = fault.Unsent(result.Err)
		case result.Outcome == protocol.Failed:
			errs[i] = result.Err
		case result.Doc.Index != "": // the document's place, or the one that it would return to
			a.place = place{result.Doc.Index, result.Doc.Routing, result.Outcome == protocol.Located}
		default:
			a.place = a.namedPlace()
		}
	}
	return errs
}

// namedPlace is where an action goes if its ID has no place.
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

// namedRouting returns the routing that the action or its alias asks for.
func (a *action) namedRouting() string {
	if a.routing != "" {
		return a.routing
	}
	return a.target.Routing
}

// changesRouting reports whether the action asks for another routing than its place has.
// A get, update or delete need not name any, unless it is an upsert that has made the document.
func (a *action) changesRouting() bool {
	named := a.namedRouting()
	storesDocument := a.verb == verbCreate || a.verb == verbIndex || a.answer.status == http.StatusCreated
	return named != a.place.routing && (named != "" || storesDocument)
}

// leavesName reports whether the action's place lies outside what it named.
func (a *action) leavesName() bool { return !a.target.standsFor(a.place.index) || a.changesRouting() }

// locate finds the places of writes, and answers those that may not go there.
func (w *work) locate(ctx context.Context, actions []*action) {
	w.persist(ctx, actions, func(actions []*action) []error { return w.findPlaces(ctx, actions, true) })
	for _, a := range actions {
		switch {
		case !w.config.Guard.Confine || a.answered() || !a.changesRouting():
		case a.place.found:
			a.answer = failed(a, errOtherRouting)
		default:
			a.place = a.namedPlace()
		}
	}
}

// These do not say where the ID lives, which may be with another tenant.
const (
	otherIndex   = "the ID belongs to another index, and --no-divert forbids writing there"
	otherRouting = "the ID belongs to another routing, and --no-divert forbids writing there"
	otherPlace   = "the ID belongs to another index or routing, and --no-divert forbids writing there"
)

var (
	errOtherIndex   = refuse(http.StatusBadRequest, otherIndex)
	errOtherRouting = refuse(http.StatusBadRequest, otherRouting)
	errOtherPlace   = refuse(http.StatusBadRequest, otherPlace)
	errHeldPlace    = busy(otherPlace + "; it has no document, and is free once the registry's horizon has passed")
)

// confinement answers an action that the guard kept from the place of its ID.
func confinement(err error) *failure {
	if errors.Is(err, guard.ErrTemporary) {
		return errHeldPlace
	}
	return errOtherPlace
}

// confirmDiversions looks again at the names that writes seem to have left: an alias may have just moved.
func (w *work) confirmDiversions(ctx context.Context) {
	wanted := map[string]*target{}
	var diverted []*action
	for i := range w.actions {
		a := &w.actions[i]
		if a.answer.diverted && a.place.found && (a.target.IsAlias || a.target.Stream != "" || a.target.Missing) {
			wanted[a.index] = nil
			diverted = append(diverted, a)
		}
	}
	if w.caller.targets.fill(ctx, wanted, func(*target) bool { return false }) != nil {
		return
	}
	for _, a := range diverted {
		a.target = wanted[a.index]
		a.answer.diverted = a.leavesName()
	}
}
