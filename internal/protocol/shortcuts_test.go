package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/fault"
)

// hearing is a design that changes what a call knows, or is told, when it hears an answer in some state.
func hearing(state State, change func(c *Call, a *Answer)) stepper {
	return func(c *Call, a *Answer, now Instant) *Action {
		if c.state == state {
			change(c, a)
		}
		return c.Step(a, now)
	}
}

// believing is a design that takes one answer to a create for another.
func believing(heard, believed fault.Class) stepper {
	return hearing(Writing, func(_ *Call, a *Answer) {
		if a.Class == heard {
			a.Class, a.MayLand = believed, false
		}
	})
}

// entering is a design that changes what a call does when it enters some state.
func entering(state State, change func(c *Call)) stepper {
	return func(c *Call, a *Answer, now Instant) *Action {
		if c.Step(a, now); c.state == state {
			change(c)
		}
		return c.Action()
	}
}

// skipping is a design that makes up the answer to one step, and sends no request for it.
func skipping(state State, when func(*Call) bool) stepper {
	return entering(state, func(c *Call) {
		if when(c) {
			c.Step(&Answer{Claim: c.claim, Doc: c.doc, Sent: Time{c.now, epoch.Add(c.now)}}, c.now)
		}
	})
}

func atAll(*Call) bool { return true }

