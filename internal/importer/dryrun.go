package importer

import (
	"context"
	"iter"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/importer/records"
)

// connectDryRun gives a dry run the engine for one purpose: to run the pipeline that the user has named.
func (r *Import) connectDryRun(ctx context.Context) {
	reg, err := r.config.Connect(ctx)
	if err != nil {
		r.messages.say("the dry run does not run the pipeline: " + err.Error())
		return
	}
	r.pipelines = pipeline.New(es.New(reg.Client()), r.config.Guard.RetryFor, r.messages.logger())
}

// pretend is send for a dry run.
func (r *Import) pretend(ctx context.Context, requests iter.Seq2[guard.Request, error], each func(guard.Result) error) error {
	const mostRecords = 1000
	var (
		batch []*records.Record
		held  int64
	)
	flush := func() error {
		r.previewPipelines(ctx, batch)
		for _, record := range batch {
			if err := each(guard.Result{Tag: record}); err != nil {
				return err
			}
		}
		batch, held = batch[:0], 0
		return nil
	}
	for request := range requests {
		record := request.Tag.(*records.Record)
		// The reader waits for room, which only a finished record gives back.
		r.room.Release(record.Weight)
		held += record.Weight
		record.Weight = 0
		batch = append(batch, record)
		if r.pipelines != nil && len(batch) < mostRecords && held < heldBytes {
			continue
		}
		if err := flush(); err != nil {
			return err
		}
	}
	return flush()
}

// previewPipelines turns each record into what its pipelines make of it. Its text stays, for --rejects.
func (r *Import) previewPipelines(ctx context.Context, batch []*records.Record) {
	if r.pipelines == nil {
		return
	}
	var (
		written []*records.Record
		docs    []pipeline.Document
	)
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
		record := written[i]
		switch {
		case result.Err != nil:
			record.Err = stopUnlessRejected(result.Err)
		case result.ID == "":
			record.Err = errNoPipelineID
		default:
			record.ID, record.Index, record.Routing, record.Source = result.ID, result.Index, result.Routing, result.Source
			record.Err = es.CheckID(record.ID)
		}
	}
}
