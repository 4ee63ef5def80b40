package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/resolver"
)

// importRun moves records from the source, through the target, into the ledger.
type importRun struct {
	command *importCommand
	console console
	source  *importSource
	target  *importTarget
	ledger  *ledger

	stopReading context.CancelCauseFunc
	screen      sync.Mutex // the source and the results both write to standard error
	bar         *progress
}

// unfinishedShown keeps an outage from printing a line for every record in flight.
const unfinishedShown = 10

func (r *importRun) run(ctx context.Context) error {
	began := time.Now()
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r.stopReading, r.bar = stop, r.console.newProgress(r.source.totalBytes, true)
	if done := r.ledger.Counts.Read; done > 0 {
		r.notef("resuming after %d records", done)
	}

	// Only reading ends with ctx. What has been read is finished and recorded.
	sending := context.WithoutCancel(ctx)
	err := r.target.send(sending, r.requests(reading), func(result guard.Result) error { return r.record(sending, result) })
	r.bar.clear()
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	if ctx.Err() != nil && err == nil {
		err = exit{exitUnfinished, errors.New("interrupted; run the same command again to finish")}
	}
	err = cmp.Or(err, context.Cause(reading))
	counts := r.ledger.Counts
	if err == nil && counts.Unfinished > 0 && !r.command.DryRun {
		err = exit{exitUnfinished, fmt.Errorf("%d records are unfinished; run the same command again", counts.Unfinished)}
	}
	err = cmp.Or(r.ledger.close(err == nil), err)
	if err == nil && counts.Rejected > 0 {
		err = exit{code: exitFindings}
	}
	if exitCode(err) == exitSetUp && counts.Read == 0 {
		return err
	}
	return cmp.Or(r.summarise(time.Since(began)), err)
}

func (r *importRun) requests(ctx context.Context) iter.Seq2[guard.Request, error] {
	return func(yield func(guard.Request, error) bool) {
		limiter := rate.NewLimiter(rate.Limit(r.command.Rate), max(1, int(r.command.Rate/20)))
		resume := r.ledger.newResumption()
		for record, err := range r.source.all(ctx, func(text string) { r.notef("%s", text) }) {
			if err != nil {
				yield(guard.Request{}, err)
				return
			}
			skip, err := resume.skip(record)
			if err = cmp.Or(err, ctx.Err()); err == nil && !skip {
				err = r.clear(ctx, record, limiter)
			}
			if skip || err != nil {
				record.Close()
			}
			if skip && err == nil {
				continue
			}
			if !yield(r.request(record), err) || err != nil {
				return
			}
		}
		if err := resume.end(); err != nil {
			yield(guard.Request{}, err)
		}
	}
}

// clear waits until a record may be sent.
func (r *importRun) clear(ctx context.Context, record sourced, limiter *rate.Limiter) error {
	if record.Err != nil {
		return nil
	}
	if r.command.OnDuplicate == "verify" {
		if err := r.target.checkVerifiable(ctx, record.Index, record.Pipeline); err != nil {
			return err
		}
	}
	if r.command.Rate > 0 {
		return limiter.Wait(ctx)
	}
	return nil
}

func (r *importRun) request(record sourced) guard.Request {
	if record.Err != nil {
		// With no ID the guard rejects it unsent, in its turn and within the same bound on memory.
		return guard.Request{Body: record.Text, Tag: record}
	}
	return guard.Request{
		ID: record.ID, Index: record.Index, Routing: record.Routing, Pipeline: record.Pipeline, Body: record.Source,
		Replace: r.command.OnDuplicate == "replace", Fetch: r.command.OnDuplicate == "verify", Tag: record,
	}
}

func (r *importRun) record(ctx context.Context, result guard.Result) error {
	record := result.Tag.(sourced)
	defer record.Close()
	line := r.judge(ctx, record, result)
	if err := r.ledger.add(record, line); err != nil {
		return err
	}
	counts := &r.ledger.Counts
	if line.Outcome == rejected || line.Outcome == unfinished && line.Error != "" && counts.Unfinished <= unfinishedShown {
		r.notef("%s:%d: %s: %s", record.file, record.Line, line.Outcome, line.Error)
	}
	if most := r.command.MaxRejects; most >= 0 && counts.Rejected > most {
		r.stopReading(fmt.Errorf("stopped after more than %d rejected records; --max-rejects sets that limit", most))
	}
	r.screen.Lock()
	defer r.screen.Unlock()
	r.bar.show(r.source.readBytes.Load(), r.source.totalBytes, func() string { return fmt.Sprintf("%d records", counts.Read) })
	return nil
}

func (r *importRun) judge(ctx context.Context, record sourced, result guard.Result) resultLine {
	line := resultLine{ID: nullIfEmpty(record.ID), Index: nullIfEmpty(result.Index), Routing: result.Routing, Outcome: outcome(result.Outcome.String())}
	failed := func(as outcome, err error) resultLine {
		line.Outcome, line.File, line.Line, line.Error = as, record.file, record.Line, reasonOf(err)
		return line
	}
	switch err := result.Err; {
	case record.Err != nil:
		return failed(rejected, record.Err)
	case errors.Is(err, errDryRun):
		line.Index, line.Routing, line.Outcome = &record.Index, record.Routing, unfinished
	case errors.Is(err, guard.ErrRejected) && errors.Is(err, resolver.ErrIndexGone):
		return failed(rejected, fmt.Errorf("%w; --recreate-expired or prune lets it be stored again", errors.Unwrap(err)))
	case errors.Is(err, guard.ErrRejected):
		return failed(rejected, errors.Unwrap(err))
	case errors.Is(err, guard.ErrPending):
		return failed(unfinished, errors.Unwrap(err))
	case err != nil:
		r.stopReading(err) // the records after it would fail too, each as slowly
		return failed(unfinished, errors.Unwrap(err))
	case result.Differs:
		if err := r.target.checkVerifiable(ctx, result.Index, ""); err != nil {
			r.stopReading(err)
			return failed(unfinished, err)
		}
		return failed(rejected, fmt.Errorf("ID %q is stored in %q with different content", record.ID, result.Index))
	}
	return line
}

// reasonOf bounds an error's text, as the engine's can quote a whole value.
func reasonOf(err error) string { return fmt.Sprintf("%.500s", err.Error()) }

func (r *importRun) notef(format string, args ...any) {
	r.screen.Lock()
	defer r.screen.Unlock()
	r.bar.clear()
	r.console.notef(format, args...)
}

func (r *importRun) summarise(took time.Duration) error {
	c := r.ledger.Counts
	text := fmt.Sprintf("read %d: created %d, located %d, replaced %d, rejected %d, unfinished %d, in %v",
		c.Read, c.Created, c.Located, c.Replaced, c.Rejected, c.Unfinished, took.Round(time.Millisecond))
	if r.command.DryRun {
		text = fmt.Sprintf("dry run: read %d: %d would be sent, rejected %d", c.Read, c.Unfinished, c.Rejected)
	}
	return result(r.console, struct {
		counts
		DryRun bool `json:"dry_run,omitempty"`
	}{c, r.command.DryRun}, text)
}
