package importer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/pipeline"
	"github.com/createonce/createonce/internal/records"
)

var (
	// errNotSent marks a record whose pipeline failed through no fault of its own. It stops the run.
	errNotSent      = errors.New("not sent")
	errNoPipelineID = errors.New("the record has no _id, and no ingest pipeline gave it one; choose one with --id-field, --id-hash or --id-hash-record")
)

const (
	stageRecords = 1000 // in a batch
	stageBatches = 4    // under way at once
	stageLinger  = 20 * time.Millisecond
)

func (r *Import) newResolver(ctx context.Context) (*pipeline.Resolver, error) {
	if r.target != nil {
		return pipeline.New(r.target.client, r.config.Guard.RetryFor), nil
	}
	// Even a dry run needs the engine to learn the addresses.
	reg, err := connect(ctx, r.config, r.messages)
	if err != nil {
		return nil, err
	}
	return pipeline.New(es.New(reg.Client()), r.config.Guard.RetryFor), nil
}

// pipelineStage reads ahead, runs the records' pipelines a batch at a time, and hands the records on in order.
type pipelineStage struct {
	running context.Context
	read    chan *records.Record
	readErr error // set before read is closed
	batches chan *pipelineBatch
	ready   []*records.Record
}

type pipelineBatch struct {
	records  []*records.Record
	resolved chan struct{}
}

func (r *Import) startPipelineStage(running context.Context, source func() (*records.Record, error)) *pipelineStage {
	s := &pipelineStage{
		running: running,
		read:    make(chan *records.Record, stageRecords),
		batches: make(chan *pipelineBatch, stageBatches-1),
	}
	go s.readAll(source)
	go func() {
		defer close(s.batches)
		for first := range s.read {
			batch := &pipelineBatch{records: s.gather(first), resolved: make(chan struct{})}
			s.batches <- batch
			go func() {
				defer close(batch.resolved)
				r.resolvePipelines(running, batch.records)
			}()
		}
	}()
	return s
}

func (s *pipelineStage) readAll(source func() (*records.Record, error)) {
	defer close(s.read)
	for {
		record, err := source()
		if err != nil {
			s.readErr = err
			return
		}
		s.read <- record
	}
}

// gather waits only a moment for a full batch, as a pipe may have nothing more for now.
func (s *pipelineStage) gather(first *records.Record) []*records.Record {
	batch := []*records.Record{first}
	deadline := time.After(stageLinger)
	for len(batch) < stageRecords {
		select {
		case record, open := <-s.read:
			if !open {
				return batch
			}
			batch = append(batch, record)
		case <-deadline:
			return batch
		}
	}
	return batch
}

// next returns the source's error after the last record that was read, or at once if the run has been stopped.
func (s *pipelineStage) next() (*records.Record, error) {
	if len(s.ready) == 0 {
		batch, open := <-s.batches
		if !open {
			return nil, s.readErr
		}
		<-batch.resolved
		s.ready = batch.records
	}
	if s.running.Err() != nil {
		return nil, s.running.Err()
	}
	record := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	return record, nil
}

// discard stops the run, waits for the stage's goroutines, and closes the records that were not handed on.
func (s *pipelineStage) discard(stop context.CancelCauseFunc) {
	stop(nil)
	for batch := range s.batches {
		<-batch.resolved
		s.ready = append(s.ready, batch.records...)
	}
	for _, record := range s.ready {
		record.Close()
	}
}

// resolvePipelines turns each record into what its pipeline makes of it. Its text stays, for --rejects.
func (r *Import) resolvePipelines(ctx context.Context, batch []*records.Record) {
	if r.target != nil {
		r.target.inFlight.Add(1) // so that the watch notices an engine that is away
		defer r.target.inFlight.Add(-1)
	}
	var written []*records.Record
	var docs []pipeline.Document
	for _, record := range batch {
		if record.Err != nil || record.Delete || record.Update != "" {
			continue
		}
		written = append(written, record)
		docs = append(docs, pipeline.Document{
			ID: record.ID, Index: record.Index, Routing: record.Routing, Pipeline: record.Pipeline,
			Source: record.Source, Version: record.Version, VersionType: record.VersionType,
		})
	}
	for i, result := range r.pipelines.Resolve(ctx, docs) {
		written[i].Err = applyPipeline(written[i], result)
	}
	for _, record := range batch {
		if record.Err == nil {
			record.Err = r.checkAvailable(record)
		}
	}
}

// pipelineError tells a record's own fault from one that stops the run.
func pipelineError(err error) error {
	if err == nil || fault.Classify(err) == fault.Rejected {
		return err
	}
	return fmt.Errorf("%w: %w", errNotSent, err)
}

func applyPipeline(record *records.Record, result pipeline.Result) error {
	switch {
	case result.Err != nil:
		return pipelineError(result.Err)
	case result.ID == "":
		return errNoPipelineID
	case result.Source != record.Source:
		record.Unpiped = record.Source
	}
	record.ID, record.Index, record.Routing = result.ID, result.Index, result.Routing
	record.Pipeline, record.Source = result.Pipeline, result.Source
	record.Version, record.VersionType = result.Version, result.VersionType
	return es.CheckID(record.ID)
}
