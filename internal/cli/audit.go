package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/createonce/createonce/internal/admin"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/registry"
)

type auditCommand struct {
	Filter     scopeFilter `embed:""`
	SkipClosed bool        `help:"Pass over closed indices and their claims."`
	Findings   string      `placeholder:"FILE" help:"Write one JSON line for each finding."`
	Role       roleFlags   `embed:""`
}

func describeTotals(t admin.Totals) string {
	text := fmt.Sprintf("read %d documents and %d claims: %d duplicates, %d unclaimed, %d orphans",
		t.Documents, t.Claims, t.Duplicates, t.Unclaimed, t.Orphans)
	if t.Moving > 0 {
		text += fmt.Sprintf(", %d half moved", t.Moving)
	}
	return text
}

type placeJSON struct {
	Index   string `json:"index"`
	Routing string `json:"routing,omitempty"`
}

type findingLine struct {
	Problem admin.Problem `json:"problem"`
	Scope   string        `json:"scope,omitempty"` // unless it is the default one
	ID      string        `json:"id"`
	Copies  []placeJSON   `json:"copies"`
	Claim   *placeJSON    `json:"claim"`
	Kept    *placeJSON    `json:"kept,omitempty"`
	Left    string        `json:"left,omitempty"`
}

func toPlaceJSON(p protocol.Place) *placeJSON { return &placeJSON{p.Index, p.Routing} }

func (p placeJSON) String() string {
	if p.Routing == "" {
		return p.Index
	}
	return fmt.Sprintf("%s (routing %q)", p.Index, p.Routing)
}

func toFindingLine(f admin.Finding) findingLine {
	line := findingLine{Problem: f.Problem, ID: f.ID, Copies: []placeJSON{}}
	if f.Space != registry.DefaultScope {
		line.Scope = f.Space
	}
	for _, place := range f.Copies {
		line.Copies = append(line.Copies, *toPlaceJSON(place))
	}
	if f.Claim != nil {
		line.Claim = toPlaceJSON(f.Claim.Place)
	}
	return line
}

func (l findingLine) String() string {
	var facts []string
	if l.Scope != "" {
		facts = append(facts, "of scope "+l.Scope)
	}
	for _, place := range l.Copies {
		facts = append(facts, "in "+place.String())
	}
	if l.Claim != nil {
		facts = append(facts, "claimed for "+l.Claim.String())
	}
	if l.Left != "" {
		facts = append(facts, "left because "+l.Left)
	} else if l.Kept != nil {
		facts = append(facts, "keep "+l.Kept.String())
	}
	return fmt.Sprintf("%s\t%s\t%s", l.Problem, column(l.ID), strings.Join(facts, ", "))
}

func (c *auditCommand) Run(ctx context.Context, env *environment) error {
	totals, err := c.audit(ctx, env, func(_ *admin.Admin, findings []admin.Finding, report func(findingLine) error) error {
		for _, f := range findings {
			if err := report(toFindingLine(f)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := result(env.console, totals, describeTotals(totals)); err != nil {
		return err
	}
	if totals.Duplicates+totals.Unclaimed+totals.Orphans+totals.Moving > 0 {
		return exit{code: exitFindings}
	}
	return nil
}

// audit hands each page of findings to handle, which reports a line for each.
func (c *auditCommand) audit(
	ctx context.Context, env *environment, handle func(*admin.Admin, []admin.Finding, func(findingLine) error) error,
) (admin.Totals, error) {
	a, err := env.admin(ctx, admin.Options{Scope: c.Filter.Scope, SkipClosed: c.SkipClosed, TrustRole: c.Role.TrustRole})
	if err != nil {
		return admin.Totals{}, err
	}
	file, err := createFindings(c.Findings)
	if err != nil {
		return admin.Totals{}, err
	}
	bar := env.newProgress(1, false)
	defer bar.clear()
	report := func(line findingLine) error {
		if err := writeFinding(file, line); err != nil {
			return err
		}
		bar.clear()
		return env.detail(line.String())
	}
	totals, err := a.Audit(ctx, admin.Listener{
		Findings: func(findings []admin.Finding) error { return handle(a, findings, report) },
		Progress: func(read, total int64) {
			bar.show(read, total, func() string { return fmt.Sprintf("%d of %d documents and claims", read, total) })
		},
	})
	return totals, file.closeAfter(err)
}

func (e *environment) admin(ctx context.Context, options admin.Options) (*admin.Admin, error) {
	reg, err := e.openRegistry(ctx)
	if err != nil {
		return nil, err
	}
	return admin.New(ctx, reg, options)
}