// shortcuts each make the protocol simpler, and wrong.
var shortcuts = []struct {
	name, cast, promise string
	step                stepper
}{
	// Creating.
	{"Delete the claim on any error", "creators", "Unique", believing(fault.Unknown, fault.Rejected)},
	{"Release on 429", "creators", "Unique", believing(fault.Throttled, fault.Rejected)},
	{"Report Created after a 409", "creators", "Linearizable", believing(fault.Conflict, fault.OK)},
	{"Take the claim of a slow creator to another index", "finisher", "Unique", entering(Claiming, func(c *Call) {
		c.outgoing.Place = c.asked
	})},
	{"Finish a claim that is out of reach", "creators", "Linearizable", hearing(Searching, func(c *Call, _ *Answer) {
		c.usedOwner = c.claim.Owner // as if the call had made that claim itself
	})},
	{"Finish after merely reading the claim", "finisher", "Unique", skipping(Claiming, func(c *Call) bool { return c.claim.Exists() })},
	{"Send without checking the permit's age", "release", "Unique", entering(Writing, func(c *Call) {
		c.action.NotAfter = c.rules.RetryFor
	})},
	{"Give a stream's write half of Horizon", "stream", "Unique", entering(Writing, func(c *Call) {
		c.action.NotAfter = c.permit.sentAt + c.rules.Horizon/2
	})},
	{"Free the ID as soon as its index is deleted", "creators", "Unique", hearing(ReadingPlace, func(c *Call, a *Answer) {
		if a.Doc.Presence == IndexGone {
			c.readAt.Wall = c.claim.At.Add(c.rules.Horizon)
		}
	})},
	{"Free it if its last writer has been answered, although an earlier one has not", "retention", "Unique", hearing(ReadingPlace, func(c *Call, a *Answer) {
		if a.Doc.Presence == IndexGone {
			c.claim.Marked = time.Time{}
		}
	})},
	{"Test the claim's age after reading the document", "release", "Unique", hearing(Searching, func(c *Call, _ *Answer) {
		c.readAt.Wall = c.claim.At.Add(c.rules.Horizon)
	})},
	{"Finish a young claim without a search", "creators", "Unique", skipping(Searching, func(c *Call) bool { return !c.mustSearchEverywhere() })},
	{"Claim during a backfill without a search", "backfill", "Unique", skipping(Searching, atAll)},
	{"Believe any role's absent", "blind role", "Unique", hearing(CheckingRole, func(_ *Call, a *Answer) { a.Class = fault.OK })},
	{"Trust a remembered alias", "alias swap", "Linearizable", entering(Claiming, func(c *Call) { c.action.Fresh = false })},

	// Changing and deleting.
	{"Send a write to wherever the ID lives", "mover and updater", "Linearizable", hearing(ReadingNamed, func(c *Call, _ *Answer) {
		c.target = &Target{Place: c.doc.Place, Members: []string{c.doc.Index}}
	})},
	{"Send a delete again with no condition", "late delete", "Linearizable", entering(Changing, func(c *Call) {
		if c.Kind == Delete {
			c.action.Op, c.action.External = DeleteVersioned, External{9, Greater}
		}
	})},
	{"Apply a change again after a lost reply", "changes", "Linearizable", hearing(ReadingClaim, func(c *Call, _ *Answer) { c.doubt = nil })},
	{"Free a deleted ID although its claim is marked", "delete", "Unique", hearing(ReadingClaim, func(_ *Call, a *Answer) {
		a.Claim.Marked = epoch.Add(-rules.Horizon)
	})},
	{"Leave the memory of a delete to the engine", "versions", "HighestVersion", hearing(ReadingClaim, func(_ *Call, a *Answer) {
		a.Claim.Tombstone = nil
	})},

	// Moving.
	{"No confirming read", "move and guess", "Linearizable", func(c *Call, a *Answer, now Instant) *Action {
		if c.state == ConfirmingGuess {
			a.Claim.Place, a.Claim.Move = c.doc.Place, nil
		}
		return skipping(Confirming, atAll)(c, a, now)
	}},
	{"No ready stage", "mover and deleter", "Linearizable", skipping(Readying, atAll)},
	{"Read A before step 1", "move and change", "Linearizable", hearing(ReadingSource, func(c *Call, a *Answer) {
		if !a.Doc.is(&c.doc) && c.doc.Version.SeqNo == seedVersion {
			a.Doc, a.Doc.Source = c.doc, "{8}"
		}
	})},
	{"Move while a create may land", "move a new one", "Linearizable", hearing(ReadingClaim, func(c *Call, a *Answer) {
		if c.Kind == Replace {
			a.Claim.Marked = epoch.Add(-rules.Horizon)
		}
	})},
	{"Trust a delete whose mark failed", "mover and deleter", "Linearizable", hearing(Vacating, func(_ *Call, a *Answer) { a.Class = fault.OK })},
	{"An unconditional step 5", "mover and updater", "Linearizable", entering(Committing, func(c *Call) {
		c.action.Op, c.action.External = DeleteVersioned, External{9, Greater}
	})},
	{"Finish a move after merely reading that it is ready", "move and mend", "Linearizable", skipping(Readying, func(c *Call) bool { return !c.isOwnMove() })},
	{"Take two routings for two shards", "routings", "Linearizable", func(c *Call, a *Answer, now Instant) *Action {
		if c.state == ReadingRouting {
			a.Doc = Sighting{Presence: Absent}
		}
		if c.state == ReadingCopy && a.Doc.exists() {
			a.Doc.Routing = c.claim.Move.To.Routing
		}
		return c.Step(a, now)
	}},
	{"Call a write stale for the tombstone that a move left", "new partition", "Linearizable", hearing(Copying, func(c *Call, a *Answer) {
		if a.Class == fault.Conflict {
			c.setOutcome(Stale, &c.doc)
			c.beginEnding()
		}
	})},
}

func TestShortcutsAreCaught(t *testing.T) {
	if *moreFaults < -1 {
		t.Skip("the race detector makes this too slow")
	}
	for _, shortcut := range shortcuts {
		t.Run(shortcut.name, func(t *testing.T) {
			t.Parallel()
			_, broken, schedule := searchUpTo(2, casts[shortcut.cast], shortcut.step)
			require.Contains(t, broken, shortcut.promise)
			t.Logf("%s\n%s", broken, replay(t, casts[shortcut.cast], shortcut.step, schedule))
		})
	}
}
