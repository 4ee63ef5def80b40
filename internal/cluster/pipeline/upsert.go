package pipeline

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// PrepareUpserts takes updates with doc_as_upsert, each with the update's body as its Source, and returns the bodies to send.
//
// The engine runs its pipelines on such a partial document, even if that is then merged. The guard
// sends a merge without its upsert, so they would not run.
func (r *Resolver) PrepareUpserts(ctx context.Context, updates []Document) []Result {
	results, all := newResults(updates)
	for _, doc := range all {
		doc.Source = gjson.Get(doc.Source, "doc").Raw
	}
	indices := r.lookUp(ctx, all)
	r.rewrite(ctx, all, indices.knownFirstPipeline)
	r.rewrite(ctx, all, indices.finalPipeline)
	for i, update := range updates {
		if results[i].Err == nil && results[i].Pipeline == None {
			update.Source = withPipedDoc(gjson.Parse(update.Source), results[i].Source)
		}
		results[i].Document = update
	}
	return results
}

// withPipedDoc keeps the partial document as it was for the upsert, on which the engine runs the pipelines by itself.
func withPipedDoc(update gjson.Result, piped string) string {
	body := `{"doc":` + piped + `,"upsert":` + update.Get("doc").Raw
	if rest := es.Without(update, "doc", "doc_as_upsert", "upsert"); rest != "{}" {
		return body + "," + rest[1:]
	}
	return body + "}"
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
