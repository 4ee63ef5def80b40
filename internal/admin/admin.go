// Package admin scans for duplicates, checks a set-up, explains IDs, and audits, repairs and prunes a registry.
// All of it is safe beside live writers.
package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/protocol"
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
	covered  names.Indices
	open     names.Indices

	documents, claims int64 // roughly
}

// Scope says what a scan may leave out.
type Scope struct {
	SkipClosed bool // otherwise a closed index is an error
	TrustRole  bool // see access.Checker.RequireWhole
}

// New makes sure that the covered indices can be read whole, and refreshes them.
func New(ctx context.Context, r *registry.Registry, scope Scope) (*Admin, error) {
	state, err := r.State(ctx)
	if err != nil {
		return nil, err
	}
	role := access.New(es.New(r.Client()))
	if err := role.SeesAll(ctx, r.Alias()); err != nil {
		return nil, err
	}
	if err := role.RequireWhole(ctx, state.Indices, scope.TrustRole); err != nil {
		return nil, err
	}
	a, err := open(ctx, r, state.Indices, scope)
	if err != nil {
		return nil, err
	}
	a.documents, err = countDocuments(ctx, a.client, a.open)
	if err != nil {
		return nil, err
	}
	a.claims, err = countDocuments(ctx, a.client, names.Indices{{Name: r.Name()}})
	if err != nil {
		return nil, err
	}
	if err := es.Refresh(ctx, a.client, es.Search{Indices: state.Indices, Loose: true}); err != nil {
		return nil, fmt.Errorf("refresh the covered indices: %w", err)
	}
	return a, nil
}

// open lists the covered indices.
func open(ctx context.Context, r *registry.Registry, patterns []string, scope Scope) (*Admin, error) {
	client := es.New(r.Client())
	covered, err := names.List(ctx, client, patterns)
	if err != nil {
		return nil, err
	}
	readable, err := covered.Open(scope.SkipClosed)
	if err != nil {
		return nil, err
	}
	config := driver.Defaults()
	config.TrustRole = scope.TrustRole
	d := driver.New(r, config)
	return &Admin{registry: r, client: client, driver: d, store: d.Store(), covered: covered, open: readable}, nil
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

// eachClaims hands every claim of the registry to each, a page at a time. They have no version.
func (a *Admin) eachClaims(ctx context.Context, each func([]protocol.Claim) error) error {
	return es.EachPage(ctx, a.client, es.Search{Indices: []string{a.registry.Alias()}, Source: true}, func(hits []es.Hit) (err error) {
		page := make([]protocol.Claim, len(hits))
		for i, hit := range hits {
			if page[i], err = store.DecodeClaim(hit.ID, hit.Source); err != nil {
				return err
			}
		}
		return each(page)
	})
}

// release runs the protocol's release for each ID, which looks at everything again. It reports which
// it released; for the others a writer got there first.
func (a *Admin) release(ctx context.Context, ids []string) (released []bool, _ error) {
	request := func(i int) protocol.Request { return protocol.Request{Kind: protocol.Release, ID: ids[i]} }
	for i, result := range a.driver.RunAll(ctx, len(ids), request) {
		if result.Outcome == protocol.Failed && result.Failure != protocol.Rejected && result.Failure != protocol.Pending {
			return released, fmt.Errorf("release %q: %w", ids[i], result.Err)
		}
		released = append(released, result.Outcome != protocol.Failed)
	}
	return released, nil
}
