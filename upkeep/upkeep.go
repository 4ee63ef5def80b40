package upkeep

import (
	"context"
	"errors"
	"strings"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/admin"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/registry"
)

// CheckOptions add to what Check looks at.
type CheckOptions struct {
	Targets   []string // indices, aliases or data streams that will be written to
	Pipeline  string   // an ingest pipeline that writes will ask for
	TrustRole bool     // as in [registry.Spec]
}

// CheckReport says whether a set-up is safe, in sentences for a log.
type CheckReport struct {
	Unsafe   []string // what must be mended before anything is written
	Warnings []string // includes whatever could not be checked

	// The registry's size. Each is zero if it could not be read.
	Claims int64
	Bytes  int64
	Shards int
}

// Safe reports whether Check found nothing unsafe.
func (r CheckReport) Safe() bool { return len(r.Unsafe) == 0 }

// Check looks at the engine, the role, the registry of this name, the covered indices and their pipelines.
// It changes nothing. A registry that is missing or unusable is unsafe, and no error.
func Check(ctx context.Context, client *elastic.Client, name string, options CheckOptions) (CheckReport, error) {
	if client == nil {
		return CheckReport{}, public(errors.New("the client is nil"))
	}
	checked, err := admin.Check(ctx, admin.SetUp{
		Client: client, Registry: name, Targets: options.Targets, Pipeline: options.Pipeline, TrustRole: options.TrustRole,
	})
	var report CheckReport
	for _, note := range checked.Notes {
		switch note.Verdict {
		case admin.Unsafe:
			report.Unsafe = append(report.Unsafe, note.Subject+": "+note.Detail)
		case admin.Warning:
			report.Warnings = append(report.Warnings, note.Subject+": "+note.Detail)
		}
	}
	if size := checked.Registry; size != nil {
		report.Claims, report.Bytes, report.Shards = size.Claims, size.Bytes, size.Shards
	}
	return report, public(err)
}

// Problem is what is wrong with an ID.
type Problem string

// The problems. An ID has at most one.
const (
	Duplicate  Problem = "duplicate"  // it has several documents
	Unclaimed  Problem = "unclaimed"  // it has a document and no claim
	Misclaimed Problem = "misclaimed" // its document is not where its claim says
	Orphan     Problem = "orphan"     // it has a claim and no document
	Expired    Problem = "expired"    // an orphan whose index has been deleted
	Moving     Problem = "moving"     // a move of its document is half done
)

// Place is a concrete index, and a routing if there is one.
type Place struct{ Index, Routing string }

// Finding is one ID with a problem.
type Finding struct {
	Problem Problem
	Scope   string // as Guard.In and Resolver.In take it
	ID      string
	Copies  []Place
	Claim   *Place // nil if it has none
}

// AuditOptions say how Audit runs.
type AuditOptions struct {
	// OnFinding, if set, is called for each finding, from one goroutine at a time. Its error ends the audit.
	OnFinding  func(Finding) error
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
func Audit(ctx context.Context, r *registry.Registry, options AuditOptions) (AuditReport, error) {
	a, err := admin.New(ctx, r, admin.Options{Scope: options.Scope, SkipClosed: options.SkipClosed, TrustRole: options.TrustRole})
	if err != nil {
		return AuditReport{}, public(err)
	}
	counts := map[Problem]int64{}
	totals, err := a.Audit(ctx, admin.Listener{Findings: func(findings []admin.Finding) error {
		for _, f := range findings {
			counts[Problem(f.Problem)]++
			if options.OnFinding == nil {
				continue
			}
			if err := options.OnFinding(toFinding(f)); err != nil {
				return err
			}
		}
		return nil
	}})
	return AuditReport{Documents: totals.Documents, Claims: totals.Claims, Findings: counts}, public(err)
}

func toFinding(f admin.Finding) Finding {
	toPlace := func(p protocol.Place) Place { return Place{p.Index, p.Routing} }
	// The ID is part of a whole page, which a kept finding must not hold on to.
	finding := Finding{Problem: Problem(f.Problem), Scope: strings.Clone(f.Space), ID: strings.Clone(f.ID)}
	for _, place := range f.Copies {
		finding.Copies = append(finding.Copies, toPlace(place))
	}
	if f.Claim != nil {
		finding.Claim = new(toPlace(f.Claim.Place))
	}
	return finding
}

// PruneOptions say which claims Prune releases.
type PruneOptions struct {
	Scope      string // the only one to prune, if set
	Apply      bool   // release them; otherwise they are only counted
	Deleted    bool   // also those of deleted documents, which takes a read for every claim
	SkipClosed bool   // go on although a closed index cannot be searched for the IDs
	TrustRole  bool   // as in [registry.Spec]
}

// PruneReport counts claims.
type PruneReport struct {
	Claims   int64 // all that the registry held
	Expired  int64 // those whose index was deleted, whether or not it has been made again
	Deleted  int64 // those whose document alone was deleted, if they were asked for
	Released int64 // of those two kinds
	TooYoung int64 // of those two kinds, the ones that are not yet as old as the horizon
	Moved    int64 // those that are kept because their document lives on in another index
}

// Prune releases the claims that retention has left behind. It never deletes a document.
func Prune(ctx context.Context, r *registry.Registry, options PruneOptions) (PruneReport, error) {
	a, err := admin.New(ctx, r, admin.Options{Scope: options.Scope, SkipClosed: options.SkipClosed, TrustRole: options.TrustRole})
	if err != nil {
		return PruneReport{}, public(err)
	}
	p, err := a.Prune(ctx, admin.Prune{Apply: options.Apply, Deleted: options.Deleted})
	return PruneReport{
		Claims: p.Claims, Expired: p.Expired, Deleted: p.Deleted, Released: p.Released, TooYoung: p.TooYoung, Moved: p.Moved,
	}, public(err)
}

func public(err error) error { return fault.Public(access.Explain(err, "")) }
