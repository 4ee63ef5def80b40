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

// stories are schedules worth reading. A move such as "B" is one request of that caller, and "B..." all that it has left.
var stories = map[string]struct{ cast, schedule string }{
	"new_and_duplicate":  {"creators", "A..., B..., C..."},
	"lost_claim_reply":   {"creators", "A reply lost, A..."},
	"paused_creator":     {"creators", "A, B, B, B, Grace passes, B..., A..."},
	"late_write":         {"creators", "A, A lands late, A..., late write lands, B..."},
	"rejected_body":      {"bad body", "A..., B..."},
	"cancelled_holder":   {"creators", "A, A cancelled, A..., B..."},
	"blocked_index":      {"creators", "a is blocked, A, A, A, A, Grace passes, A..., B..."},
	"release":            {"release", "A, Horizon passes, B..., C..., A..."},
	"replace_and_update": {"changes", "A..., C, C, B..., C..."},
	"delete_in_doubt":    {"delete", "A..., B, B, B reply lost, B..., Grace passes, C..."},
	"deleted_index":      {"expiry", "A..., a is deleted, B..., C..."},
	"shrunk_index":       {"creators", "A..., a is shrunk and made again, Grace passes, B..."},
	"stream_rollover":    {"stream", "A, Grace passes, B..., rollover, A..."},
	"stream_check":       {"stream", "A, rollover, A..."},
	"blind_role":         {"blind role", "A..., rollover, Grace passes, B..."},
	"external_versions":  {"versions", "A..., B..., Horizon passes, C..."},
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
	for who, r := range c {
		fmt.Fprintf(&trace, "# %s: %s\n", callerName(who), r)
	}
	m, s := newModel(c, step), state{faults: 2}
	m.trace = func(who int, c *Call, a *Answer, fate misfortune) {
		trace.WriteString(describeStep(who, c, a))
		if fate != none {
			trace.WriteString(" (" + misfortuneNames[fate] + ")")
		}
		trace.WriteString("\n")
	}
	play := func(name string) {
		require.True(t, m.play(&s, name), "%q is not possible after\n%s", name, trace.String())
		if slices.ContainsFunc(events, func(e event) bool { return e.name == name }) {
			trace.WriteString("-- " + name + "\n")
		}
	}
	for _, name := range schedule {
		who, toTheEnd := strings.CutSuffix(name, "...")
		play(who)
		for moves := 0; toTheEnd && !s.callers[who[0]-'A'].done; moves++ {
			require.Less(t, moves, 50, "%s never ends\n%s", who, trace.String())
			play(who)
		}
	}
	return trace.String()
}

// play makes the move that has this name.
func (m *model) play(s *state, name string) bool {
	for _, e := range events {
		if e.name == name {
			return e.happen(m, s)
		}
	}
	who, fate := int(name[0]-'A'), slices.Index(misfortuneNames[:], strings.TrimSpace(name[1:]))
	caller := &s.callers[who]
	if caller.call == 0 || caller.reply.given {
		m.advance(s, who)
	}
	return caller.done || m.serve(s, who, misfortune(fate))
}

func (r role) String() string {
	words := []string{[...]string{"create", "replace", "update", "delete", "locate", "release"}[r.kind]}
	add := func(so bool, text string) {
		if so {
			words = append(words, text)
		}
	}
	add(r.index != noIndex, "in "+r.index.place().WriteName())
	add(r.version != 0, fmt.Sprint("with version ", r.version))
	add(r.badBody, "with a body that the engine refuses")
	add(r.blind, "under a role that hides documents")
	add(r.guesses, "expecting a duplicate")
	add(r.recreate, "with RecreateExpired")
	return strings.Join(words, " ")
}

var classNames = map[fault.Class]string{
	fault.OK: "ok", fault.Refused: "refused", fault.NotSent: "not sent", fault.Unknown: "no answer",
	fault.Throttled: "429", fault.Conflict: "409", fault.Rejected: "body rejected", fault.Blocked: "403 blocked",
}

func describeStep(who int, c *Call, a *Answer) string {
	action, name := &c.action, callerName(who)
	if a == nil {
		if c.result.Outcome == Failed {
			return fmt.Sprintf("%s  => Failed: %s", name, c.result.Failure)
		}
		return strings.TrimSpace(fmt.Sprintf("%s  => %s %s", name, c.result.Outcome, c.result.Doc.Index))
	}
	request := strings.TrimSpace(fmt.Sprint(action.Op, " ", action.Place.Index))
	if action.Op.writes() && !action.Op.WritesDoc() {
		request = fmt.Sprint(action.Op, " ", describeClaim(&action.Claim))
	}
	return fmt.Sprintf("%s  %-42s %s", name, request, describeAnswer(action.Op, a))
}

func describeAnswer(op Op, a *Answer) string {
	switch {
	case a.Class != fault.OK:
		return classNames[a.Class]
	case op == Resolve && a.Target.Missing:
		return a.Target.Index + " is missing"
	case op == Resolve:
		return a.Target.Index
	case op == ReadClaim && a.Claim.Exists():
		return describeClaim(&a.Claim)
	case op == ReadClaim:
		return "none"
	case op == Describe && a.Facts.Blocked:
		return "blocked"
	case op == Describe && !a.Facts.Created.IsZero():
		return "younger than the claim"
	case op == Describe:
		return "takes writes"
	case op.WritesDoc():
		return "ok, in " + a.Doc.Index
	case a.Doc.Presence == Present:
		return "present in " + a.Doc.Index
	default:
		return [...]string{"ok", Absent: "absent", IndexGone: "index gone"}[a.Doc.Presence]
	}
}

func describeClaim(claim *Claim) string {
	text := "{" + claim.Index
	if claim.Owner != "" {
		text += ", owner " + claim.Owner
	}
	if claim.Tombstone.Set {
		text += fmt.Sprint(", deleted ", claim.Tombstone.Version)
	}
	if claim.Exists() {
		return fmt.Sprint(text, "} v", claim.Version.SeqNo)
	}
	return text + "}"
}
