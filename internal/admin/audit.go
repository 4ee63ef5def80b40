package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/places"
)

// Totals counts what an audit read.
type Totals struct{ Documents, Claims int64 }

// Listener hears of an audit, from one goroutine at a time.
type Listener struct {
	Findings func([]Finding) error
	Progress func(read, total int64)
}

type audit struct {
	*Admin
	listener Listener

	mu     sync.Mutex
	totals Totals
}

// Audit compares every document with its claim, and every claim with its place. It holds one page of
// each at a time. What the scans suggest is confirmed in realtime, so live writers cause no findings.
func (a *Admin) Audit(ctx context.Context, listener Listener) (Totals, error) {
	run := &audit{Admin: a, listener: listener}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for _, index := range a.open {
			if err := run.auditIndex(ctx, index); err != nil {
				return fmt.Errorf("audit index %q: %w", index.Name, err)
			}
		}
		return nil
	})
	group.Go(func() error {
		return a.eachClaims(ctx, func(page []claims.Claim) error {
			findings, err := run.auditClaims(ctx, page)
			if err != nil {
				return err
			}
			return run.report(&run.totals.Claims, len(page), findings)
		})
	})
	err := group.Wait()
	return run.totals, err
}

func (a *audit) report(total *int64, read int, findings []Finding) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if *total += int64(read); a.listener.Progress != nil {
		a.listener.Progress(a.totals.Documents+a.totals.Claims, a.size)
	}
	if findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Problem == "" }); len(findings) == 0 {
		return nil
	}
	return a.listener.Findings(findings)
}

func (a *audit) auditIndex(ctx context.Context, index names.Index) error {
	sameIndex := map[string]bool{index.Name: true} // by the name in a claim
	err := es.EachPage(ctx, a.client, es.Search{Indices: []string{index.Name}}, func(page []es.Hit) error {
		ids := make([]string, len(page))
		for i, hit := range page {
			ids[i] = hit.ID
		}
		stored, err := a.claims.ReadAll(ctx, ids)
		if err != nil {
			return err
		}
		var suspects []es.Ref
		for i, claim := range stored {
			if claim != nil {
				if _, known := sameIndex[claim.Index]; !known {
					if sameIndex[claim.Index], err = a.leadsTo(ctx, claim.Index, index.Name); err != nil {
						return err
					}
				}
			}
			if claim == nil || !sameIndex[claim.Index] || claim.Routing != page[i].Routing {
				suspects = append(suspects, page[i].Ref)
			}
		}
		findings := make([]Finding, len(suspects))
		err = concurrently(ctx, len(suspects), func(ctx context.Context, i int) (err error) {
			findings[i], err = a.examineDocument(ctx, suspects[i])
			return err
		})
		if err != nil {
			return err
		}
		return a.report(&a.totals.Documents, len(page), findings)
	})
	if fault.Classify(err) == fault.NoIndex {
		return nil // deleted meanwhile
	}
	return err
}

// leadsTo reports whether a claim for one index is right for the documents of another, as after a shrink.
func (a *Admin) leadsTo(ctx context.Context, claimed, index string) (bool, error) {
	if a.covered.Find(claimed).Exists() {
		return a.covered.SameData(claimed, index), nil
	}
	return a.places.Includes(ctx, claims.Place{Index: claimed}, index)
}

// examineDocument returns the problem of a document's ID. Of several copies only one reports it.
func (a *Admin) examineDocument(ctx context.Context, doc es.Ref) (Finding, error) {
	f, err := a.examine(ctx, doc.ID)
	if err != nil || len(f.Copies) == 0 {
		return Finding{}, err
	}
	reporter := 0
	if f.claimed == 0 {
		reporter = 1
	}
	if reporter == len(f.Copies) || f.Copies[reporter].Index != doc.Index || f.Copies[reporter].Routing != doc.Routing {
		return Finding{}, nil
	}
	return f, nil
}

// creationTime is how long a claim may lack its document before that counts as a finding.
const creationTime = 5 * time.Second

func (a *Admin) auditClaims(ctx context.Context, page []claims.Claim) ([]Finding, error) {
	page = slices.DeleteFunc(slices.Clone(page), func(c claims.Claim) bool { return a.covered.Find(c.Index).Closed })
	sightings, err := a.quick.ReadAll(ctx, page)
	if err != nil {
		return nil, err
	}
	var empty []claims.Claim
	for i, seen := range sightings {
		if seen.Presence != places.Present {
			empty = append(empty, page[i])
		}
	}
	findings := make([]Finding, len(empty))
	return findings, concurrently(ctx, len(empty), func(ctx context.Context, i int) error {
		f, err := a.examine(ctx, empty[i].ID)
		if err == nil && f.Problem == Orphan && time.Since(f.Claim.At) < creationTime {
			if err = fault.Sleep(ctx, min(creationTime-time.Since(f.Claim.At), creationTime)); err == nil {
				f, err = a.examine(ctx, f.ID)
			}
		}
		if f.Problem == Orphan || f.Problem == Expired { // the scan of the documents reports the others
			findings[i] = f
		}
		return err
	})
}
