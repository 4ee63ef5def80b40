// Package pipeline runs ingest pipelines ahead of a write, through the engine's simulate API,
// so that the ID, index and routing that they choose can be guarded. It also runs the pipelines
// and the script of an upsert, which the engine must not see as one.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/memo"
)

// None is the pipeline to ask for so that an index's default one does not run.
const None = "_none"

// ErrUnfollowable means that a pipeline does something that cannot be settled ahead of the write.
var ErrUnfollowable = errors.New("cannot be followed")

func unfollowable(pipeline, why string) error {
	return fmt.Errorf("ingest pipeline %q %w: %s", pipeline, ErrUnfollowable, why)
}

// Document is a write. Only Index and Source are required.
type Document struct {
	ID          string
	Index       string
	Routing     string
	Pipeline    string
	Source      string
	Version     int64
	VersionType string
}

// Result is the write to make in place of a Document, or the reason to make none.
// Err matches es.ErrDropped for a dropped document, and is of class Rejected for any fault of the document.
type Result struct {
	Document
	Err error
}

// Resolver runs pipelines. It is safe for concurrent use.
type Resolver struct {
	client   es.Client
	retryFor time.Duration
	indices  memo.Memo[indexPipelines]
	reroutes memo.Memo[bool] // by pipeline
}

// New returns a resolver that waits up to retryFor for an engine that is away.
func New(client es.Client, retryFor time.Duration) *Resolver {
	r := &Resolver{client: client, retryFor: retryFor}
	r.indices.Lifetime, r.indices.LoadAll = 5*time.Second, r.loadIndices
	r.reroutes.Lifetime, r.reroutes.Load = time.Minute, r.loadReroutes
	return r
}

func (r *Resolver) loadReroutes(ctx context.Context, pipeline string) (reroutes bool, err error) {
	err = fault.Retry(ctx, r.retryFor, func() error {
		reroutes, err = mayReroute(ctx, r.client, pipeline)
		return err
	})
	return reroutes, err
}

// Resolve returns one result for each document, in order. It stores nothing.
//
// It takes the engine's own steps: first the pipeline that is asked for, or else the index's default one,
// and then the final pipeline of the index that the document is bound for by then. A write cannot skip
// a final pipeline, so a result has that one's ID and routing, but the source that goes into it.
func (r *Resolver) Resolve(ctx context.Context, docs []Document) []Result {
	results, all := newResults(docs)
	byDefault := slices.DeleteFunc(slices.Clone(all), func(doc *Result) bool { return doc.Pipeline != "" })
	indices := r.lookUp(ctx, byDefault)
	for _, g := range groupBy(all, indices.firstPipeline) {
		r.runFirst(ctx, g)
	}
	indices = r.lookUp(ctx, all)
	for _, g := range groupBy(all, indices.finalPipeline) {
		r.runFinal(ctx, g)
	}
	return results
}

// newResults returns each document as its own result, and a pointer to each result.
func newResults(docs []Document) ([]Result, []*Result) {
	results := make([]Result, len(docs))
	all := make([]*Result, len(docs))
	for i, doc := range docs {
		results[i].Document, all[i] = doc, &results[i]
	}
	return results, all
}

// stage returns the pipeline that a document meets next, if any.
type stage func(Document) (string, error)

// group is documents that can share a request.
type group struct {
	pipeline string
	members  []*Result
}

// groupBy leaves out the documents that have failed, or have no pipeline to run.
func groupBy(all []*Result, pipelineOf stage) []group {
	type key struct {
		pipeline string
		hasID    bool
	}
	var groups []group
	positions := map[key]int{}
	var outage error // the look-up has waited it out, so later documents need not
	for _, result := range all {
		if result.Err == nil {
			result.Err = outage
		}
		if result.Err != nil {
			continue
		}
		var pipeline string
		pipeline, result.Err = pipelineOf(result.Document)
		if fault.Classify(result.Err).Transient() {
			outage = result.Err
		}
		if result.Err != nil || !isPipeline(pipeline) {
			continue
		}
		k := key{pipeline, result.ID != ""}
		at, known := positions[k]
		if !known {
			at = len(groups)
			positions[k] = at
			groups = append(groups, group{pipeline: pipeline})
		}
		groups[at].members = append(groups[at].members, result)
	}
	return groups
}

