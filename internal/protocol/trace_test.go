package protocol

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/fault"
)

var update = flag.Bool("update", false, "rewrite the traces in testdata")

// stories are schedules worth reading. A turn such as "B" is one request of that caller, and "B..." all that it has left.
var stories = map[string]struct{ cast, schedule string }{
	"new_and_duplicate":  {"creators", "A..., B..., C..."},
	"lost_claim_reply":   {"creators", "A reply lost, A..."},
	"paused_creator":     {"finisher", "A, B, B, B, Grace passes, B..., A..."},
	"late_write":         {"creators", "A, A lands late, A..., late write lands, B..."},
	"rejected_body":      {"bad body", "A..., B..."},
	"cancelled_holder":   {"creators", "A, A cancelled, A..., B..."},
	"blocked_index":      {"creators", "a is blocked, A, A, A, A, Grace passes, A..., B..."},
	"release":            {"release", "A, Horizon passes, B..., C..., A..."},
	"changes":            {"changes", "B, B, A..., B..., C..."},
	"delete_and_create":  {"delete", "A..., B..., C..."},
	"late_delete":        {"late delete", "A, A, A lands late, A..., B..., late write lands"},
	"deleted_index":      {"creators", "A..., a is deleted, B..., C..."},
	"archived":           {"creators", "A..., it is archived, Grace passes, B..."},
	"alias_swap":         {"alias swap", "the alias is swapped, A..."},
	"stream_rollover":    {"stream", "A, Grace passes, B..., rollover, A..."},
	"stream_check":       {"stream", "A, rollover, A..."},
	"blind_role":         {"blind role", "A..., rollover, Grace passes, B..."},
	"external_versions":  {"versions", "A..., B..., Horizon passes, C..."},
	"new_partition":      {"new partition", "B..., A..."},
	"move":               {"move and read", "A..., B..., C..."},
	"move_is_finished":   {"move and change", "A, A, A, A, A, A, A, B..., A..."},
	"move_is_abandoned":  {"move and change", "A, A, A, A, A, A, Grace passes, B..."},
	"delete_crosses_one": {"move and delete", "B, B, B, A, A, A, A, A, A, A, A, B..."},
	"routings":           {"routings", "B..., A..."},
}

func TestTraces(t *testing.T) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			got := replay(t, casts[story.cast], (*Call).Step, strings.Split(story.schedule, ", "))
			path := filepath.Join("testdata", name+".txt")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, string(want), got)
		})
	}
}

// replay returns the trace of a schedule: each action and its answer, as its caller hears it.
func replay(t *testing.T, c cast, step stepper, schedule []string) string {
	var trace strings.Builder
	if c.seed != nowhere {
		fmt.Fprintf(&trace, "# The document is stored in %s.\n", placeNames[c.seed])
	}
	for who, r := range c.roles {
		fmt.Fprintf(&trace, "# %s: %s\n", callerName(who), r)
	}
	m := newModel(c, step)
	s := m.first(uint8(len(slices.DeleteFunc(slices.Clone(schedule), func(name string) bool { return !isFault(name) }))))
	m.trace = func(who int, c *Call, a *Answer, fate misfortune) {
		trace.WriteString(describeStep(who, c, a))
		if fate != none {
			trace.WriteString(" (" + misfortuneNames[fate] + ")")
		}
		trace.WriteString("\n")
	}
	play := func(name string) {
		require.True(t, m.play(&s, name), "%q is not possible after\n%s", name, trace.String())
		if findEvent(name) != nil {
			trace.WriteString("-- " + name + "\n")
		}
	}
	for _, name := range schedule {
		who, toTheEnd := strings.CutSuffix(name, "...")
		play(who)
		for turns := 0; toTheEnd && !s.callers[who[0]-'A'].done; turns++ {
			require.Less(t, turns, 50, "%s never ends\n%s", who, trace.String())
			play(who)
		}
	}
	return trace.String()
}

func findEvent(name string) *event {
	if at := slices.IndexFunc(events, func(e event) bool { return e.name == name }); at >= 0 {
		return &events[at]
	}
	return nil
}

func isFault(name string) bool {
	if e := findEvent(name); e != nil {
		return e.isFault
	}
	return strings.Contains(name, " ")
}

