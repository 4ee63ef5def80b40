package pipeline

import "context"

// PrepareMerge runs the first and the final pipeline on partial documents, since a plain update runs neither.
func (r *Resolver) PrepareMerge(ctx context.Context, docs []Document) []Result {
	results, all := newResults(docs)
	indices := r.lookUp(ctx, all)
	r.rewrite(ctx, all, indices.knownFirstPipeline)
	r.rewrite(ctx, all, indices.finalPipeline)
	return results
}

// rewrite keeps only the source that a stage gives.
func (r *Resolver) rewrite(ctx context.Context, all []*Result, pipelineOf stage) {
	for _, g := range groupBy(all, pipelineOf) {
		for i, out := range r.simulate(ctx, g.pipeline, g.documents()) {
			member := g.members[i]
			member.Source, member.Pipeline, member.Err = out.Source, None, out.Err
		}
	}
}
