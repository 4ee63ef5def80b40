package guard

import (
	"context"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/memo"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/registry"
)

// targetLifetime is short because an index still takes writes after a rollover, so nothing else tells.
const targetLifetime = time.Second

// targets turns the names that callers ask for into covered places.
type targets struct {
	client       es.Client
	registry     *registry.Registry
	requireIndex bool
	resolved     memo.Memo[names.Target]
	created      memo.Memo[names.Target]
}

func newTargets(client es.Client, r *registry.Registry, requireIndex bool) *targets {
	t := &targets{client: client, registry: r, requireIndex: requireIndex}
	t.resolved.Lifetime, t.resolved.Load = targetLifetime, t.resolve
	t.created.Lifetime, t.created.Load = targetLifetime, t.create
	return t
}

// place returns where a write to name goes. It creates a missing index only if told to.
func (t *targets) place(ctx context.Context, name, routing string, create bool) (_ claims.Place, missing bool, _ error) {
	target, err := t.resolved.Get(ctx, name)
	if err == nil && target.Missing && create {
		target, err = t.created.Get(ctx, name)
	}
	if err != nil {
		return claims.Place{}, false, err
	}
	if target.Routing != "" {
		if routing != "" && routing != target.Routing {
			return claims.Place{}, false, fault.Reject(fmt.Errorf("alias %q routes by %q, and the request by %q", name, target.Routing, routing))
		}
		routing = target.Routing
	}
	return claims.Place{Index: target.Index, Stream: target.Stream, Routing: routing}, target.Missing, nil
}

func (t *targets) forget(name string) {
	t.resolved.Forget(name)
	t.created.Forget(name)
}

func (t *targets) create(ctx context.Context, name string) (names.Target, error) {
	target, err := t.resolve(ctx, name)
	if err != nil || !target.Missing {
		return target, err
	}
	if t.requireIndex {
		return target, fault.Reject(fmt.Errorf("index %q does not exist, and the guard may not create it", target.Index))
	}
	if err := names.Create(ctx, t.client, target.Index); err != nil {
		return target, err
	}
	t.resolved.Forget(name)
	if target, err = t.resolve(ctx, target.Index); err == nil && target.Missing {
		err = fault.Uncertain(fmt.Errorf("index %q was created, but is not visible yet", target.Index))
	}
	return target, err
}

func (t *targets) resolve(ctx context.Context, name string) (names.Target, error) {
	state, err := t.registry.State(ctx)
	if err != nil {
		return names.Target{}, err
	}
	target, err := names.Resolve(ctx, t.client, name)
	switch {
	case err != nil:
		return target, err
	case !target.CoveredBy(state.Indices):
		return target, fault.Reject(fmt.Errorf("index %q is not covered by registry %q, whose patterns are %q",
			target.Index, t.registry.Name(), state.Indices))
	}
	return target, target.Unwritable
}
