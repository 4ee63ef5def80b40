package upkeep

import (
	"context"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/registry"
)

// ExplainOptions say how Explain runs.
type ExplainOptions struct {
	Scope     string // as Guard.In takes it
	TrustRole bool   // as in [registry.Spec]
	// OnWarning, if set, hears of what had to be left out, such as a closed index.
	OnWarning func(text string)
}

// Explanation is the state of an ID, in plain words.
type Explanation struct {
	ID    string  `json:"id"`
	State Problem `json:"state"`
	Claim *Claim  `json:"claim"` // nil if it has none
	// Copies ends with one that a reindex or a shrink has left behind in an uncovered index, if the claim leads there.
	Copies  []Place       `json:"copies"`
	Meaning string        `json:"meaning"`
	Advice  string        `json:"advice"`
	Wait    time.Duration `json:"-"` // until the advice can be followed
}

// Claim is what the registry says about an ID.
type Claim struct {
	Place
	Stream string `json:"stream,omitempty"`
	// At is when a write was last permitted. An adopted claim has no such time.
	At       *time.Time `json:"at"`
	MovingTo *Place     `json:"moving_to,omitempty"`
	// DeletedVersion is the external version at which the ID was deleted, unless it has a document again.
	DeletedVersion *int64 `json:"deleted_version,omitempty"`
}

// explanation is an Explanation in the making.
type explanation struct {
	evidence
	Meaning, Advice string
	Wait            time.Duration
}

func (e *explanation) finish() Explanation {
	finished := Explanation{ID: e.ID, State: e.Problem, Copies: e.finding().Copies, Meaning: e.Meaning, Advice: e.Advice, Wait: e.Wait}
	if e.Retired != nil {
		finished.Copies = append(finished.Copies, placeOf(*e.Retired))
	}
	if e.Claim == nil {
		return finished
	}
	finished.Claim = &Claim{Place: placeOf(e.Claim.Place), Stream: e.Claim.Stream}
	if !e.Claim.At.IsZero() {
		finished.Claim.At = new(e.Claim.At.UTC())
	}
	if e.Claim.Move != nil {
		finished.Claim.MovingTo = new(placeOf(e.Claim.Move.To))
	}
	if e.Claim.Tombstone != nil && len(e.Copies) == 0 {
		finished.Claim.DeletedVersion = &e.Claim.Tombstone.Version
	}
	return finished
}

// Explain reads everything about each ID, and changes nothing. It works with a role that can only read.
func Explain(ctx context.Context, r *registry.Registry, ids []string, options ExplainOptions) ([]Explanation, error) {
	explanations, err := explainAll(ctx, r, ids, limits{Scope: options.Scope, TrustRole: options.TrustRole}, orIgnore(options.OnWarning))
	return explanations, public(err)
}

func explainAll(ctx context.Context, r *registry.Registry, ids []string, options limits, warn func(string)) ([]Explanation, error) {
	for _, id := range ids {
		if err := es.CheckID(id); err != nil {
			return nil, fmt.Errorf("ID %.80q: %w", id, err)
		}
	}
	state, err := r.State(ctx)
	if err != nil {
		return nil, err
	}
	client := es.New(r.Client())
	placed, err := scope.List(state.Scopes).Resolve(options.Scope, func(name string) (names.Target, error) { return names.Resolve(ctx, client, name) })
	if err != nil {
		return nil, err
	}
	if err := access.New(client).SeesAll(ctx, r.Alias()); err != nil && !access.Forbidden(err) {
		return nil, err
	}
	if err := checkReader(ctx, client, placed.Scope.Indices, options.TrustRole, warn); err != nil {
		return nil, err
	}
	a, err := open(ctx, r, scope.List{placed.Scope}, options)
	if err != nil {
		return nil, err
	}
	a = a.in(placed.Space)
	readable, _ := a.covered.Open(true) // it passes over the closed ones
	if closed := len(a.covered) - len(readable); closed > 0 {
		warn(words.Counted(closed, "covered index is closed, so copies in it", "covered indices are closed, so copies in them") + " are left out")
	}
	if err := refreshAsReader(ctx, client, placed.Scope.Indices, warn); err != nil {
		return nil, err
	}
	findings, err := a.examine(ctx, ids)
	if err != nil {
		return nil, err
	}
	explanations := make([]Explanation, len(findings))
	for i, f := range findings {
		if f.Claim != nil && a.covered.Find(f.Claim.Index).Closed {
			return nil, fmt.Errorf("ID %.80q is claimed for index %q, which is closed; open it to see whether the document is there", f.ID, f.Claim.Index)
		}
		explanations[i] = a.explain(f, placed.Scope.Backfilling).finish()
	}
	return explanations, nil
}

