package protocol

import (
	"hash/maphash"
	"maps"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/fault"
)

var (
	createInA      = role{kind: Create, index: indexA}
	createInB      = role{kind: Create, index: indexB}
	createInStream = role{kind: Create, index: generation1}
)

var casts = map[string]cast{
	"creators":   {createInA, createInB, {kind: Create, index: indexB, guesses: true}},
	"bad body":   {{kind: Create, index: indexA, badBody: true}, createInB, createInB},
	"release":    {createInA, {kind: Release}, createInB},
	"delete":     {createInA, {kind: Delete}, createInB},
	"changes":    {createInA, {kind: Replace, index: indexB}, {kind: Update}},
	"expiry":     {createInA, {kind: Create, index: indexB, recreate: true}, {kind: Create, index: indexA, recreate: true}},
	"stream":     {createInStream, createInStream, createInB},
	"blind role": {createInStream, {kind: Create, index: generation1, blind: true}, {kind: Release, blind: true}},
	"versions":   {{kind: Replace, index: indexA, version: 1}, {kind: Delete, index: indexB, version: 3}, {kind: Replace, index: indexB, version: 2}},
}

// search visits every state that the callers can reach with so many faults. It stops at one that
// breaks a promise, and returns that promise and the way there. It knows a state by a 64-bit hash.
func (m *model) search(faults uint8) (states int, broken string, schedule []string) {
	type visit struct {
		state
		by    move
		depth int
	}
	var path []move
	seed, seen := maphash.MakeSeed(), map[uint64]struct{}{}
	for stack := []visit{{state: state{faults: faults}}}; len(stack) > 0 && broken == ""; {
		at := stack[len(stack)-1]
		stack, path = stack[:len(stack)-1], append(path[:at.depth], at.by)
		m.successors(&at.state, func(by move, next *state) {
			if broken != "" {
				return
			}
			if broken = m.check(next); broken != "" {
				path = append(path, by)
			}
			states = len(seen)
			seen[maphash.String(seed, next.text())] = struct{}{}
			if len(seen) > states {
				stack = append(stack, visit{*next, by, at.depth + 1})
			}
		})
	}
	for _, by := range path[1:] {
		schedule = append(schedule, by.String())
	}
	return len(seen), broken, schedule
}

func TestExhaustiveSearch(t *testing.T) {
	faults := uint8(2)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		faults = 1 // the search has no goroutine to race, and the detector makes it ten times slower
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(casts)) {
		t.Run(name, func(t *testing.T) {
			states, broken, schedule := newModel(casts[name], (*Call).Step).search(faults)
			if broken != "" {
				t.Fatalf("%s\n%s", broken, replay(t, casts[name], (*Call).Step, schedule))
			}
			t.Logf("%d states", states)
			total += states
		})
	}
	t.Logf("%d states in all, with %d faults", total, faults)
}

// believing is a design that takes one answer to a create for another.
func believing(heard, believed fault.Class, when func(*Call) bool) stepper {
	return func(c *Call, a *Answer, now Instant) *Action {
		if c.action.Op == CreateDoc && a.Class == heard && when(c) {
			a.Class = believed
		}
		return c.Step(a, now)
	}
}

// hearing is a design that changes what the call knows when it hears the answer to op.
func hearing(op Op, change func(c *Call, a *Answer, now Instant)) stepper {
	return func(c *Call, a *Answer, now Instant) *Action {
		if c.action.Op == op {
			change(c, a, now)
		}
		return c.Step(a, now)
	}
}

// asking is a design that changes what the call does when it asks for op.
func asking(op Op, change func(c *Call, now Instant)) stepper {
	return func(c *Call, a *Answer, now Instant) *Action {
		previous := c.action.Op
		if c.Step(a, now).Op == op && (op != DeleteClaim || previous.WritesDoc()) {
			change(c, now)
		}
		return c.Action()
	}
}

func always(*Call) bool { return true }

