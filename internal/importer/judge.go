package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/importer/records"
)

// errNotSent marks a record that has failed through no fault of its own. It stops the run.
var errNotSent = errors.New("not sent")

// stopUnlessRejected tells a record's own fault from one that stops the run.
func stopUnlessRejected(err error) error {
	if err == nil || fault.Classify(err) == fault.Rejected {
		return err
	}
	return fmt.Errorf("%w: %w", errNotSent, err)
}

// verdict is what became of one record.
type verdict struct {
	outcome outcome
	index   string
	routing string
	from    string // the index that the document was moved out of
	err     error
}

// reason bounds the error's text, as the engine's can quote a whole value.
func (v verdict) reason() string { return fmt.Sprintf("%.500s", v.err.Error()) }

// record takes each result, in the order of the input.
func (r *Import) record(ctx context.Context, result guard.Result) error {
	record := result.Tag.(*records.Record)
	defer record.Close()
	defer r.room.Release(record.Weight)
	record.ID = cmp.Or(result.ID, record.ID) // a pipeline may have chosen it
	v := r.judge(ctx, record, result)
	if v.err == nil {
		r.addDetails(ctx, record, result)
	} else {
		r.messages.sayOfKind(fmt.Sprintf("%s:%d: ", record.File, record.Line), string(v.outcome)+": "+v.reason())
	}
	if result.Differs && !r.advised {
		r.advised = true
		r.messages.say("an ID that has two contents may not be unique: make it from more fields, or choose with --on-duplicate skip, replace or merge")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.ledger.add(record, v); err != nil {
		r.stop(err)
		return err
	}
	if most := r.config.MaxRejects; v.outcome == rejected && most >= 0 && r.ledger.Counts.Rejected > most {
		r.stop(fmt.Errorf("stopped after more than %d rejected records; --max-rejects sets that limit", most))
	}
	return nil
}

func (r *Import) judge(ctx context.Context, record *records.Record, result guard.Result) verdict {
	v := verdict{index: result.Index, routing: result.Routing, from: result.From.Index}
	switch {
	case errors.Is(record.Err, errSetAside):
		r.summary.Details.SetAside++
		v.outcome, v.err = unfinished, record.Err
	case errors.Is(record.Err, errNotSent):
		r.stop(record.Err)
		v.outcome, v.err = unfinished, record.Err
	case record.Err != nil:
		v.outcome, v.err = rejected, record.Err
	case r.config.DryRun:
		r.summary.preview(record)
		v = verdict{outcome: unfinished, index: record.Index, routing: record.Routing}
	case result.Err != nil:
		v.outcome, v.err = r.judgeFailure(ctx, record, result.Err)
	case result.Differs:
		v.outcome, v.err = rejected, errDiffers(result)
	case result.Outcome == guard.NotFound && record.Update != "":
		v.outcome, v.err = rejected, fmt.Errorf("the update has no upsert, and %q has no document with ID %q", record.Index, record.ID)
	default:
		v.outcome = outcome(result.Outcome.String())
	}
	return v
}

func (r *Import) judgeFailure(ctx context.Context, record *records.Record, err error) (outcome, error) {
	cause := errors.Unwrap(err) // without the ID and the class
	switch {
	case errors.Is(err, driver.ErrNoID):
		return rejected, errNoPipelineID
	case errors.Is(err, guard.ErrRejected):
		return rejected, cause
	case errors.Is(err, guard.ErrPending), errors.Is(err, guard.ErrUnknown):
		return unfinished, cause
	}
	aside := r.target.unavailable.find(ctx, record.Index, err)
	switch {
	case aside != nil && r.config.SkipUnavailable:
		r.summary.Details.SetAside++
		return unfinished, aside
	case aside != nil:
		err = fmt.Errorf("%w; --skip-unavailable finishes the records of the other indices", err)
	}
	r.stop(err) // the records after it would fail too, each as slowly
	return unfinished, cause
}

func errDiffers(result guard.Result) error {
	stored := fmt.Sprintf("ID %q is stored in %q", result.ID, result.Index)
	if result.Outcome == guard.Stale {
		stored += " at the same version"
	}
	if result.Difference == "" {
		return errors.New(stored + " with different content")
	}
	return fmt.Errorf("%s with different content, first in field %.100q", stored, result.Difference)
}

// addDetails is for a record that did not fail.
func (r *Import) addDetails(ctx context.Context, record *records.Record, result guard.Result) {
	if r.seen.add(record.ID) {
		r.summary.Details.Repeated++
	}
	if result.Uncompared {
		r.summary.Details.Uncompared++
	}
	if result.From.Index != "" {
		r.summary.Details.Moved++
	}
	if result.Outcome == guard.Located && result.Index != record.Index && result.Index != r.target.writeIndex(ctx, record.Index) {
		r.summary.Details.Elsewhere++
	}
}