func isPipeline(name string) bool { return cmp.Or(name, None) != None }

func (g group) documents() []Document {
	docs := make([]Document, len(g.members))
	for i, member := range g.members {
		docs[i] = member.Document
	}
	return docs
}

func (r *Resolver) runFirst(ctx context.Context, g group) {
	outs := r.simulateSteady(ctx, g.pipeline, g.documents())
	var moved []*Result
	for i := range outs {
		if outs[i].Err == nil && outs[i].Index != g.members[i].Index {
			moved = append(moved, &outs[i])
		}
	}
	r.checkMoves(ctx, g.pipeline, moved)
	for i, out := range outs {
		member := g.members[i]
		member.Err = out.Err
		if out.Err == nil {
			member.Document = out.Document
			member.Pipeline = None
		}
	}
}

// simulateSteady fails the documents whose ID comes from the clock or from chance, as a replay would store them again.
// A few documents are run twice, and all of them only if that shows a difference.
func (r *Resolver) simulateSteady(ctx context.Context, pipeline string, docs []Document) []Result {
	const sampleSize = 4
	sample := docs[:min(len(docs), sampleSize)]
	both := r.simulate(ctx, pipeline, slices.Concat(docs, sample))
	results, repeats := both[:len(docs)], both[len(docs):]
	if slices.EqualFunc(results[:len(sample)], repeats, func(a, b Result) bool { return a.ID == b.ID }) {
		return results
	}
	for i, again := range r.simulate(ctx, pipeline, docs) {
		switch {
		case results[i].Err != nil:
		case again.Err != nil:
			results[i].Err = again.Err
		case again.ID != results[i].ID:
			results[i].Err = unfollowable(pipeline, "it gives the same document another _id each time")
		}
	}
	return results
}

// checkMoves is for documents that a pipeline has sent to another index. That index's default pipeline
// runs only after Elasticsearch's reroute processor, and a simulation does not say what made the move.
func (r *Resolver) checkMoves(ctx context.Context, pipeline string, moved []*Result) {
	indices := r.lookUp(ctx, moved)
	mayReroute := sync.OnceValues(func() (bool, error) { return r.reroutes.Get(ctx, pipeline) })
	for _, doc := range moved {
		index, err := indices[doc.Index].Value, indices[doc.Index].Err
		if err != nil || index.unknown == nil && !isPipeline(index.first) {
			doc.Err = err
			continue
		}
		reroutes, err := mayReroute()
		switch {
		case err != nil || !reroutes:
			doc.Err = err
		case index.unknown != nil:
			doc.Err = index.unknown
		default:
			doc.Err = unfollowable(pipeline, fmt.Sprintf("it has a reroute processor, and index %q has the default pipeline %q", doc.Index, index.first))
		}
	}
}

// runFinal gives each document the address that the final pipeline will, and makes sure that it then stays.
func (r *Resolver) runFinal(ctx context.Context, g group) {
	var moved []*Result
	for i, out := range r.simulate(ctx, g.pipeline, g.documents()) {
		member := g.members[i]
		switch {
		case out.Err != nil:
			member.Err = out.Err
		case out.Index != member.Index:
			member.Err = unfollowable(g.pipeline, "it is a final pipeline, and changes _index")
		case out.Version != member.Version || out.VersionType != member.VersionType:
			member.Err = unfollowable(g.pipeline, "it is a final pipeline, and changes _version")
		case out.ID != member.ID || out.Routing != member.Routing:
			member.ID, member.Routing = out.ID, out.Routing
			moved = append(moved, member)
		}
	}
	same := func(Document) (string, error) { return g.pipeline, nil }
	for _, again := range groupBy(moved, same) {
		r.checkSettled(ctx, again)
	}
}

func (r *Resolver) checkSettled(ctx context.Context, g group) {
	for i, out := range r.simulate(ctx, g.pipeline, g.documents()) {
		member := g.members[i]
		member.Err = out.Err
		if out.Err == nil && (out.ID != member.ID || out.Routing != member.Routing) {
			member.Err = unfollowable(g.pipeline, "it is a final pipeline, and changes _id or _routing anew each time")
		}
	}
}
