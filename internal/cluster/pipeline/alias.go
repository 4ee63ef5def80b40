package pipeline

// The engine sends every write through an alias to its write index, whose pipelines may remove what must not be stored.
// The guard sends it to an older index if the document is there, so this file makes it meet the same pipelines.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/fault"
)

// Alias knows the pipelines of an alias's indices.
type Alias struct {
	known      catalog
	writeIndex string
	members    []string
	indices    indexAnswers // of the write index, and of the others if a write may depend on them
}

// OfAlias returns nil if the write index is known to have no pipelines. It fails only while the engine is away.
// CheckSingleUpdate may be called only if forSingleUpdates is set.
func (r *Resolver) OfAlias(ctx context.Context, writeIndex string, members []string, forSingleUpdates bool) (*Alias, error) {
	known, err := r.catalog.Get(ctx, "")
	if err != nil || !known.needsIndex(Route{Thorough: true}) {
		return nil, err
	}
	indices := r.lookUpNames(ctx, []string{writeIndex})
	switch write := indices[writeIndex]; {
	case write.Err != nil:
	case !isPipeline(write.Value.first) && !isPipeline(write.Value.final):
		return nil, nil
	case isPipeline(write.Value.final), forSingleUpdates:
		indices = r.lookUpNames(ctx, append([]string{writeIndex}, members...))
	}
	for _, index := range indices {
		if fault.Classify(index.Err).Transient() {
			return nil, index.Err
		}
	}
	return &Alias{known: known, writeIndex: writeIndex, members: members, indices: indices}, nil
}

// IsOlder reports whether the index is another member than the write index. An index that the
// alias has left during a request was its write index then, so its own pipelines are the right ones.
func (a *Alias) IsOlder(index string) bool {
	return index != a.writeIndex && slices.Contains(a.members, index)
}

// PipelineIn returns the pipeline that a write must name in an older index. Asked is the request's own, if any.
func (a *Alias) PipelineIn(index, asked string) (string, error) {
	write, older, err := a.compare(index)
	first := cmp.Or(asked, write.first)
	switch {
	case err != nil:
		return "", err
	case a.known.effectOf(first).Has(Moves): // and Resolve could not run it ahead
		return "", fmt.Errorf("it belongs in index %q, and pipeline %q may send it elsewhere; name that index in the request", index, first)
	case !lacks(older.final, write.final):
		return first, nil
	case isPipeline(first): // a write can name only one
		return "", a.errLacks(index, "final_pipeline", write.final)
	default:
		return write.final, nil
	}
}

// CheckSingleUpdate refuses an older index that has other pipelines, since the Update API cannot name one.
func (a *Alias) CheckSingleUpdate(index string) error {
	write, older, err := a.compare(index)
	switch {
	case err != nil:
		return err
	case lacks(older.first, write.first):
		return a.errLacks(index, "default_pipeline", write.first)
	case lacks(older.final, write.final):
		return a.errLacks(index, "final_pipeline", write.final)
	default:
		return nil
	}
}

// compare only quotes a failed look-up, which would otherwise pass for the engine's answer to the write.
func (a *Alias) compare(index string) (write, older indexPipelines, err error) {
	if cause := cmp.Or(a.indices[a.writeIndex].Err, a.indices[index].Err); cause != nil {
		err = fmt.Errorf("cannot see whether index %q has the pipelines of the alias's write index %q: %s", index, a.writeIndex, cause.Error())
	}
	return a.indices[a.writeIndex].Value, a.indices[index].Value, err
}

func lacks(has, wanted string) bool { return isPipeline(wanted) && has != wanted }

func (a *Alias) errLacks(index, setting, pipeline string) error {
	return fmt.Errorf("it belongs in index %q, where it would miss pipeline %q of the alias's write index %q; "+
		"set that pipeline as the %s of %[1]q, or name that index in the request to do without it", index, pipeline, a.writeIndex, setting)
}
