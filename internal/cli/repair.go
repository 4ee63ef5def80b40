package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/createonce/createonce/internal/admin"
	"github.com/createonce/createonce/internal/outfile"
)

type repairCommand struct {
	Keep   string          `placeholder:"RULE" help:"Which copy of a duplicate to keep: claimed, index:PATTERN, highest:FIELD or lowest:FIELD. Required unless --only leaves duplicates out."`
	Only   []admin.Problem `enum:"duplicate,unclaimed,misclaimed,orphan,moving" placeholder:"KIND" help:"Mend only these kinds of finding: ${enum}."`
	Apply  bool            `env:"-" help:"Make the changes. Without this, only report them."`
	Backup string          `default:"createonce-backup.ndjson" help:"File to which each copy is appended, as a search hit, before it is deleted."`
	Audit  auditCommand    `embed:""`
}

type repairReport struct {
	admin.Totals
	Applied bool  `json:"applied"`
	Mended  int64 `json:"mended"`
	Deleted int64 `json:"deleted"`
	Left    int64 `json:"left"`
}

func (c *repairCommand) repair() (repair admin.Repair, err error) {
	repair = admin.Repair{Only: c.Only, Apply: c.Apply, Backup: backupFile(c.Backup)}
	switch {
	case outfile.Same(c.Backup, c.Audit.Findings):
		err = errors.New("--backup and --findings must be different files")
	case c.Keep != "":
		repair.Keep, err = admin.ParseKeepRule(c.Keep)
	case repair.Mends(admin.Duplicate):
		err = errors.New("--keep must say which copy of a duplicate to keep, unless --only leaves duplicates out")
	}
	return repair, err
}

func (c *repairCommand) Run(ctx context.Context, env *environment) error {
	repair, err := c.repair()
	if err != nil {
		return err
	}
	report := repairReport{Applied: c.Apply}
	report.Totals, err = c.Audit.audit(ctx, env, func(a *admin.Admin, findings []admin.Finding, list func(findingLine) error) error {
		return a.Mend(ctx, repair, findings, func(m admin.Mending) error { return list(report.add(m)) })
	})
	if err != nil {
		return err
	}
	text := describeTotals(report.Totals)
	if c.Apply {
		text += fmt.Sprintf("; mended %d, deleted %d copies, left %d", report.Mended, report.Deleted, report.Left)
	} else {
		text += fmt.Sprintf("; --apply would mend %d, delete %d copies and leave %d", report.Mended, report.Deleted, report.Left)
	}
	if c.Apply && report.Deleted > 0 {
		text += "; the deleted copies are in " + c.Backup
	}
	if err := result(env.console, report, text); err != nil {
		return err
	}
	if report.Left > 0 || !c.Apply && report.Mended > 0 {
		return exit{code: exitFindings}
	}
	return nil
}

// add counts a mending, and returns its line.
func (r *repairReport) add(m admin.Mending) findingLine {
	line := toFindingLine(m.Finding)
	r.Deleted += int64(m.Deleted)
	if m.Kept != nil {
		line.Kept = toPlaceJSON(*m.Kept)
	}
	if m.Left != nil {
		r.Left++
		line.Left = m.Left.Error()
	} else {
		r.Mended++
	}
	return line
}

// backupFile is only ever appended to, so that a second run cannot lose the first one's copies.
type backupFile string

func (path backupFile) Save(hits [][]byte) error {
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("--backup: %w", err)
	}
	_, err = file.Write(append(bytes.Join(hits, []byte("\n")), '\n'))
	return errors.Join(err, file.Sync(), file.Close())
}
