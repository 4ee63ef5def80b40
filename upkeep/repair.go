package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep/internal/spill"
)

// RepairOptions say what Repair mends, and how. Its functions are optional, and are called from one goroutine at a time.
type RepairOptions struct {
	// Apply makes the changes. Without it they are only reported.
	Apply bool
	// Backup is the file to which each copy is appended before it is deleted. Apply needs one, unless Only leaves duplicates out.
	Backup string
	// Keep chooses among copies that differ: claimed, index:PATTERN, highest:FIELD or lowest:FIELD.
	// Without it, a duplicate is mended only if its copies are identical.
	Keep string
	// Key, if set, names the fields that make documents with different IDs copies of each other, as in [ScanOptions].
	// Repair then mends only those.
	Key []string
	// Only, if set, has the kinds of finding to mend.
	Only []Problem
	// Confirm goes on although most documents of an index have a copy in another, as they do in the middle of a rebuild.
	Confirm bool

	Scope      string // the only one to repair, if set
	SkipClosed bool   // pass over closed indices, which are otherwise an error
	TrustRole  bool   // as in [registry.Spec]

	OnProgress func(read, total int64)
	OnMending  func(Mending) error // its error ends the repair
}

// Mending is what was done about a finding, or without Apply what would be.
type Mending struct {
	// Finding has the key as its ID, if the repair is by a key. IDs then has those of the Copies, and KeptID that of Kept.
	Finding
	IDs    []string `json:"ids,omitempty"`
	KeptID string   `json:"kept_id,omitempty"`

	Kept    *Place   `json:"kept,omitempty"`
	Differs []string `json:"differs,omitempty"` // up to ten fields in which the copies differ
	Left    string   `json:"left,omitempty"`    // why the finding was left as it is, wholly or in part
}

// RepairReport counts what Repair found, and what it did or would do.
type RepairReport struct {
	AuditReport
	Mended, Left int64 // findings
	Differing    int64 // duplicates whose copies differ
	Deleted      int64 // copies
}

// Repair mends what [Audit] finds. It deletes a copy only if another stays, and only after it has saved that copy.
//
// It looks at everything before it changes anything, and refuses a plan that looks like the middle of a rebuild.
// Without Apply it reports such a plan, and then returns the refusal.
func Repair(ctx context.Context, r *registry.Registry, options RepairOptions) (RepairReport, error) {
	run := &repair{RepairOptions: options, shared: sharing{}}
	err := run.check()
	if err == nil {
		run.admin, err = openToRead(ctx, r, limits{options.Scope, options.SkipClosed, options.TrustRole})
	}
	if err != nil {
		return RepairReport{}, public(err)
	}
	run.pending = spill.NewSorter(pendingMemory)
	defer run.pending.Close()
	if len(options.Key) > 0 {
		err = run.byKey(ctx)
	} else {
		err = run.byID(ctx)
	}
	return run.report, public(err)
}

const (
	pendingMemory = 1 << 20
	withSources   = 250 // findings whose documents are in memory together
)

type repair struct {
	RepairOptions
	admin   *admin
	keep    keepRule
	pending *spill.Sorter // the findings, until all are known
	shared  sharing
	report  RepairReport
}

func (r *repair) mends(problem Problem) bool {
	return len(r.Only) == 0 || slices.Contains(r.Only, problem)
}

func (r *repair) check() (err error) {
	switch {
	case r.Apply && r.Backup == "" && r.mends(Duplicate):
		return errors.New("a repair that may delete copies needs a backup file")
	case len(r.Key) > 0 && r.Keep == "claimed":
		return errors.New("copies by a key each have their own claim, so --keep claimed cannot choose; use index:PATTERN, highest:FIELD or lowest:FIELD")
	case len(r.Key) > 0 && !r.mends(Duplicate):
		return errors.New("--key finds only duplicates, which --only leaves out")
	}
	r.keep, err = parseKeepRule(r.Keep)
	return err
}

