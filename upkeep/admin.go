package upkeep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/registry"
)

// patience rides out a shard that is starting, as one is after each rollover.
const patience = 10 * time.Second

// admin works on one registry and the indices that it covered when the admin was made.
type admin struct {
	registry *registry.Registry
	client   es.Client
	driver   *driver.Driver
	store    *store.Store
	options  limits
	scopes   scope.List
	spaces   scope.Spaces

	// The method in sets these, for work within one ID space.
	space   string
	covered names.Indices

	documents, claims int64 // roughly
}

// limits say what a call may leave out.
type limits struct {
	Scope      string // the only one to look at, if set
	SkipClosed bool   // otherwise a closed index is an error
	TrustRole  bool   // see access.Checker.RequireWhole
}

// in returns the admin for one ID space.
func (a *admin) in(space string) *admin {
	within := *a
	within.space, within.covered = space, a.spaces[space]
	return &within
}

// openWhole is open, once it is sure that the role sees the registry and the covered indices whole.
func openWhole(ctx context.Context, r *registry.Registry, options limits) (*admin, error) {
	state, err := r.State(ctx)
	if err != nil {
		return nil, err
	}
	scopes, err := scope.List(state.Scopes).Only(options.Scope)
	if err != nil {
		return nil, err
	}
	role := access.New(es.New(r.Client()))
	if err := role.SeesAll(ctx, r.Alias()); err != nil {
		return nil, err
	}
	if err := role.RequireWhole(ctx, scopes.Patterns(), options.TrustRole); err != nil {
		return nil, err
	}
	return open(ctx, r, scopes, options)
}

// openToRead is openWhole for a call that reads everything. It counts the documents and claims, and refreshes the indices.
func openToRead(ctx context.Context, r *registry.Registry, options limits) (*admin, error) {
	a, err := openWhole(ctx, r, options)
	if err != nil {
		return nil, err
	}
	return a, a.prepare(ctx)
}

func (a *admin) prepare(ctx context.Context) error {
	readable, err := a.spaces.All().Open(a.options.SkipClosed)
	if err != nil {
		return err
	}
	a.documents, err = countDocuments(ctx, a.client, readable)
	if err != nil {
		return err
	}
	a.claims, err = countDocuments(ctx, a.client, names.Indices{{Name: a.registry.Name()}})
	if err != nil {
		return err
	}
	return a.refresh(ctx)
}

// refresh lets a search find every document that has been stored so far.
func (a *admin) refresh(ctx context.Context) error {
	if err := es.Refresh(ctx, a.client, es.Search{Indices: a.scopes.Patterns(), Loose: true}); err != nil {
		return fmt.Errorf("refresh the covered indices: %w", err)
	}
	return nil
}

// open lists the covered indices.
func open(ctx context.Context, r *registry.Registry, scopes scope.List, options limits) (*admin, error) {
	client := es.New(r.Client())
	spaces, err := scope.List(r.Scopes()).ListSpacesOf(ctx, client, scopes)
	if err != nil {
		return nil, err
	}
	config := driver.Defaults()
	config.TrustRole = options.TrustRole
	config.RetryFor = config.Grace + patience // one stuck ID must not hold up the others for long
	d := driver.New(r, config)
	return &admin{registry: r, client: client, driver: d, store: d.Store(), options: options, scopes: scopes, spaces: spaces}, nil
}

// countDocuments names an index whose shard is down, where a refresh would only time out.
func countDocuments(ctx context.Context, client es.Client, indices names.Indices) (total int64, _ error) {
	for _, index := range indices {
		var extent es.Extent
		err := fault.Retry(ctx, patience, func() (err error) {
			extent, err = es.Measure(ctx, client, index.Name)
			return err
		})
		if err != nil && fault.Classify(err) != fault.NoIndex {
			return 0, fmt.Errorf("read index %q: %w", index.Name, err)
		}
		total += extent.Documents
	}
	return total, nil
}

// eachClaims hands every claim of the chosen scopes to each, one space's part of a page at a time. They have no version.
func (a *admin) eachClaims(ctx context.Context, each func(*admin, []protocol.Claim) error) error {
	return es.EachPage(ctx, a.client, es.Search{Indices: []string{a.registry.Alias()}, Source: true}, func(hits []es.Hit) error {
		return a.eachSpace(hits, each)
	})
}

// eachSpace is eachClaims for one page of the registry.
func (a *admin) eachSpace(hits []es.Hit, each func(*admin, []protocol.Claim) error) error {
	bySpace := map[string][]protocol.Claim{}
	for _, hit := range hits {
		space, claim, err := a.store.DecodeHit(hit)
		if err != nil {
			return err
		}
		if a.options.Scope == "" || a.options.Scope == scope.NameOf(space) {
			bySpace[space] = append(bySpace[space], claim)
		}
	}
	for _, space := range slices.Sorted(maps.Keys(bySpace)) {
		if err := each(a.in(space), bySpace[space]); err != nil {
			return err
		}
	}
	return nil
}

func (a *admin) readClaims(ctx context.Context, ids []string) []store.ClaimRead {
	return a.store.ReadClaims(ctx, store.KeysIn(a.space, ids))
}

// release runs the protocol's release for each ID, which looks at everything again. It reports which
// it released; for the others a writer got there first.
func (a *admin) release(ctx context.Context, ids []string) (released []bool, _ error) {
	for i, result := range a.runAll(ctx, protocol.Release, ids) {
		if result.Outcome == protocol.Failed && result.Failure != protocol.Rejected && result.Failure != protocol.Pending {
			return released, fmt.Errorf("release %q: %w", ids[i], result.Err)
		}
		released = append(released, result.Outcome != protocol.Failed)
	}
	return released, nil
}

// runAll makes one call of the protocol for each ID.
func (a *admin) runAll(ctx context.Context, kind protocol.Kind, ids []string) []protocol.Result {
	return a.driver.RunAll(ctx, len(ids), func(i int) protocol.Request { return protocol.Request{Kind: kind, Space: a.space, ID: ids[i]} })
}

// errorOf returns the error of a call that has failed, as one that is transient if repeating the call can help.
func errorOf(result protocol.Result) error {
	if result.Failure == protocol.Stop || result.Failure == protocol.Rejected {
		return result.Err
	}
	return fault.Uncertain(result.Err)
}

// public gives an error its class, and names the privilege that it lacks.
func public(err error) error { return fault.Public(access.Explain(err, "")) }
