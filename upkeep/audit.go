package upkeep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// AuditOptions say how Audit runs. Its functions are called from one goroutine at a time.
type AuditOptions struct {
	// OnFinding, if set, is called for each finding. Its error ends the audit.
	OnFinding func(Finding) error
	// OnProgress, if set, hears how many documents and claims have been read, of about how many.
	OnProgress func(read, total int64)
	Scope      string // the only one to audit, if set
	SkipClosed bool   // pass over closed indices, which are otherwise an error
	TrustRole  bool   // as in [registry.Spec]
}

// AuditReport counts what Audit read and found.
type AuditReport struct {
	Documents, Claims int64
	Findings          map[Problem]int64 // empty if all is well
}

// Audit compares every covered document with its claim, and every claim with its place. It changes nothing.
// What its scans suggest is confirmed in realtime, so live writers cause no findings.
func Audit(ctx context.Context, r *registry.Registry, options AuditOptions) (AuditReport, error) {
	a, err := openToRead(ctx, r, limits{options.Scope, options.SkipClosed, options.TrustRole})
	if err != nil {
		return AuditReport{}, public(err)
	}
	report, err := a.audit(ctx, options.OnProgress, func(f *evidence) error {
		if options.OnFinding == nil {
			return nil
		}
		return options.OnFinding(f.finding())
	})
	return report, public(err)
}

type audit struct {
	onProgress func(read, total int64)
	onFinding  func(*evidence) error
	total      int64 // of documents and claims, roughly

	mu     sync.Mutex
	totals AuditReport
}

// audit holds one page of documents and one of claims at a time.
func (a *admin) audit(ctx context.Context, onProgress func(read, total int64), onFinding func(*evidence) error) (AuditReport, error) {
	run := &audit{onProgress: onProgress, onFinding: onFinding, total: a.documents + a.claims}
	run.totals.Findings = map[Problem]int64{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for _, space := range a.spaces.Names() {
			readable, _ := a.spaces[space].Open(true) // prepare has refused a closed one, if it is to
			for _, index := range readable {
				if err := a.in(space).auditIndex(ctx, index, run); err != nil {
					return fmt.Errorf("audit index %q: %w", index.Name, err)
				}
			}
		}
		return nil
	})
	group.Go(func() error {
		return a.eachClaims(ctx, func(within *admin, page []protocol.Claim) error {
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

func (a *audit) report(total *int64, read int, findings []evidence) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	*total += int64(read)
	if a.onProgress != nil {
		a.onProgress(a.totals.Documents+a.totals.Claims, a.total)
	}
	for i, f := range findings {
		if f.Problem == "" {
			continue
		}
		a.totals.Findings[f.Problem]++
		if err := a.onFinding(&findings[i]); err != nil {
			return err
		}
	}
	return nil
}

func (a *admin) auditIndex(ctx context.Context, index names.Index, run *audit) error {
	err := es.EachPage(ctx, a.client, es.Search{Indices: []string{index.Name}}, func(page []es.Hit) error {
		compared, err := a.compareWithClaims(ctx, index.Name, page)
		if err != nil {
			return err
		}
		findings, err := a.examineDocuments(ctx, slices.Concat(compared.unclaimed, compared.elsewhere))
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

// comparison has the documents of a page that their claims do not lead to.
type comparison struct {
	unclaimed, elsewhere []es.Ref
	// foreign means that some claim names another index, even if that has the same data.
	foreign bool
}

func (a *admin) compareWithClaims(ctx context.Context, index string, page []es.Hit) (found comparison, err error) {
	ids := make([]string, len(page))
	for i, hit := range page {
		ids[i] = hit.ID
	}
	sameIndex := map[string]bool{index: true} // by the name in a claim
	for i, claim := range a.readClaims(ctx, ids) {
		if claim.Err != nil {
			return found, claim.Err
		}
		if !claim.Exists() {
			found.unclaimed = append(found.unclaimed, page[i].Ref)
			continue
		}
		if _, known := sameIndex[claim.Index]; !known {
			found.foreign = true
			if sameIndex[claim.Index], err = a.leadsTo(ctx, claim.Index, index); err != nil {
				return found, err
			}
		}
		if !sameIndex[claim.Index] || claim.Routing != page[i].Routing {
			found.elsewhere = append(found.elsewhere, page[i].Ref)
		}
	}
	return found, nil
}

// leadsTo reports whether a claim for one index is right for the documents of another, as after a shrink.
func (a *admin) leadsTo(ctx context.Context, claimed, index string) (bool, error) {
	if a.covered.Find(claimed).Exists() {
		return a.covered.SameData(claimed, index), nil
	}
	return a.store.Includes(ctx, protocol.Place{Index: claimed}, index)
}

// examineDocuments returns the problems of the documents' IDs. Of several copies only one reports it.
func (a *admin) examineDocuments(ctx context.Context, docs []es.Ref) ([]evidence, error) {
	findings, err := a.examine(ctx, idsOfRefs(docs))
	for i, f := range findings {
		reporter := 0
		if f.claimed == 0 {
			reporter = 1
		}
		// The scan of the claims reports a move.
		if f.Problem == Moving || reporter >= len(f.Copies) || f.Copies[reporter].Index != docs[i].Index || f.Copies[reporter].Routing != docs[i].Routing {
			findings[i] = evidence{}
		}
	}
	return findings, err
}

func idsOfRefs(docs []es.Ref) []string {
	ids := make([]string, len(docs))
	for i, doc := range docs {
		ids[i] = doc.ID
	}
	return ids
}

// creationTime is how long a claim may lack its document, or a move may take, before that counts as a finding.
const creationTime = 5 * time.Second

func (a *admin) auditClaims(ctx context.Context, page []protocol.Claim) ([]evidence, error) {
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
	absent, err := a.absent(ctx, lookups)
	if err != nil {
		return nil, err
	}
	findings, err := a.examine(ctx, append(suspects, absent...))
	if err == nil {
		findings, err = a.awaitWriters(ctx, findings)
	}
	// The scan of the documents reports the other problems.
	return slices.DeleteFunc(findings, func(f evidence) bool {
		return f.Problem != Orphan && f.Problem != Moving && (f.Problem != Expired || f.isDeleted())
	}), err
}

// absent returns the IDs whose documents are not at the places that are looked up.
func (a *admin) absent(ctx context.Context, lookups []store.Lookup) (ids []string, _ error) {
	for i, found := range a.store.ReadPlaces(ctx, lookups, protocol.Existence) {
		if found.Err != nil {
			return nil, found.Err
		}
		if found.Presence != protocol.Present {
			ids = append(ids, lookups[i].ID)
		}
	}
	return ids, nil
}

// awaitWriters examines young orphans and moves again, once their writers have had time.
func (a *admin) awaitWriters(ctx context.Context, findings []evidence) ([]evidence, error) {
	var (
		young []string
		wait  time.Duration
	)
	findings = slices.DeleteFunc(findings, func(f evidence) bool {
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
	again = slices.DeleteFunc(again, func(f evidence) bool { return f.Problem == Moving && f.writersTimeLeft() > 0 })
	return append(findings, again...), err
}

// writersTimeLeft returns how much longer the ID's creator or mover may be taken to be at work.
func (f *evidence) writersTimeLeft() time.Duration {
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
