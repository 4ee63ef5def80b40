package driver

// A nonce is the driver's prefix and the number of a call. So the driver can tell that a claim's
// owner is a call of its own, and whether the engine has answered all that this call has written.

import (
	"strconv"
	"strings"

	"github.com/createonce/createonce/internal/protocol"
)

const nonceBase = 36

// nonceMaker cuts a batch's nonces from one allocation.
type nonceMaker struct {
	prefix string
	count  int // that it is expected to make
	text   strings.Builder
}

func (n *nonceMaker) of(j *Job) string {
	var digits [13]byte
	number := strconv.AppendUint(digits[:0], j.number, nonceBase)
	if n.text.Cap() == 0 {
		n.text.Grow(n.count * (len(n.prefix) + len(number) + 1))
	}
	start := n.text.Len()
	n.text.WriteString(n.prefix)
	n.text.Write(number)
	return n.text.String()[start:]
}

// answeredCalls is a range of the driver's calls, none of which has a write of a document on its way.
type answeredCalls struct {
	prefix        string
	after, before uint64
}

// answeredCalls returns those that started after the last write that got no answer, and before the oldest
// call that may hold a permit. Such a call is in a turn of a write lane, or in that lane's urgent queue.
func (d *Driver) answeredCalls() answeredCalls {
	d.mu.Lock()
	defer d.mu.Unlock()
	calls := answeredCalls{prefix: d.config.World.NoncePrefix, after: d.startedAtSilence, before: d.started + 1}
	for _, l := range d.lanes {
		if l.key.last != writing {
			continue
		}
		for _, t := range l.turns {
			calls.before = min(calls.before, t.firstCall)
		}
		for _, j := range l.urgent {
			calls.before = min(calls.before, j.number)
		}
	}
	return calls
}

// own reports whether one of the calls wrote the claim.
func (a answeredCalls) own(claim *protocol.Claim) bool {
	nonce, _, _ := strings.Cut(claim.Owner, protocol.PermitSeparator)
	digits, isOurs := strings.CutPrefix(nonce, a.prefix)
	if !isOurs {
		return false
	}
	number, err := strconv.ParseUint(digits, nonceBase, 64)
	return err == nil && a.after < number && number < a.before
}
