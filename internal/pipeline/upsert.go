package pipeline

import "context"

// Prepare runs the first pipeline on upserts that make a document. As in the engine, it changes only their source.
// The final pipeline is left to the write, which cannot skip it. Each document needs an ID.
func (r *Resolver) Prepare(ctx context.Context, docs []Document) []Result {
	results, all := newResults(docs)
	indices := r.lookUp(ctx, all)
	r.rewrite(ctx, all, indices.knownFirstPipeline)
	return results
}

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

// RunScript runs a script, given as JSON, in a script processor. There ctx is the document's source.
func (r *Resolver) RunScript(ctx context.Context, script string, docs []Document) []Result {
	s := r.inlineSimulation("an upsert's script", `{"script":`+script+`}`)
	s.isScript = true
	return s.runAll(ctx, docs)
}
