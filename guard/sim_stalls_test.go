package guard_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/testing/simnet"
)

// checkNoStall leaves every request that is under way unanswered, and makes a new call for a new ID on the machine
// of one of them. All that is sent from then on is answered at once, so the call must not wait for long.
func (s *search) checkNoStall(stuck *simnet.Op) {
	const patience = 5 * time.Second // for several steps, each of which may share a look-up or a lane with a stalled request
	m := s.machines[stuck.Client]
	if m.dead || m.blind || !stuck.Awaited() {
		s.counts[stallProbe]--
		return
	}
	index := "d-b"
	if len(m.callers) > 0 && m.callers[0].index == january {
		index = january
	}
	s.setBlock(index, false)
	frozen, began := s.Ops(), time.Now()
	probe := s.start(plan{operation: opCreate, id: fmt.Sprint("new", len(s.order)), index: index, on: m})
	for moves := 0; !probe.returned(); moves++ {
		if time.Since(began) > patience || moves > 2000 {
			s.breaks("NoStall", "%s waits behind requests that it is not part of", probe.name)
			return
		}
		ops := s.Ops()
		at := slices.IndexFunc(ops, func(op *simnet.Op) bool { return op.Awaited() && !slices.Contains(frozen, op) })
		if at < 0 {
			s.advance(time.Second / 2)
			continue
		}
		if !ops[at].Landed {
			s.beforeLanding(ops[at])
		}
		s.Answer(ops[at])
	}
}
