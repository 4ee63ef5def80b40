package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// Totals counts what an audit read and found.
type Totals struct {
	Documents  int64 `json:"documents"`
	Claims     int64 `json:"claims"`
	Duplicates int64 `json:"duplicates"`
	Unclaimed  int64 `json:"unclaimed"`
	Misclaimed int64 `json:"misclaimed"` // of the unclaimed
	Orphans    int64 `json:"orphans"`
	Expired    int64 `json:"expired"` // of the orphans
	Moving     int64 `json:"moving"`
}

func (t *Totals) add(problem Problem) {
	switch problem {
	case Moving:
		t.Moving++
	case Duplicate:
		t.Duplicates++
	case Misclaimed:
		t.Misclaimed++
		fallthrough
	case Unclaimed:
		t.Unclaimed++
	case Expired:
		t.Expired++
		fallthrough
	case Orphan:
		t.Orphans++
	}
}

// Listener hears of an audit, from one goroutine at a time.
type Listener struct {
	Findings func([]Finding) error
	Progress func(read, total int64)
}

type audit struct {
	listener Listener
	total    int64 // of documents and claims, roughly

	mu     sync.Mutex
	totals Totals
}

// Audit compares every document with its claim, and every claim with its place. It holds one page of
// each at a time. What the scans suggest is confirmed in realtime, so live writers cause no findings.
func (a *Admin) Audit(ctx context.Context, listener Listener) (Totals, error) {
	run := &audit{listener: listener, total: a.documents + a.claims}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for _, space := range a.spaces.Names() {
			readable, _ := a.spaces[space].Open(true) // New has refused a closed one, if it is to
			for _, index := range readable {
				if err := a.in(space).auditIndex(ctx, index, run); err != nil {
					return fmt.Errorf("audit index %q: %w", index.Name, err)
				}
			}
		}
		return nil
	})
	group.Go(func() error {
		return a.eachClaims(ctx, func(within *Admin, page []protocol.Claim) error {
			findings, err := within.auditClaims(ctx, page)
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
	*total += int64(read)
	if a.listener.Progress != nil {
		a.listener.Progress(a.totals.Documents+a.totals.Claims, a.total)
	}
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Problem == "" })
	if len(findings) == 0 {
		return nil
	}
	for _, f := range findings {
		a.totals.add(f.Problem)
	}
	return a.listener.Findings(findings)
}

func (a *Admin) auditIndex(ctx context.Context, index names.Index, run *audit) error {
	sameIndex := map[string]bool{index.Name: true} // by the name in a claim
	err := es.EachPage(ctx, a.client, es.Search{Indices: []string{index.Name}}, func(page []es.Hit) error {
		ids := make([]string, len(page))
		for i, hit := range page {
			ids[i] = hit.ID
		}
		var (
			suspects []es.Ref
			err      error
		)
		for i, claim := range a.readClaims(ctx, ids) {
			if claim.Err != nil {
				return claim.Err
			}
			if _, known := sameIndex[claim.Index]; claim.Exists() && !known {
				if sameIndex[claim.Index], err = a.leadsTo(ctx, claim.Index, index.Name); err != nil {
					return err
				}
			}
			if !sameIndex[claim.Index] || claim.Routing != page[i].Routing {
				suspects = append(suspects, page[i].Ref)
			}
		}
		findings, err := a.examineDocuments(ctx, suspects)
		if err != nil {
			return err
		}
		return run.report(&run.totals.Documents, len(page), findings)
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
	return a.store.Includes(ctx, protocol.Place{Index: claimed}, index)
}

// examineDocuments returns the problems of the documents' IDs. Of several copies only one reports it.
func (a *Admin) examineDocuments(ctx context.Context, docs []es.Ref) ([]Finding, error) {
	ids := make([]string, len(docs))
	for i, doc := range docs {
		ids[i] = doc.ID
	}
	findings, err := a.examine(ctx, ids)
	for i, f := range findings {
		reporter := 0
		if f.claimed == 0 {
			reporter = 1
		}
		// The scan of the claims reports a move.
		if f.Problem == Moving || reporter >= len(f.Copies) || f.Copies[reporter].Index != docs[i].Index || f.Copies[reporter].Routing != docs[i].Routing {
			findings[i] = Finding{}
		}
	}
	return findings, err
}

// creationTime is how long a claim may lack its document, or a move may take, before that counts as a finding.
const creationTime = 5 * time.Second

func (a *Admin) auditClaims(ctx context.Context, page []protocol.Claim) ([]Finding, error) {
	var (
		lookups  []store.Lookup
		suspects []string
	)
	for _, claim := range page {
		switch {
		case a.covered.Find(claim.Index).Closed:
		case claim.Move != nil:
			suspects = append(suspects, claim.ID)
		default:
			lookups = append(lookups, store.Lookup{ID: claim.ID, Place: claim.Place})
		}
	}
	for i, found := range a.store.ReadPlaces(ctx, lookups, protocol.Existence) {
		if found.Err != nil {
			return nil, found.Err
		}
		if found.Presence != protocol.Present {
			suspects = append(suspects, lookups[i].ID)
		}
	}
	findings, err := a.examine(ctx, suspects)
	if err == nil {
		findings, err = a.awaitWriters(ctx, findings)
	}
	// The scan of the documents reports the other problems.
	return slices.DeleteFunc(findings, func(f Finding) bool {
		return f.Problem != Orphan && f.Problem != Moving && (f.Problem != Expired || f.isDeleted())
	}), err
}

// awaitWriters examines young orphans and moves again, once their writers have had time.
func (a *Admin) awaitWriters(ctx context.Context, findings []Finding) ([]Finding, error) {
	var (
		young []string
		wait  time.Duration
	)
	findings = slices.DeleteFunc(findings, func(f Finding) bool {
		left := f.writersTimeLeft()
		if left > 0 {
			young, wait = append(young, f.ID), max(wait, left)
		}
		return left > 0
	})
	if err := fault.Sleep(ctx, wait); err != nil {
		return nil, err
	}
	again, err := a.examine(ctx, young)
	// A move that is young after the wait is a new one.
	again = slices.DeleteFunc(again, func(f Finding) bool { return f.Problem == Moving && f.writersTimeLeft() > 0 })
	return append(findings, again...), err
}

// writersTimeLeft returns how much longer the ID's creator or mover may be taken to be at work.
func (f *Finding) writersTimeLeft() time.Duration {
	switch {
	case f.overtaken:
		return creationTime
	case f.Problem == Orphan:
		return min(creationTime-f.claimRead.Sub(f.Claim.At), creationTime)
	case f.Problem == Moving:
		return min(creationTime-f.claimRead.Sub(f.Claim.Move.At), creationTime)
	default:
		return 0
	}
}
