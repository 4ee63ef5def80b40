package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/createonce/createonce/internal/admin"
	"github.com/createonce/createonce/internal/protocol"
)

type explainCommand struct {
	IDs  []string    `arg:"" name:"id" help:"IDs to explain."`
	In   scopeChoice `embed:""`
	Role roleFlags   `embed:""`
}

type explainLine struct {
	ID          string        `json:"id"`
	State       admin.Problem `json:"state"`
	Claim       *claimJSON    `json:"claim"`
	Copies      []placeJSON   `json:"copies"`
	Meaning     string        `json:"meaning"`
	Advice      string        `json:"advice"`
	WaitSeconds int64         `json:"wait_seconds,omitempty"`
}

// claimJSON has no time or age for a claim that was adopted.
type claimJSON struct {
	placeJSON
	Stream     string     `json:"stream,omitempty"`
	At         *time.Time `json:"at"`
	AgeSeconds *int64     `json:"age_seconds"`
	MovingTo   *placeJSON `json:"moving_to,omitempty"`
	// DeletedVersion is the external version at which the ID was deleted, unless it has a document again.
	DeletedVersion *int64 `json:"deleted_version,omitempty"`
}

func (c *explainCommand) Run(ctx context.Context, env *environment) error {
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	explanations, err := admin.Explain(ctx, reg, c.IDs, admin.Options{Scope: c.In.Scope, TrustRole: c.Role.TrustRole}, func(text string) { env.notef("warning: %s", text) })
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

func toExplainLine(e admin.Explanation) explainLine {
	line := explainLine{
		ID: e.ID, State: e.Problem, Claim: toClaimJSON(e.Claim), Copies: toFindingLine(e.Finding).Copies,
		Meaning: e.Meaning, Advice: e.Advice, WaitSeconds: int64(math.Ceil(e.Wait.Seconds())),
	}
	version, deleted := e.DeletedAt()
	if deleted {
		line.Claim.DeletedVersion = &version
	}
	if e.Retired != nil {
		line.Copies = append(line.Copies, *toPlaceJSON(*e.Retired))
	}
	return line
}

func toClaimJSON(claim *protocol.Claim) *claimJSON {
	if claim == nil {
		return nil
	}
	converted := &claimJSON{placeJSON: *toPlaceJSON(claim.Place), Stream: claim.Stream}
	if claim.Move != nil {
		converted.MovingTo = toPlaceJSON(claim.Move.To)
	}
	if !claim.At.IsZero() {
		converted.At = new(claim.At.UTC())
		converted.AgeSeconds = new(int64(time.Since(claim.At).Seconds()))
	}
	return converted
}

func (c *claimJSON) describe() string {
	switch {
	case c == nil:
		return "none"
	case c.At == nil:
		return c.String() + ", adopted, which counts as old"
	default:
		return fmt.Sprintf("%v, written %v ago", c.placeJSON, time.Duration(*c.AgeSeconds)*time.Second)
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
		details = append(details, "copy:  "+place.String())
	}
	for _, detail := range append(details, l.Meaning, l.Advice) {
		if err := out.detail("  " + detail); err != nil {
			return err
		}
	}
	return nil
}
