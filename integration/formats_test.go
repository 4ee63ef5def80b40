package integration

// This file spells out the stored formats, so that a change to the code that writes them cannot change them unseen.

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/guard/lock"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

func TestOpenRefusesWhatItDoesNotKnow(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~plain")
	s.do("PUT /~newer", `{"mappings":{"_meta":{"createonce":{"format":3,"indices":{"changed":true}}}}}`)
	for name, cause := range map[string]string{"~missing": "does not exist", "~plain": "not a createonce registry", "~newer": "format 3"} {
		_, err := registry.Open(t.Context(), s.client, s.name(name))
		require.ErrorIs(t, err, registry.ErrNotReady)
		require.ErrorContains(t, err, cause)
	}
	for _, name := range []string{"~plain", "~newer"} {
		_, err := registry.Init(t.Context(), s.client, s.name(name), registry.Spec{Indices: []string{s.name("~-*")}})
		require.ErrorIs(t, err, registry.ErrNotReady)
	}
}

func TestFormat1Opens(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~", `{"aliases":{"~-claims-abc":{"is_hidden":true}},"settings":{"index.hidden":true},"mappings":{"enabled":false,
		"_meta":{"createonce":{"format":1,"alias":"~-claims-abc","horizon_ms":900000,"indices":["~-*"],"adopted":["~-*"]}}}}`)
	s.do("PUT /~/_doc/a", `{"index":"~-1","routing":"r","at":1700000000000,"owner":"x"}`)
	s.do("PUT /~-1/_doc/a?routing=r", `{}`)
	require.Equal(t, "r", s.expect(s.guard(guard.Config{}), s.request("a", "~-2"), guard.Located, "~-1").Routing)
}

// markFields returns the fields of a registry's mapping that hold these marks.
func (s *site) markFields(marks map[string]string) string {
	var fields []string
	for name, value := range marks {
		fields = append(fields, fmt.Sprintf(`"createonce_%x":{"type":"keyword","meta":{"mark":%q}}`, s.name(name), value))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func TestFormat2Opens(t *testing.T) {
	s := newSite(t)
	fields := s.markFields(map[string]string{
		"~-orders-*":                     "covered",
		"~-logs-*":                       "in logs",
		"~-old-*":                        "removed",
		"upgraded moves from":            "1700000000000",
		"setting moves of default":       "always",
		"setting immutable of default":   "",
		"setting immutable of logs":      "true",
		"setting each-series of logs":    "true",
		"setting id-hash of logs: a":     "false",
		"setting id-hash of logs: a,b.c": "true",
	})
	s.do("PUT /~", `{"aliases":{"~-claims-abc":{"is_hidden":true}},"settings":{"index.hidden":true},"mappings":{"enabled":false,"properties":`+fields+`,
		"_meta":{"createonce":{"format":2,"alias":"~-claims-abc","horizon_ms":900000,"indices":["~-logs-*","~-orders-*"],"adopted":["~-logs-*","~-orders-*"]}}}}`)
	state, err := s.openVia(s.url).State(t.Context())
	require.NoError(t, err)
	require.Equal(t, []registry.Scope{
		{Name: "default", Indices: []string{s.name("~-orders-*")}, Moves: registry.MovesAlways},
		{Name: "logs", Indices: []string{s.name("~-logs-*")}, Moves: registry.MovesSeries, Immutable: true, EachSeries: true, IDHash: []string{"a", "b.c"}},
	}, state.Scopes)
	require.Equal(t, []string{s.name("~-old-*")}, state.Removed)
	require.Equal(t, time.UnixMilli(1700000000000), state.MovesFrom)

	long := strings.Repeat("x", 512)
	longKey := s.name("logs/~-logs-app-*|") + long
	g := s.guard(guard.Config{})
	for _, stored := range []struct{ id, claimID, moreFields, index, replayedTo string }{
		{"a", "a", "", "~-orders-1", "~-orders-2"},
		{"abc:a", "abc:default|abc:a", "", "~-orders-1", "~-orders-2"},
		{"a", "abc:logs/~-logs-app-*|a", "", "~-logs-app-2025.01", "~-logs-app-2025.02"},
		{long, fmt.Sprintf("abc:%x", sha256.Sum256([]byte(longKey))), `,"key":"` + longKey + `"`, "~-logs-app-2025.01", "~-logs-app-2025.02"},
	} {
		s.do("POST /~/_bulk", act("create", stored.claimID), `{"index":"`+stored.index+`","at":1700000000000,"by":"x"`+stored.moreFields+`}`, "")
		s.do("PUT /"+stored.index+"/_doc/"+stored.id, `{}`)
		s.expect(g, s.request(stored.id, stored.replayedTo), guard.Located, stored.index)
	}
	require.Equal(t, map[string]int{"documents": 4, "claims": 4}, s.command("audit", "--json").exits(0).counts())
}

func TestNewerLockIndexIsRefused(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~locks", `{"mappings":{"_meta":{"createonce_locks":{"format":2}}}}`)
	_, err := lock.New(t.Context(), s.client, lock.Config{Index: s.name("~locks")})
	require.ErrorContains(t, err, "format 2")
}

func TestNewerNotesAreRefusedAndKept(t *testing.T) {
	const newer = `{"format":2,"total":"changed"}`
	s := newSite(t)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	u := s.upkeepVia(s.url)
	u.rounds(1)
	s.do("PUT /~-claims-locks/_doc/upkeep-notes", newer)
	isRefused := func(r upkeep.Report) bool { return strings.Contains(fmt.Sprint(r.Err), "have format 2") }
	u.awaits(isRefused)
	u.stop()
	require.JSONEq(t, newer, s.source("~-claims-locks", "upkeep-notes"))
}
