package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/createonce/createonce/internal/admin"
)

type repairCommand struct {
	Keep   string       `required:"" placeholder:"RULE" help:"Which copy of a duplicate to keep: claimed, index:PATTERN, highest:FIELD or lowest:FIELD."`
	Apply  bool         `env:"-" help:"Make the changes. Without this, only report them."`
	Backup string       `default:"createonce-backup.ndjson" help:"File to which each copy is appended, as a search hit, before it is deleted."`
	Audit  auditCommand `embed:""`
}

type repairReport struct {
	findingCounts
	Applied bool  `json:"applied"`
	Mended  int64 `json:"mended"`
	Deleted int64 `json:"deleted"`
	Left    int64 `json:"left"`
}

func (c *repairCommand) Run(ctx context.Context, env *environment) error {
	keep, err := admin.ParseKeepRule(c.Keep)
	if err != nil {
		return err
	}
	if sameFile(c.Backup, c.Audit.Findings) {
		return errors.New("--backup and --findings must be different files")
	}
	repair, report := admin.Repair{Keep: keep, Apply: c.Apply, Backup: backupFile(c.Backup)}, repairReport{Applied: c.Apply}
	report.findingCounts, err = c.Audit.audit(ctx, env, func(a *admin.Admin, findings []admin.Finding, list func(findingLine) error) error {
		return a.Mend(ctx, repair, findings, func(m admin.Mending) error {
			line := toFindingLine(m.Finding)
			if report.Deleted += int64(m.Deleted); m.Kept != nil {
				line.Kept = toPlaceJSON(*m.Kept)
			}
			if m.Left != nil {
				report.Left, line.Left = report.Left+1, m.Left.Error()
			} else {
				report.Mended++
			}
			return list(line)
		})
	})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("%v; --apply would mend %d, delete %d copies and leave %d", report.findingCounts, report.Mended, report.Deleted, report.Left)
	if c.Apply {
		text = fmt.Sprintf("%v; mended %d, deleted %d copies, left %d", report.findingCounts, report.Mended, report.Deleted, report.Left)
	}
	if c.Apply && report.Deleted > 0 {
		text += "; the deleted copies are in " + c.Backup
	}
	if err = result(env.console, report, text); err == nil && (report.Left > 0 || !c.Apply && report.Mended > 0) {
		return exit{code: exitFindings}
	}
	return err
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
