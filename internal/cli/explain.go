package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/createonce/createonce/upkeep"
)

type explainCommand struct {
	IDs  []string    `arg:"" name:"id" help:"IDs to explain."`
	In   scopeChoice `embed:""`
	Role roleFlags   `embed:""`
}

// explainLine adds the times in seconds.
type explainLine struct {
	upkeep.Explanation
	Claim       *agedClaim `json:"claim"`
	WaitSeconds int64      `json:"wait_seconds,omitempty"`
}

type agedClaim struct {
	upkeep.Claim
	AgeSeconds *int64 `json:"age_seconds"` // nil for a claim that was adopted
}

func (c *explainCommand) Run(ctx context.Context, env *environment) error {
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	explanations, err := upkeep.Explain(ctx, reg, c.IDs, upkeep.ExplainOptions{
		Scope: c.In.Scope, TrustRole: c.Role.TrustRole, OnWarning: func(text string) { env.notef("warning: %s", text) },
	})
	if err != nil {
		return err
	}
	for _, e := range explanations {
		if err := toExplainLine(e).print(env.console); err != nil {
			return err
		}
	}
	return nil
}

func toExplainLine(e upkeep.Explanation) explainLine {
	line := explainLine{Explanation: e, WaitSeconds: int64(math.Ceil(e.Wait.Seconds()))}
	if e.Claim != nil {
		line.Claim = &agedClaim{Claim: *e.Claim}
	}
	if e.Claim != nil && e.Claim.At != nil {
		line.Claim.AgeSeconds = new(int64(time.Since(*e.Claim.At).Seconds()))
	}
	return line
}

func (c *agedClaim) describe() string {
	switch {
	case c == nil:
		return "none"
	case c.At == nil:
		return describePlace(c.Place) + ", adopted, which counts as old"
	default:
		return fmt.Sprintf("%v, written %v ago", describePlace(c.Place), time.Duration(*c.AgeSeconds)*time.Second)
	}
}

func (l explainLine) print(out console) error {
	headline := column(l.ID) + "\t" + string(l.State)
	if l.Claim != nil && l.Claim.DeletedVersion != nil {
		headline += fmt.Sprintf("\tdeleted at version %d", *l.Claim.DeletedVersion)
	}
	if err := result(out, l, headline); err != nil {
		return err
	}
	details := []string{"claim: " + l.Claim.describe()}
	for _, place := range l.Copies {
		details = append(details, "copy:  "+describePlace(place))
	}
	for _, detail := range append(details, l.Meaning, l.Advice) {
		if err := out.detail("  " + detail); err != nil {
			return err
		}
	}
	return nil
}
