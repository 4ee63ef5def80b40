package importer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/importer/records"
)

// Unfinished is the error of a run that should be repeated.
type Unfinished struct{ error }

// errInputEnded is the clean end of the last input. io.EOF cannot serve, as the error of a dropped connection matches that too.
var errInputEnded = errors.New("the input has ended")

// heldBytes bounds the records that have been read and are not yet in the ledger. The guard bounds only
// their bodies, which can be a small part of them.
const heldBytes = 64 << 20

func weight(record *records.Record) int64 {
	return min(int64(len(record.Text)+len(record.Source)), heldBytes)
}

// Import is a run that is ready to start.
type Import struct {
	config    Config
	messages  *messages
	source    *source
	catalog   *catalog
	target    *target            // nil in a dry run
	pipelines *pipeline.Resolver // nil in a dry run without --pipeline

	// These belong to the goroutine that reads.
	limiter *rate.Limiter
	resume  *resumption

	// stop ends the reading at once, for a cause that would fail the later records too.
	stop    context.CancelCauseFunc
	room    *semaphore.Weighted // of heldBytes
	seen    *seenIDs
	summary Summary
	advised bool // of what to do about records that differ

	mu     sync.Mutex // the results fill the ledger, and the watch flushes it
	ledger *ledger
}

// Open checks the configuration, waits for the engine, and opens the outputs. It sends no record.
func Open(ctx context.Context, config Config) (*Import, error) {
	err := config.check()
	if err != nil {
		return nil, err
	}
	run := &Import{
		config: config, messages: newMessages(config), seen: newSeenIDs(), room: semaphore.NewWeighted(heldBytes),
		limiter: rate.NewLimiter(rate.Limit(config.Rate), max(1, int(config.Rate/20))),
	}
	run.source, err = newSource(config, run.messages)
	if err != nil {
		return nil, err
	}
	run.catalog, err = newCatalog(config, run.messages)
	if err != nil {
		return nil, err
	}
	var identity string
	if !config.DryRun {
		run.target, err = newTarget(ctx, config, run.messages, run.catalog.create)
		if err != nil {
			return nil, err
		}
		run.catalog.target, run.pipelines = run.target, run.target.pipelines
		run.source.addresser.warn = run.source.announce
		run.source.addresser.scopeHash = func(index string) ([]string, error) { return run.target.scopeHash(ctx, index) }
		identity = run.target.registry.Alias()
	}
	if config.DryRun && config.Address.Pipeline != "" {
		run.connectDryRun(ctx)
	}
	if run.pipelines != nil {
		run.source.addresser.pipelineEffect = func(index, asked string) (pipeline.Effect, error) {
			return effectOf(ctx, run.pipelines, config.Guard.RetryFor, index, asked)
		}
	}
	run.ledger, err = openLedger(config, run.source.files, identity, run.messages.say)
	if err != nil {
		return nil, err
	}
	run.resume = run.ledger.newResumption()
	return run, nil
}

// Run imports the records. The end of ctx ends only the reading: what has been read is finished and recorded.
func (r *Import) Run(ctx context.Context) (Summary, error) {
	if done := r.ledger.Counts.Read; done > 0 {
		r.messages.say(fmt.Sprintf("resuming after %d records", done))
	}
	err := r.move(ctx)
	r.messages.sayCounts()
	r.summary.Counts, r.summary.PartialInputs, r.summary.DryRun = r.ledger.Counts, r.source.partial, r.config.DryRun
	switch {
	case err != nil:
	case ctx.Err() != nil:
		err = Unfinished{errors.New("interrupted; run the same command again to finish")}
	case r.summary.Unfinished > 0 && !r.config.DryRun:
		err = Unfinished{fmt.Errorf("%d records are unfinished; run the same command again", r.summary.Unfinished)}
	}
	if closeErr := r.ledger.close(err == nil); closeErr != nil {
		return r.summary, closeErr
	}
	return r.summary, err
}

// move sends records until the input ends, ctx ends, or something stops the run.
func (r *Import) move(ctx context.Context) error {
	sending := context.WithoutCancel(ctx)
	running, stop := context.WithCancelCause(sending)
	defer stop(nil)
	r.stop = stop
	reading, stopReading := context.WithCancel(ctx)
	defer r.source.close()
	defer stopReading()
	context.AfterFunc(running, stopReading)
	r.source.onOpen = func(file *openFile) error { return r.catalog.begin(running, file) }
	defer r.startWatch(ctx)()

	var readErr error
	requests := func(yield func(guard.Request, error) bool) {
		for readErr == nil {
			var record *records.Record
			record, readErr = r.next(reading, running)
			if readErr == nil && !yield(r.request(record), nil) {
				return
			}
		}
	}
	each := func(result guard.Result) error { return r.record(sending, result) }
	var err error
	if r.target == nil {
		err = r.pretend(sending, requests, each)
	} else {
		err = r.target.send(sending, requests, each)
	}
	switch {
	case err != nil:
		return err
	case running.Err() != nil:
		return context.Cause(running)
	case errors.Is(readErr, errInputEnded), ctx.Err() != nil && errors.Is(readErr, context.Canceled):
		return nil
	}
	return readErr
}

// next returns the next record that is not behind the checkpoint, once it may be sent.
func (r *Import) next(reading, running context.Context) (*records.Record, error) {
	for running.Err() == nil {
		record, err := r.source.next(reading)
		if errors.Is(err, errInputEnded) {
			return nil, r.resume.end()
		}
		if err != nil {
			return nil, err
		}
		finished, err := r.resume.skip(record)
		if err == nil && !finished {
			err = r.admit(running, record)
			if err == nil {
				return record, nil
			}
		}
		record.Close()
		if err != nil {
			return nil, err
		}
	}
	return nil, running.Err()
}

// admit waits until a record may be sent.
func (r *Import) admit(ctx context.Context, record *records.Record) error {
	if record.Err == nil {
		record.Err = r.checkChange(record)
	}
	if record.Err == nil {
		record.Err = r.checkAvailable(record)
	}
	record.Weight = weight(record)
	if err := r.room.Acquire(ctx, record.Weight); err != nil || record.Err != nil {
		return err
	}
	if err := r.catalog.admit(ctx, record); err != nil {
		return err
	}
	if record.Err == nil && !r.config.DryRun {
		r.prepareUpdate(record)
	}
	if r.config.Rate > 0 {
		return r.limiter.Wait(ctx)
	}
	return nil
}

func (r *Import) checkAvailable(record *records.Record) error {
	if !r.config.SkipUnavailable || r.target == nil {
		return nil
	}
	return r.target.unavailable.known(record.Index)
}
