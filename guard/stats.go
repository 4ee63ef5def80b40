package guard

import "github.com/createonce/createonce/internal/protocol"

// Stats counts a guard's work since New.
type Stats struct {
	// Requests, by what became of them. Failed leaves out those in Rejected.
	Created, Located, Replaced, Rejected, Failed int64
	// Moved counts the documents that this guard took to another index or routing.
	Moved int64
	// TakenOver counts claims of other calls that this guard went on to finish.
	TakenOver int64
	// Released counts claims that this guard removed.
	Released int64
	// Retries counts steps that failed for a passing reason.
	Retries int64
	// InFlight is the number of requests being worked on now.
	InFlight int64
	// Updated and Deleted count the documents that were changed by an update, and deleted.
	// Stale counts the requests with that outcome.
	Updated, Deleted, Stale int64
	// Followed counts claims that this guard pointed at a document that had been moved.
	Followed int64
	// Unchanged counts the requests with that outcome.
	Unchanged int64
	// UncheckedInStreams counts the writes that crossed a data stream's rollover, after which the
	// earlier indices could not be checked for a second copy.
	UncheckedInStreams int64
}

// Stats returns the present counts.
func (g *Guard) Stats() Stats {
	c := g.driver.Counts()
	return Stats{
		Created: c.Requests[protocol.Created], Located: c.Requests[protocol.Located], Replaced: c.Requests[protocol.Replaced],
		Stale: c.Requests[protocol.Stale], Unchanged: c.Requests[protocol.Unchanged],
		Rejected: c.Rejected, Failed: c.Requests[protocol.Failed] - c.Rejected, InFlight: c.InFlight,
		Moved: c.Moved, Updated: c.Updated, Deleted: c.Deleted,
		TakenOver: c.Events(protocol.TookOver), Released: c.Events(protocol.ReleasedClaim), Retries: c.Events(protocol.Retried),
		Followed: c.Events(protocol.Followed), UncheckedInStreams: c.Events(protocol.CopyUnchecked),
	}
}
