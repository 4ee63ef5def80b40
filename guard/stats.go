package guard

import "sync/atomic"

// Stats counts a guard's work since New.
type Stats struct {
	// Requests, by what became of them. Failed leaves out those in Rejected.
	Created, Located, Replaced, Rejected, Failed int64
	// Diverted counts results with Diverted set.
	Diverted int64
	// TakenOver counts claims of other calls that this guard went on to finish.
	TakenOver int64
	// Released counts claims that this guard removed.
	Released int64
	// Retries counts steps that failed for a passing reason.
	Retries int64
	// InFlight is the number of requests being worked on now.
	InFlight int64
}

// Stats returns the present counts.
func (g *Guard) Stats() Stats {
	c := &g.counts
	return Stats{
		Created: c.outcomes[Created].Load(), Located: c.outcomes[Located].Load(), Replaced: c.outcomes[Replaced].Load(),
		Rejected: c.rejected.Load(), Failed: c.outcomes[Failed].Load(),
		Diverted: c.diverted.Load(), TakenOver: c.takenOver.Load(), Released: c.released.Load(),
		Retries: c.retries.Load(), InFlight: c.inFlight.Load(),
	}
}

type counters struct {
	outcomes                                                   [Replaced + 1]atomic.Int64
	rejected, diverted, takenOver, released, retries, inFlight atomic.Int64
}

func (c *counters) record(result *Result) {
	if severityOf(result.Err) == deadLetter {
		c.rejected.Add(1)
	} else {
		c.outcomes[result.Outcome].Add(1)
	}
	if result.Diverted {
		c.diverted.Add(1)
	}
}

// duplicateShare is a moving average of how many recent IDs existed already. Looking first wastes a
// read on a new ID, and claiming first a refused write on a duplicate. A lost update does no harm.
type duplicateShare struct{ share atomic.Int64 }

const (
	wholeShare     = 1 << 16
	lookFirstAbove = wholeShare / 3
	shareInertia   = 64
)

func (d *duplicateShare) observe(duplicate bool) {
	sample := int64(0)
	if duplicate {
		sample = wholeShare
	}
	share := d.share.Load()
	d.share.Store(share + (sample-share)/shareInertia)
}

func (d *duplicateShare) high() bool { return d.share.Load() > lookFirstAbove }
