package cli

import (
	"context"
	"fmt"

	"github.com/createonce/createonce/internal/admin"
)

type checkCommand struct {
	Index    []string  `placeholder:"NAME" help:"Also show how a write to this index, alias or data stream resolves."`
	Pipeline string    `placeholder:"NAME" help:"Also check this ingest pipeline."`
	Role     roleFlags `embed:""`
}

func (c *checkCommand) Run(ctx context.Context, env *environment) error {
	client, err := env.client()
	if err != nil {
		return err
	}
	checked, away := admin.Check(ctx, admin.SetUp{
		Client: client, Registry: env.registry, Targets: c.Index, Pipeline: c.Pipeline, TrustRole: c.Role.TrustRole,
	})
	for _, note := range checked.Notes {
		if err := env.detail(fmt.Sprintf("%-8s %s: %s", note.Verdict, note.Subject, note.Detail)); err != nil {
			return err
		}
	}
	verdict, outcome := "This set-up is safe.", error(nil)
	switch {
	case away != nil:
		verdict, outcome = "The engine did not answer, so the check is unfinished.", exit{code: exitUnfinished}
	case !checked.Safe:
		verdict, outcome = "This set-up is NOT safe.", exit{code: exitSetUp}
	case checked.Unchecked > 0:
		verdict = "Nothing unsafe was found, but the warnings say what could not be checked."
	}
	if err := result(env.console, checked, verdict); err != nil {
		return err
	}
	return outcome
}