func (r *repair) byID(ctx context.Context) (err error) {
	r.report.AuditReport, err = r.admin.audit(ctx, r.OnProgress, func(f *evidence) error {
		if !r.mends(f.Problem) {
			return nil
		}
		if f.Problem == Duplicate {
			r.shared.add(f.Copies)
		}
		return r.pending.Add(append(appendSized(nil, f.Space), f.ID...))
	})
	if err != nil {
		return err
	}
	return r.mendPending(ctx, func(within *admin, ids []string) error { return r.mendIDs(ctx, within, ids) })
}

// mendPending hands the findings to mend, a chunk of one space at a time, unless they look like a rebuild.
func (r *repair) mendPending(ctx context.Context, mend func(within *admin, chunk []string) error) error {
	var refusal error
	if !r.Confirm {
		refusal = r.shared.refuseRebuild(ctx, r.admin.client)
	}
	if refusal != nil && r.Apply {
		return refusal
	}
	var (
		space string
		chunk []string
	)
	flush := func() error {
		if len(chunk) == 0 {
			return nil
		}
		defer func() { chunk = nil }()
		return mend(r.admin.in(space), slices.Compact(chunk))
	}
	err := r.pending.Each(func(record []byte) error {
		next, rest := cutSized(record)
		if string(next) != space || len(chunk) == withSources {
			if err := flush(); err != nil {
				return err
			}
		}
		space, chunk = string(next), append(chunk, string(rest))
		return nil
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	return refusal
}

// mendIDs looks at each ID again, since the audit may have taken long. Each step is one request for all of them.
func (r *repair) mendIDs(ctx context.Context, a *admin, ids []string) error {
	findings, err := a.examine(ctx, ids)
	if err != nil {
		return err
	}
	var mendings []*mending
	for _, f := range findings {
		if f.Problem != "" && r.mends(f.Problem) {
			mendings = append(mendings, &mending{evidence: f})
		}
	}
	if err := a.plan(ctx, r.keep, mendings); err != nil {
		return err
	}
	if r.Apply {
		if err := a.apply(ctx, r.Backup, mendings); err != nil {
			return err
		}
	}
	return r.tell(mendings)
}

func (r *repair) tell(mendings []*mending) error {
	for _, m := range mendings {
		told := Mending{Finding: m.finding(), IDs: m.ids, Differs: m.differs}
		if m.kept != nil {
			told.Kept = new(placeOf(*m.kept))
		}
		if m.kept != nil && m.ids != nil {
			told.KeptID = m.keeper.id
		}
		if !r.Apply && m.left == nil {
			m.deleted = len(m.losers)
		}
		if m.left == nil && m.unlisted > 0 {
			m.left = fmt.Errorf("it has %d more copies than one run takes; run again", m.unlisted)
		}
		if m.left != nil {
			told.Left = m.left.Error()
			r.report.Left++
		} else {
			r.report.Mended++
		}
		if len(m.differs) > 0 {
			r.report.Differing++
		}
		r.report.Deleted += int64(m.deleted)
		if r.OnMending == nil {
			continue
		}
		if err := r.OnMending(told); err != nil {
			return err
		}
	}
	return nil
}

// mending is the work on one finding.
type mending struct {
	evidence
	ids      []string // of the copies, if they are copies by a key
	unlisted int64    // further copies of that key

	kept    *protocol.Place
	keeper  stored
	losers  []stored
	differs []string
	mended  protocol.Claim // as this repair has written it
	deleted int
	left    error
}

func (m *mending) hasLosers() bool { return len(m.losers) > 0 }

var errChanged = errors.New("it changed meanwhile")

// those returns the mendings that have not been left, and that fit.
func those(mendings []*mending, fits func(*mending) bool) []*mending {
	return slices.DeleteFunc(slices.Clone(mendings), func(m *mending) bool { return m.left != nil || !fits(m) })
}