func (a *admin) explain(f evidence, backfilling bool) *explanation {
	e := &explanation{evidence: f}
	switch {
	case f.Problem == Moving:
		explainMoving(e)
	case f.isDeleted():
		explainDeleted(e)
	case f.Problem == Duplicate:
		e.Meaning = fmt.Sprintf("It has %d documents. A writer that bypasses the guard, a restore or an unfinished reindex leaves such copies.", len(f.Copies))
		e.Advice = "Delete the copies that you do not want, or let repair --keep RULE choose."
	case f.Problem == Unclaimed && backfilling:
		e.Meaning = "The backfill has not reached its document yet. Until then guards search for it, so it is safe."
		e.Advice = "Let init finish, or run it again."
	case f.Problem == Unclaimed:
		e.Meaning = "Its document was stored without the guard, so a guarded write to another index would make a second copy."
		e.Advice = "Move that writer to the guard. Upkeep claims such documents when its sample meets one, and init claims them all."
	case f.Problem == Misclaimed:
		a.explainMisclaimed(e)
	case f.Problem == Expired:
		e.Meaning = "Its index was deleted or is covered no longer, and no covered index has it. It can be stored again under the same name at once."
		a.adviseRelease(e, "To store it in another index, send it again")
	case f.Claim == nil:
		e.Problem = Unknown
		e.Meaning = "No covered index has it, and it was never claimed or has been released."
		e.Advice = "Nothing needs doing. The next write creates it."
	case len(f.Copies) == 0:
		a.explainOrphan(e)
	case !a.covered.Find(f.Copies[0].Index).Exists():
		e.Problem = Stored
		e.Meaning = "It has one document, where its claim says, but the registry does not cover that index."
		e.Advice = "If the index is still in use, cover it with init --indices."
	default:
		e.Problem = Stored
		e.Meaning = "It has one document, where its claim says."
		e.Advice = "Nothing needs doing."
	}
	return e
}

func (a *admin) explainMisclaimed(e *explanation) {
	const repair = "Run repair --only misclaimed --apply"
	if !a.mayMoveClaim(&e.evidence) {
		e.Meaning = "Its document is not where its young claim says. Guards find it by a search."
		a.adviseRelease(e, repair)
		return
	}
	e.Meaning = "Its document has moved, as in a shrink or a reindex. Guards find it by a search."
	e.Advice = repair + ", or leave it to the next write that changes the document."
	if e.Retired != nil {
		e.Meaning += fmt.Sprintf(" An old copy remains in %q, which is not covered.", e.Retired.Index)
	}
}

func explainDeleted(e *explanation) {
	e.Problem = Deleted
	e.Meaning, e.Advice = "Its document was deleted.", "Nothing needs doing. The next write creates it."
	if e.Claim.Tombstone != nil {
		e.Meaning = fmt.Sprintf("It was deleted at external version %d, and its claim stays to keep older versions out.", e.Claim.Tombstone.Version)
		e.Advice = "Nothing needs doing. A higher version stores it again. After a release, an older one would too."
	}
}

func explainMoving(e *explanation) {
	e.Meaning = "Writers are moving it just now."
	if e.Claim != nil && e.Claim.Move != nil {
		from, to := e.Claim.Quoted(), e.Claim.Move.To.Quoted()
		e.Meaning = map[protocol.Stage]string{
			protocol.Begun:        fmt.Sprintf("A move from %s to %s has begun. A copy in the second does not count yet.", from, to),
			protocol.Ready:        fmt.Sprintf("A move from %s to %s is half done. The copy in the second counts once the first is deleted.", from, to),
			protocol.WasAbandoned: fmt.Sprintf("A move from %s to %s was abandoned. The copy in the second does not count.", from, to),
		}[e.Claim.Move.Stage]
	}
	e.Advice = "Its mover has stopped. Run repair --only moving --apply, or leave it to upkeep."
	if left := e.writersTimeLeft(); left > 0 {
		e.Wait, e.Advice = left, fmt.Sprintf("Its mover may still be at work. Ask again in %v.", roundUp(left))
	}
}

func (a *admin) explainOrphan(e *explanation) {
	e.Problem = Orphan
	if left := e.writersTimeLeft(); left > 0 {
		e.Meaning = "It was claimed a moment ago, so its creator may still be at work."
		e.Wait = left
		e.Advice = fmt.Sprintf("Ask again in %v.", roundUp(e.Wait))
		return
	}
	e.Meaning = "Its creator stopped before storing it, or its document was deleted without the guard."
	if a.covered.Find(e.Claim.Index).Blocked && e.Claim.Stream == "" {
		e.Meaning += " Its index is write-blocked, so writes of it are pending until its claim is as old as the horizon."
		a.adviseRelease(e, "Lift the block, or send the document again")
		return
	}
	if a.mayLoseClaim(&e.evidence) {
		e.Advice = "Send the document again, to any index. To remove the claim, run release with this ID."
		return
	}
	a.adviseRelease(e, fmt.Sprintf("Create the document again, and it is stored in %q. It is free for other indices", e.Claim.WriteName()))
}

// adviseRelease ends a piece of advice with the wait, if the claim is too young to be taken from its place.
func (a *admin) adviseRelease(e *explanation, advice string) {
	e.Advice = advice + "."
	if !a.mayLoseClaim(&e.evidence) {
		e.Wait = e.Claim.At.Add(a.registry.Horizon()).Sub(e.claimRead)
		e.Advice = fmt.Sprintf("%s in %v, at %s.", advice, roundUp(e.Wait), a.expiry(e.Claim))
	}
}

func roundUp(wait time.Duration) time.Duration { return (wait + time.Second - 1).Truncate(time.Second) }
