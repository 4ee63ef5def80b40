package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/createonce/createonce/internal/admin"
	"github.com/createonce/createonce/internal/protocol"
)

type auditCommand struct {
	SkipClosed bool   `help:"Pass over closed indices and their claims."`
	Findings   string `placeholder:"FILE" help:"Write one JSON line for each finding."`
}

type findingCounts struct {
	Documents  int64 `json:"documents"`
	Claims     int64 `json:"claims"`
	Duplicates int64 `json:"duplicates"`
	Unclaimed  int64 `json:"unclaimed"`
	Misclaimed int64 `json:"misclaimed"` // of the unclaimed
	Orphans    int64 `json:"orphans"`
	Expired    int64 `json:"expired"` // of the orphans
}

func (c *findingCounts) add(problem admin.Problem) {
	switch problem {
	case admin.Duplicate:
		c.Duplicates++
	case admin.Misclaimed:
		c.Misclaimed++
		fallthrough
	case admin.Unclaimed:
		c.Unclaimed++
	case admin.Expired:
		c.Expired++
		fallthrough
	case admin.Orphan:
		c.Orphans++
	}
}

func (c findingCounts) String() string {
	return fmt.Sprintf("read %d documents and %d claims: %d duplicates, %d unclaimed, %d orphans",
		c.Documents, c.Claims, c.Duplicates, c.Unclaimed, c.Orphans)
}

type placeJSON struct {
	Index   string `json:"index"`
	Routing string `json:"routing,omitempty"`
}

type findingLine struct {
	Problem admin.Problem `json:"problem"`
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
	counts, err := c.audit(ctx, env, func(_ *admin.Admin, findings []admin.Finding, report func(findingLine) error) error {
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
	if err = result(env.console, counts, counts.String()); err == nil && counts.Duplicates+counts.Unclaimed+counts.Orphans > 0 {
		return exit{code: exitFindings}
	}
	return err
}

// audit hands each page of findings to handle, which reports a line for each.
func (c *auditCommand) audit(
	ctx context.Context, env *environment, handle func(*admin.Admin, []admin.Finding, func(findingLine) error) error,
) (counts findingCounts, err error) {
	a, err := env.admin(ctx, c.SkipClosed)
	if err != nil {
		return counts, err
	}
	var file *output
	if c.Findings != "" {
		if file, err = openOutput(c.Findings, 0); err != nil {
			return counts, err
		}
		defer func() { err = cmp.Or(err, file.close()) }()
	}
	bar := env.newProgress(1, false)
	defer bar.clear()
	report := func(line findingLine) error {
		if counts.add(line.Problem); file != nil {
			if err := writeJSON(file, line); err != nil {
				return err
			}
		}
		bar.clear()
		return env.detail(line.String())
	}
	totals, err := a.Audit(ctx, admin.Listener{
		Findings: func(findings []admin.Finding) error { return handle(a, findings, report) },
		Progress: func(read, total int64) {
			bar.show(read, total, func() string { return fmt.Sprintf("%d documents and claims", read) })
		},
	})
	counts.Documents, counts.Claims = totals.Documents, totals.Claims
	return counts, err
}

func (e *environment) admin(ctx context.Context, skipClosed bool) (*admin.Admin, error) {
	reg, err := e.openRegistry(ctx)
	if err != nil {
		return nil, err
	}
	return admin.New(ctx, reg, skipClosed)
}
