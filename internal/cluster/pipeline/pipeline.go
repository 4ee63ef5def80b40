// Package pipeline finds the ingest pipelines that may choose a document's ID, index or routing, and runs
// them ahead of the write, through the engine's simulate API, so that what they choose can be guarded.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// None is the pipeline to ask for so that an index's default one does not run.
const None = "_none"

var (
	// ErrUnfollowable means that a pipeline does something that cannot be settled ahead of the write.
	ErrUnfollowable = errors.New("cannot be followed")
	// ErrRandomID means that a document's ID comes from the clock or from chance, so that a replay would have another.
	ErrRandomID = fault.Reject(errors.New("gives the same document another _id each time"))
)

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
// With ErrUnfollowable, the Document has the address as far as it is known.
type Result struct {
	Document
	Err error
}

// Resolver runs pipelines. It is safe for concurrent use.
type Resolver struct {
	client   es.Client
	retryFor time.Duration
	logger   *slog.Logger
	warning  sync.Once
	catalog  memo.Memo[catalog]
	indices  memo.Memo[indexPipelines]
}

// New returns a resolver that waits up to retryFor for an engine that is away.
func New(client es.Client, retryFor time.Duration, logger *slog.Logger) *Resolver {
	r := &Resolver{client: client, retryFor: retryFor, logger: logger}
	r.catalog.Lifetime, r.catalog.LoadAll = time.Second, r.loadCatalog
	r.indices.Lifetime, r.indices.LoadAll = time.Second, r.loadIndices
	return r
}

// Resolve returns one result for each document, in order. It stores nothing.
//
// It takes the engine's own steps: first the pipeline that is asked for, or else the index's default one,
// and then the final pipeline of the index that the document is bound for by then. A write cannot skip
// a final pipeline, so a result has that one's ID and routing, but the source that goes into it.
// A document whose address stays as it is comes back unchanged, and the engine runs its pipelines.
// The exception is a pipeline that may set _index behind an alias: it could take the write out of an older index.
func (r *Resolver) Resolve(ctx context.Context, docs []Document) []Result {
	results, all := newResults(docs)
	var known catalog
	err := fault.Retry(ctx, r.retryFor, func() (err error) {
		known, err = r.catalog.Get(ctx, "")
		return err
	})
	for _, doc := range all {
		doc.Err = err
	}
	const mostReroutes = 16 // the engine refuses a cycle
	for hops, next := 0, all; len(next) > 0; hops++ {
		if hops == mostReroutes {
			for _, doc := range next {
				doc.Err = fault.Reject(errors.New("ingest pipelines reroute the document without end"))
			}
			break
		}
		next = r.runFirstPipelines(ctx, &known, next)
	}
	indices := r.lookUp(ctx, all)
	for _, g := range groupBy(all, indices.finalPipeline) {
		r.runFinal(ctx, &known, g)
	}
	for i, doc := range docs {
		result := &results[i]
		first, _ := indices.knownFirstPipeline(doc)
		mustRunAhead := indices[doc.Index].Value.viaAlias && known.effectOf(first).Has(Moves)
		if result.address() == doc.address() && (result.Err == nil && !mustRunAhead || errors.Is(result.Err, errSetsMore)) {
			*result = Result{Document: doc}
		}
	}
	return results
}

func (d Document) address() Document {
	d.Pipeline, d.Source = "", ""
	return d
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

// runFirstPipelines returns the documents that were rerouted, and so have another default pipeline to meet.
func (r *Resolver) runFirstPipelines(ctx context.Context, known *catalog, docs []*Result) (rerouted []*Result) {
	byDefault := slices.DeleteFunc(slices.Clone(docs), func(doc *Result) bool { return doc.Pipeline != "" })
	indices := r.lookUp(ctx, byDefault)
	for _, g := range groupBy(docs, indices.firstPipeline) {
		effect := known.effectOf(g.pipeline)
		var moved []*Result
		for i, out := range r.simulateSteady(ctx, g, effect) {
			member := g.members[i]
			if out.Err == nil && out.Index != member.Index {
				moved = append(moved, member)
			}
			if out.Index != "" {
				member.Document = out.Document
			}
			member.Pipeline, member.Err = None, out.Err
		}
		switch {
		case effect&Moves == Reroutes:
			for _, doc := range moved {
				doc.Pipeline = ""
			}
			rerouted = append(rerouted, moved...)
		case effect.Has(Reroutes):
			r.refuseDefaultPipelines(ctx, moved, unfollowable(g.pipeline, "it both sets _index and has a reroute processor"))
		case effect.Has(Unseen):
			r.refuseDefaultPipelines(ctx, moved, known.unreadable)
		}
	}
	return rerouted
}

// simulateSteady finds the IDs that come from the clock or from chance, by running their documents twice.
func (r *Resolver) simulateSteady(ctx context.Context, g group, effect Effect) []Result {
	docs := g.documents()
	results := r.simulate(ctx, g.pipeline, docs)
	var (
		renamed   []Document
		positions []int
	)
	for i, doc := range docs {
		if effect.Has(Unsteady) && results[i].Err == nil && results[i].ID != doc.ID {
			renamed, positions = append(renamed, doc), append(positions, i)
		}
	}
	for i, again := range r.simulate(ctx, g.pipeline, renamed) {
		switch first := &results[positions[i]]; {
		case again.Err != nil:
			first.Err = again.Err
		case again.ID != first.ID:
			first.Err = fmt.Errorf("ingest pipeline %q %w", g.pipeline, ErrRandomID)
		}
	}
	return results
}

// refuseDefaultPipelines is for documents that may or may not have been rerouted. The new index's
// default pipeline runs only after a reroute, and a simulation does not say what made the move.
func (r *Resolver) refuseDefaultPipelines(ctx context.Context, moved []*Result, doubt error) {
	indices := r.lookUp(ctx, moved)
	for _, doc := range moved {
		index := indices[doc.Index]
		doc.Err = cmp.Or(index.Err, index.Value.unknown)
		if doc.Err == nil && isPipeline(index.Value.first) {
			doc.Err = fmt.Errorf("index %q has the default pipeline %q, and %w", doc.Index, index.Value.first, doubt)
		}
	}
}

// runFinal gives each document the address that the final pipeline will, and makes sure that it then stays.
func (r *Resolver) runFinal(ctx context.Context, known *catalog, g group) {
	var moved []*Result
	for i, out := range r.simulateSteady(ctx, g, known.effectOf(g.pipeline)) {
		member := g.members[i]
		switch {
		case out.Err != nil && !errors.Is(out.Err, errSetsMore): // the write runs this pipeline itself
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
