package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/importer/outfile"
	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

type repairCommand struct {
	Keep    string           `placeholder:"RULE" help:"Which of several copies that differ to keep: claimed, index:PATTERN, highest:FIELD or lowest:FIELD. Without it, only identical copies are removed."`
	Key     []string         `env:"-" placeholder:"FIELD" help:"Remove the copies that scan --key finds: those with different IDs, and the same values in these fields."`
	Only    []upkeep.Problem `enum:"duplicate,unclaimed,misclaimed,orphan,moving" placeholder:"KIND" help:"Mend only these kinds of finding: ${enum}."`
	Apply   bool             `env:"-" help:"Make the changes. Without this, only report them."`
	Confirm bool             `env:"-" help:"Go on although most documents of an index have a copy in another, as in the middle of a rebuild."`
	Backup  string           `default:"createonce-backup.ndjson" help:"File to which each copy is appended, as a search hit, before it is deleted."`
	Undo    string           `env:"-" placeholder:"FILE" help:"Instead of repairing, put back the copies in this backup. It overwrites nothing, and needs no --apply."`
	Audit   auditCommand     `embed:""`
}

type repairLine struct {
	auditTotals
	Applied   bool  `json:"applied"`
	Mended    int64 `json:"mended"`
	Differing int64 `json:"differing"`
	Deleted   int64 `json:"deleted"`
	Left      int64 `json:"left"`
}

func (c *repairCommand) Run(ctx context.Context, env *environment) error {
	switch {
	case c.Undo != "":
		return c.undo(ctx, env)
	case outfile.Same(c.Backup, c.Audit.Findings):
		return errors.New("--backup and --findings must be different files")
	}
	var report upkeep.RepairReport
	err := c.Audit.listing(ctx, env, func(reg *registry.Registry, bar *progress, list func(upkeep.Mending) error) (err error) {
		report, err = upkeep.Repair(ctx, reg, upkeep.RepairOptions{
			Apply: c.Apply, Backup: c.Backup, Keep: c.Keep, Key: c.Key, Only: c.Only, Confirm: c.Confirm,
			Scope: c.Audit.Filter.Scope, SkipClosed: c.Audit.SkipClosed, TrustRole: c.Audit.Role.TrustRole,
			OnProgress: bar.counting("documents and claims"), OnMending: list,
		})
		return err
	})
	if err != nil {
		return err
	}
	line := repairLine{totalsOf(report.AuditReport), c.Apply, report.Mended, report.Differing, report.Deleted, report.Left}
	if err := result(env.console, line, c.describe(line)); err != nil {
		return err
	}
	if report.Left > 0 || !c.Apply && report.Mended > 0 {
		return exit{code: exitFindings}
	}
	return nil
}

func (c *repairCommand) describe(line repairLine) string {
	text := line.describe()
	if len(c.Key) > 0 {
		text = fmt.Sprintf("read %s: %s", words.Counted(line.Documents, "document", "documents"), words.Counted(line.Duplicates, "duplicate", "duplicates"))
	}
	copies := words.Counted(line.Deleted, "copy", "copies")
	if c.Apply {
		text += fmt.Sprintf("; mended %d, deleted %s, left %d", line.Mended, copies, line.Left)
	} else {
		text += fmt.Sprintf("; --apply would mend %d, delete %s and leave %d", line.Mended, copies, line.Left)
	}
	if c.Apply && line.Deleted > 0 {
		text += "; the deleted copies are in " + c.Backup
	}
	if line.Differing > 0 {
		text += "; the copies of " + words.Counted(line.Differing, "duplicate", "duplicates") + " differ"
	}
	return text
}

func (c *repairCommand) undo(ctx context.Context, env *environment) error {
	if c.Keep != "" || len(c.Key)+len(c.Only) > 0 {
		return errors.New("--undo puts back a whole backup, so it takes no --keep, --key or --only")
	}
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	report, err := upkeep.Undo(ctx, reg, c.Undo, upkeep.UndoOptions{
		TrustRole: c.Audit.Role.TrustRole,
		OnLeft:    func(line int, why error) { env.notef("%s:%d: left: %v", c.Undo, line, why) },
	})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("restored %s, found %d there already, left %d", words.Counted(report.Restored, "copy", "copies"), report.Present, report.Left)
	if err := result(env.console, report, text); err != nil {
		return err
	}
	if report.Left > 0 {
		return exit{code: exitFindings}
	}
	return nil
}
