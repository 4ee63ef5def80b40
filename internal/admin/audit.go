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
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/pause"
	"github.com/createonce/createonce/internal/places"
)

// Problem is what is wrong with an ID.
type Problem string

// The problems. An ID has at most one.
const (
	Duplicate  Problem = "duplicate"  // it has several documents
	Unclaimed  Problem = "unclaimed"  // it has a document and no claim
	Misclaimed Problem = "misclaimed" // its one document is not where its claim says
	Orphan     Problem = "orphan"     // it has a claim and no document
	Expired    Problem = "expired"    // an orphan whose index has been deleted
)

// Finding is one ID with a problem.
type Finding struct {
	Problem Problem
	ID      string
	Copies  []claims.Place
	Claim   *claims.Claim

	claimed   int       // which of Copies the claim leads to, or -1
	claimRead time.Time // no later than the reads that the finding rests on
}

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
	if es.Classify(err) == es.NoIndex {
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

// examine reads everything about one ID. A finding with no Problem means that all is well.
func (a *Admin) examine(ctx context.Context, id string) (f Finding, err error) {
	f = Finding{ID: id, claimed: -1, claimRead: time.Now()}
	if f.Claim, err = a.claims.Read(ctx, id); err != nil {
		return f, err
	}
	var atClaim places.Sighting
	if f.Claim != nil {
		if a.covered.Find(f.Claim.Index).Closed {
			return Finding{}, nil
		}
		if atClaim, err = a.places.Read(ctx, id, f.Claim.Place, false); err != nil {
			return f, err
		}
	}
	if f.Copies, err = a.liveCopies(ctx, id); err != nil {
		return f, err
	}
	if atClaim.Presence == places.Present {
		f.markClaimed(atClaim, a.covered)
	}
	switch {
	case len(f.Copies) > 1:
		f.Problem = Duplicate
	case f.claimed >= 0, f.Claim == nil && len(f.Copies) == 0:
	case f.Claim == nil:
		f.Problem = Unclaimed
	case len(f.Copies) == 1:
		f.Problem = Misclaimed
	case atClaim.Presence == places.IndexGone:
		f.Problem = Expired
	default:
		f.Problem = Orphan
	}
	if f.Problem == Misclaimed || f.Problem == Unclaimed {
		// A live writer may have stored the document since the claim, or its place, was read.
		return a.unlessWritten(ctx, f)
	}
	return f, nil
}

func (a *Admin) unlessWritten(ctx context.Context, f Finding) (Finding, error) {
	claim, err := a.claims.Read(ctx, f.ID)
	if err != nil || claim == nil {
		return f, err
	}
	seen, err := a.places.Read(ctx, f.ID, claim.Place, false)
	if seen.Presence == places.Present && a.covered.SameData(seen.Index, f.Copies[0].Index) {
		return Finding{}, nil
	}
	return f, err
}

// markClaimed finds the copy that the claim leads to, and adds it if the search could not see it yet.
func (f *Finding) markClaimed(seen places.Sighting, covered names.Indices) {
	f.claimed = slices.IndexFunc(f.Copies, func(p claims.Place) bool { return covered.SameData(p.Index, seen.Index) && p.Routing == seen.Routing })
	if f.claimed < 0 {
		f.claimed = len(f.Copies)
		f.Copies = append(f.Copies, claims.Place{Index: seen.Index, Routing: seen.Routing, Stream: f.Claim.Stream})
	}
}

// liveCopies returns the copies that a search finds and that are still there.
// The two sides of a shrink count as one.
func (a *Admin) liveCopies(ctx context.Context, id string) (live []claims.Place, err error) {
	copies, err := a.finder.Copies(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, place := range copies {
		if slices.ContainsFunc(live, func(p claims.Place) bool {
			return p.Routing == place.Routing && a.covered.SameData(p.Index, place.Index)
		}) {
			continue
		}
		seen, err := a.readCopy(ctx, id, place, false)
		if err != nil {
			return nil, err
		}
		if seen.IsAt(place) {
			live = append(live, place)
		}
	}
	return live, nil
}

// readCopy reads one index only, even in a data stream.
func (a *Admin) readCopy(ctx context.Context, id string, place claims.Place, withSource bool) (places.Sighting, error) {
	return a.places.Read(ctx, id, claims.Place{Index: place.Index, Routing: place.Routing}, withSource)
}

// creationTime is how long a claim may lack its document before that counts as a finding.
const creationTime = 5 * time.Second

func (a *Admin) auditClaims(ctx context.Context, page []claims.Claim) ([]Finding, error) {
	page = slices.DeleteFunc(slices.Clone(page), func(c claims.Claim) bool { return a.covered.Find(c.Index).Closed })
	sightings, err := a.places.ReadAll(ctx, page)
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
			if err = pause.For(ctx, min(creationTime-time.Since(f.Claim.At), creationTime)); err == nil {
				f, err = a.examine(ctx, f.ID)
			}
		}
		if f.Problem == Orphan || f.Problem == Expired { // the scan of the documents reports the others
			findings[i] = f
		}
		return err
	})
}
