// Package admin checks a set-up, and audits, repairs and prunes a registry. All of it is safe beside live writers.
package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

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
	size     int64 // roughly, in documents and claims
}

// New lists the covered indices and refreshes them. A closed one is an error, unless skipClosed is set.
func New(ctx context.Context, r *registry.Registry, skipClosed bool) (*Admin, error) {
	state, err := r.State(ctx)
	if err != nil {
		return nil, err
	}
	client := es.New(r.Client())
	a := &Admin{registry: r, client: client, driver: driver.New(r, driver.Defaults())}
	a.store = a.driver.Store()
	if a.covered, err = names.List(ctx, client, state.Indices); err != nil {
		return nil, err
	}
	if a.open, err = a.covered.Open(skipClosed); err != nil {
		return nil, err
	}
	// This names an index whose shard is down, where a refresh would only time out.
	for _, index := range append(slices.Clone(a.open), names.Index{Name: r.Name()}) {
		var extent es.Extent
		err := fault.Retry(ctx, patience, func() (err error) {
			extent, err = es.Measure(ctx, client, index.Name)
			return err
		})
		if err != nil && fault.Classify(err) != fault.NoIndex {
			return nil, fmt.Errorf("read index %q: %w", index.Name, err)
		}
		a.size += extent.Documents
	}
	if err := es.Refresh(ctx, client, es.Search{Indices: state.Indices, Loose: true}); err != nil {
		return nil, fmt.Errorf("refresh the covered indices: %w", err)
	}
	return a, nil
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