// play takes the turn that has this name.
func (m *model) play(s *state, name string) bool {
	if e := findEvent(name); e != nil {
		return m.happen(s, *e)
	}
	who, fate := int(name[0]-'A'), slices.Index(misfortuneNames[:], strings.TrimSpace(name[1:]))
	m.catchUp(s, who)
	return s.callers[who].done || m.serve(s, who, misfortune(fate))
}

func (r role) String() string {
	words := []string{[...]string{"create", "replace", "patch", "upsert", "update", "delete", "move", "locate", "mend", "release"}[r.kind]}
	add := func(so bool, text string) {
		if so {
			words = append(words, text)
		}
	}
	add(aliases[r.name] != "", "through the alias "+aliases[r.name])
	add(aliases[r.name] == "" && r.name != byID, "at "+placeNames[r.name.writesTo(false)])
	add(r.version != 0, fmt.Sprint("with version ", r.version))
	add(r.ifSeed, "if it is unchanged")
	add(r.badBody, "with a body that the engine refuses")
	add(r.blind, "under a role that hides documents")
	add(r.guesses, "expecting a duplicate")
	return strings.Join(words, " ")
}

var classNames = map[fault.Class]string{
	fault.OK: "ok", fault.Refused: "refused", fault.NotSent: "not sent", fault.Unknown: "no answer", fault.NoIndex: "no such index",
	fault.Throttled: "429", fault.Conflict: "409", fault.Rejected: "body rejected", fault.Blocked: "403 blocked",
}

var opNames = map[Op]string{
	WriteClaim: "write", MendClaim: "write", DeleteClaim: "delete", CreateDoc: "create in", UpsertDoc: "upsert in", IndexVersioned: "index in",
	DeleteVersioned: "delete in", ReplaceDoc: "replace in", PatchDoc: "update in", DeleteDoc: "delete in",
}

func nameOf(p Place) string { return placeNames[placeOf(p)] }

func describeStep(who int, c *Call, a *Answer) string {
	action, name := &c.action, callerName(who)
	if a == nil {
		if c.result.Outcome == Failed {
			return fmt.Sprintf("%s  => Failed: %s", name, c.result.Failure)
		}
		return strings.TrimSpace(fmt.Sprintf("%s  => %s %s", name, c.result.Outcome, nameOf(c.result.Doc.Place)))
	}
	request := nameOf(action.Place)
	if action.Claim != nil {
		request = describeClaim(&c.outgoing)
	}
	if action.External.IsSet() {
		request += fmt.Sprint(" version ", action.External.Version)
	}
	return fmt.Sprintf("%s  %-26s %-48s %s", name, c.state, strings.TrimSpace(opNames[action.Op]+" "+request), describeAnswer(action.Op, a))
}

func describeAnswer(op Op, a *Answer) string {
	switch {
	case a.Class != fault.OK:
		return classNames[a.Class]
	case op == Resolve && a.Target.Missing:
		return nameOf(a.Target.Place) + " is missing"
	case op == Resolve && a.Target.Index != "":
		return nameOf(a.Target.Place)
	case op == WriteClaim && a.Target != nil:
		return "ok; the name stands for " + nameOf(a.Target.Place)
	case op == ReadClaim && a.Claim.Exists():
		return describeClaim(&a.Claim)
	case op == ReadClaim:
		return "none"
	case op == Describe && a.Facts.Blocked:
		return "blocked"
	case op == Describe:
		return "takes writes"
	case op.WritesDoc():
		return "ok, in " + nameOf(a.Doc.Place)
	case a.Doc.Presence == Present:
		return "present in " + nameOf(a.Doc.Place)
	default:
		return [...]string{"ok", Absent: "absent", IndexGone: "index gone"}[a.Doc.Presence]
	}
}

func describeClaim(claim *Claim) string {
	parts := []string{nameOf(claim.Place)}
	add := func(so bool, text string) {
		if so {
			parts = append(parts, text)
		}
	}
	add(claim.Owner != "" && claim.Owner != nobody && claim.Owner != "seed", "by "+claim.Owner)
	add(!claim.Marked.IsZero(), "marked")
	add(claim.Vacant, "vacant")
	if claim.Tombstone != nil {
		parts = append(parts, fmt.Sprint("deleted ", claim.Tombstone.Version))
	}
	if move := claim.Move; move != nil {
		parts = append(parts, [...]string{Begun: "begun", Ready: "ready", WasAbandoned: "abandoned"}[move.Stage]+" to "+nameOf(move.To))
	}
	if claim.From != nil {
		parts = append(parts, "from "+nameOf(claim.From.Place))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
