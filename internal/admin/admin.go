// Package admin checks a set-up, and audits, repairs and prunes a registry. All of it is safe beside live writers.
package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/places"
	"github.com/createonce/createonce/registry"
)

// patience rides out a shard that is starting, as one is after each rollover.
const patience = 10 * time.Second

// Admin works on one registry and the indices that it covered when the Admin was made.
type Admin struct {
	registry *registry.Registry
	client   es.Client
	claims   *claims.Store
	places   *places.Reader
	quick    *places.Reader // for the scan of all claims
	finder   *places.Finder
	writer   *batch.Writer
	guard    *guard.Guard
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
	a := &Admin{
		registry: r, client: client,
		claims: claims.NewStore(client, r.Alias(), batch.DefaultLimits),
		places: places.NewExactReader(client, batch.DefaultLimits),
		quick:  places.NewReader(client, batch.DefaultLimits),
		finder: places.NewFinder(client, func(context.Context) (names.Patterns, error) { return state.Indices, nil }),
		writer: batch.NewWriter(client, es.Bulk{}, batch.DefaultLimits),
	}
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
	a.guard, err = guard.New(r, guard.Config{})
	return a, err
}

// eachClaims hands every claim of the registry to each, a page at a time. They have no version.
func (a *Admin) eachClaims(ctx context.Context, each func([]claims.Claim) error) error {
	return es.EachPage(ctx, a.client, es.Search{Indices: []string{a.registry.Alias()}, Source: true}, func(hits []es.Hit) (err error) {
		page := make([]claims.Claim, len(hits))
		for i, hit := range hits {
			if page[i], err = claims.Decode(hit.ID, hit.Source); err != nil {
				return err
			}
		}
		return each(page)
	})
}

// concurrently runs do for many items at once, so that their requests are shared.
func concurrently(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	const atOnce = 2000
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}
