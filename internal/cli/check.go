package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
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
	checked, away := upkeep.Check(ctx, client, env.registry, upkeep.CheckOptions{Targets: c.Index, Pipeline: c.Pipeline, TrustRole: c.Role.TrustRole})
	for _, note := range checked.Notes {
		if err := env.detail(fmt.Sprintf("%-8s %s: %s", note.Verdict, note.Subject, note.Detail)); err != nil {
			return err
		}
	}
	verdict, outcome := "This set-up is safe.", error(nil)
	switch {
	case away != nil:
		verdict, outcome = "The engine did not answer, so the check is unfinished.", exit{code: exitUnfinished}
	case !checked.Safe():
		verdict, outcome = "This set-up is NOT safe.", exit{code: exitSetUp}
	case checked.Unchecked > 0:
		verdict = "Nothing unsafe was found, but the warnings say what could not be checked."
	}
	isSafe := outcome == nil && checked.Unchecked == 0
	if err := result(env.console, toCheckLine(checked, isSafe), verdict); err != nil {
		return err
	}
	return outcome
}

type checkLine struct {
	Safe      bool             `json:"safe"`
	Unchecked int              `json:"unchecked"`
	Notes     []upkeep.Note    `json:"checks"`
	Registry  *registrySize    `json:"registry"` // nil if it could not be read
	Scopes    []registry.Scope `json:"scopes"`
}

type registrySize struct {
	Claims      int64 `json:"claims"`
	Bytes       int64 `json:"bytes"`
	Shards      int   `json:"shards"`
	Backfilling bool  `json:"backfilling"`
}

func toCheckLine(checked upkeep.CheckReport, safe bool) checkLine {
	line := checkLine{Safe: safe, Unchecked: checked.Unchecked, Notes: checked.Notes, Scopes: checked.Scopes}
	if checked.Shards > 0 {
		backfilling := slices.ContainsFunc(checked.Scopes, func(s registry.Scope) bool { return s.Backfilling })
		line.Registry = &registrySize{checked.Claims, checked.Bytes, checked.Shards, backfilling}
	}
	return line
}
