package driver

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
)

// Counts is a driver's work since New. The fields are those of guard.Stats.
type Counts struct {
	Created, Located, Replaced, Rejected, Failed int64
	Moved                                        int64
	TakenOver                                    int64
	Released                                     int64
	Retries                                      int64
	InFlight                                     int64
	Updated, Deleted, Stale                      int64
	Followed                                     int64
	Unchanged, UncheckedInStreams                int64
}

type stats struct {
	Counts                                            // guarded by the driver's mutex
	takenOver, released, retries, followed, unchecked atomic.Int64
}

// Counts returns the present counts.
func (d *Driver) Counts() Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts := d.stats.Counts
	counts.TakenOver, counts.Released = d.stats.takenOver.Load(), d.stats.released.Load()
	counts.Retries, counts.Followed = d.stats.retries.Load(), d.stats.followed.Load()
	counts.UncheckedInStreams = d.stats.unchecked.Load()
	return counts
}

func (s *stats) record(j *Job) {
	result := j.result()
	if result.From.Index != "" {
		s.Moved++
	}
	isRequest := j.Name != "" && j.Kind != protocol.Relocate || j.Offers()
	switch {
	case result.Outcome == protocol.Deleted:
		s.Deleted++
	case result.Outcome == protocol.Replaced && j.Kind != protocol.Replace:
		s.Updated++
	case !isRequest:
	case result.Outcome == protocol.Created:
		s.Created++
	case result.Outcome == protocol.Located:
		s.Located++
	case result.Outcome == protocol.Replaced:
		s.Replaced++
	case result.Outcome == protocol.Unchanged:
		s.Unchanged++
	case result.Outcome == protocol.Stale:
		s.Stale++
	case result.Outcome == protocol.Failed && result.Failure == protocol.Rejected:
		s.Rejected++
	case result.Outcome == protocol.Failed:
		s.Failed++
	}
}

// report counts and logs what a step did. It runs on the job's worker, outside the mutex.
func (d *Driver) report(j *Job, events protocol.Events, cause, answerErr error) {
	ctx, logger := j.context(), d.config.Logger
	if events&protocol.Retried != 0 {
		d.stats.retries.Add(1)
		if logger.Enabled(ctx, slog.LevelDebug) {
			logger.DebugContext(ctx, "retrying", "id", j.ID, "state", j.call.State(), "cause", withoutContent(cause))
		}
	}
	if events&protocol.TookOver != 0 {
		d.stats.takenOver.Add(1)
		logger.InfoContext(ctx, "finishing another call's claim", "id", j.ID, "index", j.call.Action().Place.WriteName())
	}
	if events&protocol.Followed != 0 {
		d.stats.followed.Add(1)
		logger.InfoContext(ctx, "following a document that has moved", "id", j.ID, "index", j.call.Found().Index)
	}
	if events&protocol.ReleasedClaim != 0 {
		d.stats.released.Add(1)
		logger.InfoContext(ctx, "released a claim", "id", j.ID)
	}
	if events&protocol.FinishedMove != 0 {
		logger.InfoContext(ctx, "finished another call's move", "id", j.ID)
	}
	if events&protocol.AbandonedMove != 0 {
		logger.InfoContext(ctx, "abandoned a move", "id", j.ID)
	}
	if events&protocol.CopyUnchecked != 0 {
		d.stats.unchecked.Add(1)
		logger.WarnContext(ctx, "could not check a data stream's earlier indices for a second copy; audit finds one", "id", j.ID, "cause", withoutContent(answerErr))
	}
	if events&protocol.CopyLeft != 0 {
		logger.WarnContext(ctx, "a second copy may be left in a data stream; audit finds it", "id", j.ID, "cause", withoutContent(answerErr))
	}
	if events&protocol.ReleaseFailed != 0 {
		logger.WarnContext(ctx, "could not release a claim", "id", j.ID, "cause", withoutContent(answerErr))
	}
}

// withoutContent describes an error for a log. The engine's reasons can quote a document.
func withoutContent(err error) string {
	if refusal, ok := errors.AsType[*es.Error](err); ok {
		return fmt.Sprintf("%d %s", refusal.Status, refusal.Type)
	}
	return err.Error()
}
