package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/admin"
)

type checkCommand struct {
	Index    []string `placeholder:"NAME" help:"Also show how a write to this index, alias or data stream resolves."`
	Pipeline string   `placeholder:"NAME" help:"Also check this ingest pipeline."`
}

func (c *checkCommand) Run(ctx context.Context, env *environment) error {
	client, err := env.client()
	if err != nil {
		return err
	}
	notes, away := admin.Check(ctx, admin.SetUp{Client: client, Registry: env.registry, Targets: c.Index, Pipeline: c.Pipeline})
	safe := away == nil && !slices.ContainsFunc(notes, func(n admin.Note) bool { return n.Verdict == admin.Unsafe })
	for _, note := range notes {
		if err := env.detail(fmt.Sprintf("%-8s %s: %s", note.Verdict, note.Subject, note.Detail)); err != nil {
			return err
		}
	}
	verdict, outcome := "This set-up is safe.", error(nil)
	switch {
	case away != nil:
		verdict, outcome = "The engine did not answer, so the check is unfinished.", exit{code: exitUnfinished}
	case !safe:
		verdict, outcome = "This set-up is NOT safe.", exit{code: exitSetUp}
	}
	report := struct {
		Safe   bool         `json:"safe"`
		Checks []admin.Note `json:"checks"`
	}{safe, notes}
	if err := result(env.console, report, verdict); err != nil {
		return err
	}
	return outcome
}
