package pipeline

import (
	"cmp"
	"context"
)

// Prepare runs the first pipeline on upserts that make a document. As in the engine, it changes only their source.
// The final pipeline is left to the write, which cannot skip it. Each document needs an ID.
func (r *Resolver) Prepare(ctx context.Context, docs []Document) []Result {
	return r.rewrite(ctx, docs, r.knownFirstPipeline)
}

// PrepareMerge runs the first and the final pipeline on partial documents, since a plain update runs neither.
func (r *Resolver) PrepareMerge(ctx context.Context, docs []Document) []Result {
	return r.rewrite(ctx, docs, r.knownFirstPipeline, r.finalPipeline)
}

// knownFirstPipeline passes over one that the role may not learn of. The write then runs it.
func (r *Resolver) knownFirstPipeline(ctx context.Context, doc Document) (string, error) {
	index, err := r.indices.Get(ctx, doc.Index)
	return cmp.Or(doc.Pipeline, index.first), err
}

// rewrite keeps only the source that each stage gives.
func (r *Resolver) rewrite(ctx context.Context, docs []Document, stages ...stage) []Result {
	results, all := newResults(docs)
	for _, pipelineOf := range stages {
		for _, g := range groupBy(ctx, all, pipelineOf) {
			for i, out := range r.simulate(ctx, g.pipeline, g.documents()) {
				member := g.members[i]
				member.Source, member.Pipeline, member.Err = out.Source, None, out.Err
			}
		}
	}
	return results
}

// RunScript runs a script, given as JSON, in a script processor. There ctx is the document's source.
func (r *Resolver) RunScript(ctx context.Context, script string, docs []Document) []Result {
	s := r.inlineSimulation("an upsert's script", `{"script":`+script+`}`)
	s.isScript = true
	return s.runAll(ctx, docs)
}