// brokenDesigns each make the protocol simpler, and wrong.
var brokenDesigns = []struct {
	name, cast, promise string
	step                stepper
}{
	{"Delete the claim on any error", "creators", "Unique", believing(fault.Unknown, fault.Rejected, always)},
	{"Release on 429", "creators", "Unique", believing(fault.Throttled, fault.Rejected, always)},
	{
		"Report Created after a 409 that must be mine", "creators", "OneWinner",
		believing(fault.Conflict, fault.OK, func(c *Call) bool { return c.sends > 0 }),
	},
	{
		"Repeat a throttled write to a data stream unchecked", "stream", "Unique",
		believing(fault.Throttled, fault.NotSent, always),
	},
	{"Expire the claim and move it", "creators", "Unique", asking(WriteClaim, func(c *Call, _ Instant) {
		c.action.Claim.Place = c.asked
	})},
	{"Finish after merely reading the claim", "creators", "Unique", asking(WriteClaim, func(c *Call, now Instant) {
		if c.read.Exists() {
			c.Step(&Answer{Claim: c.read, Sent: Time{now, epoch.Add(now)}}, now)
		}
	})},
	{"Release as part of Delete", "delete", "Unique", asking(Done, func(c *Call, _ Instant) {
		if c.result.Outcome == Deleted && c.read.Exists() {
			c.own, c.read = c.read, Claim{}
			c.releaseOwn("", (*Call).done)
		}
	})},
	{"Release at a version that the holder merely read", "bad body", "Unique", asking(DeleteClaim, func(c *Call, _ Instant) {
		c.tidy(ReadClaim, func(c *Call, a *Answer) *Action {
			if a.Claim.Exists() {
				c.own = a.Claim
			}
			return c.deleteOwn()
		})
	})},
	{"Send without checking the claim's age", "release", "Unique", asking(CreateDoc, func(c *Call, _ Instant) {
		c.action.NotAfter = c.rules.RetryFor
	})},
	{"Give a stream's write half of Horizon", "stream", "Unique", asking(CreateDoc, func(c *Call, _ Instant) {
		c.action.NotAfter = c.ownSent + c.rules.Horizon/2
	})},
	{"Move the claim as soon as its index is deleted", "expiry", "Unique", hearing(ReadPlace, func(c *Call, a *Answer, _ Instant) {
		if a.Doc.Presence == IndexGone {
			c.readAt.Wall = c.read.At.Add(c.rules.Horizon)
		}
	})},
	{"Test the claim's age after reading the document", "release", "Unique", func(c *Call, a *Answer, now Instant) *Action {
		if c.action.Op == ReadPlace {
			c.readAt.Wall, c.searched = epoch.Add(now), true // as if the search saw nothing unrefreshed
		}
		return c.Step(a, now)
	}},
	{"Know an index by its name alone", "creators", "Unique", hearing(Describe, func(_ *Call, a *Answer, _ Instant) {
		a.Facts.Created = epoch
	})},
	{"Believe any role's absent", "blind role", "Unique", hearing(CheckRole, func(_ *Call, a *Answer, _ Instant) {
		a.Class = fault.OK
	})},
	{"Leave the memory of a delete to the engine", "versions", "HighestVersion", hearing(ReadClaim, func(_ *Call, a *Answer, _ Instant) {
		a.Claim.Tombstone = Tombstone{}
	})},
}

func TestBrokenDesignsAreCaught(t *testing.T) {
	for _, design := range brokenDesigns {
		t.Run(design.name, func(t *testing.T) {
			var (
				broken   string
				schedule []string
			)
			for faults := uint8(0); faults <= 2 && broken == ""; faults++ {
				_, broken, schedule = newModel(casts[design.cast], design.step).search(faults)
			}
			require.Contains(t, broken, design.promise)
			t.Logf("%s\n%s", broken, replay(t, casts[design.cast], design.step, schedule))
		})
	}
}
