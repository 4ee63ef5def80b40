package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

type auditCommand struct {
	Filter     scopeFilter `embed:""`
	SkipClosed bool        `help:"Pass over closed indices and their claims."`
	Findings   string      `placeholder:"FILE" help:"Write one JSON line for each finding."`
	Role       roleFlags   `embed:""`
}

// auditTotals is an audit's last line.
type auditTotals struct {
	Documents  int64 `json:"documents"`
	Claims     int64 `json:"claims"`
	Duplicates int64 `json:"duplicates"`
	Unclaimed  int64 `json:"unclaimed"`
	Misclaimed int64 `json:"misclaimed"` // of the unclaimed
	Orphans    int64 `json:"orphans"`
	Expired    int64 `json:"expired"` // of the orphans
	Moving     int64 `json:"moving"`
}

func totalsOf(report upkeep.AuditReport) auditTotals {
	found := report.Findings
	return auditTotals{
		Documents: report.Documents, Claims: report.Claims, Duplicates: found[upkeep.Duplicate], Moving: found[upkeep.Moving],
		Unclaimed: found[upkeep.Unclaimed] + found[upkeep.Misclaimed], Misclaimed: found[upkeep.Misclaimed],
		Orphans: found[upkeep.Orphan] + found[upkeep.Expired], Expired: found[upkeep.Expired],
	}
}

func (t auditTotals) describe() string {
	text := fmt.Sprintf("read %s and %s: %s, %d unclaimed, %s",
		words.Counted(t.Documents, "document", "documents"), words.Counted(t.Claims, "claim", "claims"),
		words.Counted(t.Duplicates, "duplicate", "duplicates"), t.Unclaimed, words.Counted(t.Orphans, "orphan", "orphans"))
	if t.Moving > 0 {
		text += fmt.Sprintf(", %d half moved", t.Moving)
	}
	return text
}

func (c *auditCommand) Run(ctx context.Context, env *environment) error {
	var report upkeep.AuditReport
	err := c.listing(ctx, env, func(reg *registry.Registry, bar *progress, list func(upkeep.Mending) error) (err error) {
		report, err = upkeep.Audit(ctx, reg, upkeep.AuditOptions{
			Scope: c.Filter.Scope, SkipClosed: c.SkipClosed, TrustRole: c.Role.TrustRole,
			OnFinding:  func(f upkeep.Finding) error { return list(upkeep.Mending{Finding: f}) },
			OnProgress: bar.counting("documents and claims"),
		})
		return err
	})
	if err != nil {
		return err
	}
	totals := totalsOf(report)
	if err := result(env.console, totals, totals.describe()); err != nil {
		return err
	}
	if len(report.Findings) > 0 {
		return exit{code: exitFindings}
	}
	return nil
}

// listing gives run the means to show its progress, and to print and file each finding.
func (c *auditCommand) listing(ctx context.Context, env *environment, run func(*registry.Registry, *progress, func(upkeep.Mending) error) error) error {
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	file, err := createFindings(c.Findings)
	if err != nil {
		return err
	}
	bar := env.newProgress(1, false)
	defer bar.clear()
	return file.closeAfter(run(reg, bar, func(m upkeep.Mending) error {
		if m.Scope == registry.DefaultScope {
			m.Scope = ""
		}
		if err := writeFinding(file, m); err != nil {
			return err
		}
		bar.clear()
		return env.detail(describeFinding(m))
	}))
}

func describePlace(p upkeep.Place) string {
	if p.Routing == "" {
		return p.Index
	}
	return fmt.Sprintf("%s (routing %q)", p.Index, p.Routing)
}

func describeFinding(m upkeep.Mending) string {
	var facts []string
	if m.Scope != "" {
		facts = append(facts, "of scope "+m.Scope)
	}
	for i, place := range m.Copies {
		fact := "in " + describePlace(place)
		if m.IDs != nil {
			fact = fmt.Sprintf("%q %s", m.IDs[i], fact)
		}
		facts = append(facts, fact)
	}
	if m.Claim != nil {
		facts = append(facts, "claimed for "+describePlace(*m.Claim))
	}
	if len(m.Differs) > 0 {
		facts = append(facts, fmt.Sprintf("differing in %.80q", m.Differs))
	}
	switch {
	case m.Left != "":
		facts = append(facts, "left because "+m.Left)
	case m.KeptID != "":
		facts = append(facts, fmt.Sprintf("keep %q", m.KeptID))
	case m.Kept != nil:
		facts = append(facts, "keep "+describePlace(*m.Kept))
	}
	return fmt.Sprintf("%s\t%s\t%s", m.Problem, column(m.ID), strings.Join(facts, ", "))
}
