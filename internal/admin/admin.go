// Package admin scans for duplicates, checks a set-up, explains IDs, and audits, repairs and prunes a registry.
// All of it is safe beside live writers.
package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/scope"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// patience rides out a shard that is starting, as one is after each rollover.
const patience = 10 * time.Second

// Admin works on one registry and the indices that it covered when the Admin was made.
type Admin struct {
	registry *registry.Registry
	client   es.Client
	driver   *driver.Driver
	store    *store.Store
	options  Options
	spaces   scope.Spaces

	// The method in sets these, for work within one ID space.
	space   string
	covered names.Indices

	documents, claims int64 // roughly
}

// Options say what a scan may leave out.
type Options struct {
	Scope      string // the only one to look at, if set
	SkipClosed bool   // otherwise a closed index is an error
	TrustRole  bool   // see access.Checker.RequireWhole
}

// in returns the Admin for one ID space.
func (a *Admin) in(space string) *Admin {
	within := *a
	within.space, within.covered = space, a.spaces[space]
	return &within
}

// New makes sure that the covered indices can be read whole, and refreshes them.
func New(ctx context.Context, r *registry.Registry, options Options) (*Admin, error) {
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
	a, err := open(ctx, r, scopes, options)
	if err != nil {
		return nil, err
	}
	readable, err := a.spaces.All().Open(options.SkipClosed)
	if err != nil {
		return nil, err
	}
	a.documents, err = countDocuments(ctx, a.client, readable)
	if err != nil {
		return nil, err
	}
	a.claims, err = countDocuments(ctx, a.client, names.Indices{{Name: r.Name()}})
	if err != nil {
		return nil, err
	}
	if err := es.Refresh(ctx, a.client, es.Search{Indices: scopes.Patterns(), Loose: true}); err != nil {
		return nil, fmt.Errorf("refresh the covered indices: %w", err)
	}
	return a, nil
}

// open lists the covered indices.
func open(ctx context.Context, r *registry.Registry, scopes scope.List, options Options) (*Admin, error) {
	client := es.New(r.Client())
	spaces, err := scope.List(r.Scopes()).ListSpacesOf(ctx, client, scopes)
	if err != nil {
		return nil, err
	}
	config := driver.Defaults()
	config.TrustRole = options.TrustRole
	d := driver.New(r, config)
	return &Admin{registry: r, client: client, driver: d, store: d.Store(), options: options, spaces: spaces}, nil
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
func (a *Admin) eachClaims(ctx context.Context, each func(*Admin, []protocol.Claim) error) error {
	return es.EachPage(ctx, a.client, es.Search{Indices: []string{a.registry.Alias()}, Source: true}, func(hits []es.Hit) error {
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
	})
}

func (a *Admin) readClaims(ctx context.Context, ids []string) []store.ClaimRead {
	return a.store.ReadClaims(ctx, store.KeysIn(a.space, ids))
}

// release runs the protocol's release for each ID, which looks at everything again. It reports which
// it released; for the others a writer got there first.
func (a *Admin) release(ctx context.Context, ids []string) (released []bool, _ error) {
	request := func(i int) protocol.Request {
		return protocol.Request{Kind: protocol.Release, Space: a.space, ID: ids[i]}
	}
	for i, result := range a.driver.RunAll(ctx, len(ids), request) {
		if result.Outcome == protocol.Failed && result.Failure != protocol.Rejected && result.Failure != protocol.Pending {
			return released, fmt.Errorf("release %q: %w", ids[i], result.Err)
		}
		released = append(released, result.Outcome != protocol.Failed)
	}
	return released, nil
}
