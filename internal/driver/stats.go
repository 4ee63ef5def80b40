package driver

import (
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"sync/atomic"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
)

// Counts is a driver's work since New.
type Counts struct {
	InFlight int64
	// Requests counts by outcome the calls that name an index and may write.
	Requests [protocol.Released + 1]int64
	Rejected int64 // among those that failed
	// These count documents, whichever kind of call changed them.
	Moved, Updated, Deleted int64

	events [eventKinds]int64
}

// Events returns how often the protocol has reported something.
func (c *Counts) Events(event protocol.Events) int64 { return c.events[bitOf(event)] }

const eventKinds = 16

func bitOf(event protocol.Events) int { return bits.TrailingZeros16(uint16(event)) }

type stats struct {
	Counts // guarded by the driver's mutex
	// Workers report events outside it. There is one counter for each bit.
	reported [eventKinds]atomic.Int64
}

// Counts returns the present counts.
func (d *Driver) Counts() Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts := d.stats.Counts
	for bit := range d.stats.reported {
		counts.events[bit] = d.stats.reported[bit].Load()
	}
	return counts
}

func (s *stats) count(event protocol.Events) { s.reported[bitOf(event)].Add(1) }

func (s *stats) record(j *Job) {
	result := j.result()
	if result.From.Index != "" {
		s.Moved++
	}
	switch {
	case result.Outcome == protocol.Deleted:
		s.Deleted++
	case result.Outcome == protocol.Replaced && j.Kind != protocol.Replace:
		s.Updated++
	case j.Name != "" && j.Kind != protocol.Relocate, j.Offers():
		s.Requests[result.Outcome]++
		if result.Outcome == protocol.Failed && result.Failure == protocol.Rejected {
			s.Rejected++
		}
	}
}

// reports say how each event is logged.
var reports = []struct {
	event   protocol.Events
	level   slog.Level
	message string
}{
	{protocol.Retried, slog.LevelDebug, "retrying"},
	{protocol.TookOver, slog.LevelInfo, "finishing another call's claim"},
	{protocol.Followed, slog.LevelInfo, "following a document that has moved"},
	{protocol.ReleasedClaim, slog.LevelInfo, "released a claim"},
	{protocol.FinishedMove, slog.LevelInfo, "finished another call's move"},
	{protocol.AbandonedMove, slog.LevelInfo, "abandoned a move"},
	{protocol.CopyUnchecked, slog.LevelWarn, "could not check a data stream's earlier indices for a second copy; audit finds one"},
	{protocol.CopyLeft, slog.LevelWarn, "a second copy may be left in a data stream; audit finds it"},
	{protocol.ReleaseFailed, slog.LevelWarn, "could not release a claim"},
}

// report counts and logs what a step did. It runs on the job's worker, outside the mutex.
func (d *Driver) report(j *Job, events protocol.Events, cause, answerErr error) {
	ctx, logger := j.context(), d.config.Logger
	for _, r := range reports {
		if events&r.event == 0 {
			continue
		}
		d.stats.count(r.event)
		if !logger.Enabled(ctx, r.level) {
			continue
		}
		details := []slog.Attr{slog.String("id", j.ID)}
		switch {
		case r.event == protocol.Retried:
			details = append(details, slog.String("state", j.call.State().String()), slog.String("cause", withoutContent(cause)))
		case r.event == protocol.TookOver:
			details = append(details, slog.String("index", j.call.Action().Place.WriteName()))
		case r.event == protocol.Followed:
			details = append(details, slog.String("index", j.call.Found().Index))
		case r.level == slog.LevelWarn:
			details = append(details, slog.String("cause", withoutContent(answerErr)))
		}
		logger.LogAttrs(ctx, r.level, r.message, details...)
	}
}

// withoutContent describes an error for a log. The engine's reasons can quote a document.
func withoutContent(err error) string {
	if refusal, ok := errors.AsType[*es.Error](err); ok {
		return fmt.Sprintf("%d %s", refusal.Status, refusal.Type)
	}
	return err.Error()
}
