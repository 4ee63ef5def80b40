package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

func TestSecuredUpkeepRunsUnderItsRole(t *testing.T) {
	s := newSecuredSite(t)
	s.load("~-xold", 3, `{}`)
	s.makeStream("~-xstream")
	s.init(registry.Spec{Indices: []string{s.name("~-x*")}, Horizon: upkeepHorizon})

	// A role that cannot do the work must not keep the lock from one that can.
	keeper, writer := s.as(s.role("upkeep")), s.as(s.role("writer"))
	first := keeper.upkeepVia(keeper.url)
	first.rounds(1)
	first.stop()
	writer.upkeepVia(writer.url).awaits(func(r upkeep.Report) bool { return r.Leader && strings.Contains(fmt.Sprint(r.Err), "grant the role") })

	writer.importInto("~-xstream", "--on-duplicate", "skip", s.stamped(7)).exits(0)
	u := keeper.upkeepVia(keeper.url)
	require.Equal(t, 1, u.rounds(1).Shards)
	s.bypass("~-xnew", 7, 4)
	s.do("DELETE /~-xold")
	s.do("DELETE /" + s.do("POST /~-xstream/_rollover").Get("old_index").Str)
	u.awaits(func(r upkeep.Report) bool { return r.Err == nil && r.Total == upkeep.Work{Claimed: 4, Released: 7} })
	require.Contains(t, keeper.command("check").exits(0).stdout.String(), "a sample of 4 documents")
}
