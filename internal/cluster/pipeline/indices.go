package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// indexPipelines are the default and the final pipeline of the index that a write would reach.
type indexPipelines struct {
	first, final string
	viaAlias     bool
	unknown      error // set if the index is missing, and the templates may not be read
}

type indexAnswer = memo.Answer[indexPipelines]

// indexAnswers are by the name that a document is bound for.
type indexAnswers map[string]indexAnswer

func (all indexAnswers) firstPipeline(doc Document) (string, error) {
	if doc.Pipeline != "" {
		return doc.Pipeline, nil
	}
	index := all[doc.Index]
	if index.Err != nil {
		return "", index.Err
	}
	return index.Value.first, index.Value.unknown
}

// knownFirstPipeline passes over one that the role may not learn of. The write then runs it.
func (all indexAnswers) knownFirstPipeline(doc Document) (string, error) {
	index := all[doc.Index]
	return cmp.Or(doc.Pipeline, index.Value.first), index.Err
}

// finalPipeline passes over one that the role may not learn of. Few of them rename, and the guard sees it if one does.
func (all indexAnswers) finalPipeline(doc Document) (string, error) {
	index := all[doc.Index]
	return index.Value.final, index.Err
}

// lookUp asks at once about the indices of all documents that have not failed. It waits for an engine that is away.
func (r *Resolver) lookUp(ctx context.Context, docs []*Result) (found indexAnswers) {
	var asked []string
	for _, doc := range docs {
		if doc.Err == nil {
			asked = append(asked, doc.Index)
		}
	}
	_ = fault.Retry(ctx, r.retryFor, func() error { // each answer has its own error
		found = r.lookUpNames(ctx, asked)
		for _, answer := range found {
			if fault.Classify(answer.Err).Transient() {
				return answer.Err
			}
		}
		return nil
	})
	return found
}

func (r *Resolver) lookUpNames(ctx context.Context, asked []string) indexAnswers {
	slices.Sort(asked)
	asked = slices.Compact(asked)
	found := make(indexAnswers, len(asked))
	for i, answer := range r.indices.GetAll(ctx, asked) {
		found[asked[i]] = answer
	}
	return found
}

func (r *Resolver) loadIndices(ctx context.Context, asked []string, _ []indexPipelines) []indexAnswer {
	c := r.client
	var (
		existing, missing []int // positions in asked
		indices           []string
	)
	answers := make([]indexAnswer, len(asked))
	targets := names.ResolveAll(ctx, c, asked) // unlike Resolve, it takes a backing index
	for at, target := range targets {
		switch {
		case target.Err != nil:
			answers[at].Err = target.Err
		case target.IsSet(), target.Unwritable != nil && target.Stream == "": // the write will fail, and say why
		case target.Missing:
			missing = append(missing, at)
		default:
			existing = append(existing, at)
			indices = append(indices, target.Index)
		}
	}
	settings, errs := names.ReadAllSettings(ctx, c, indices)
	for i, at := range existing {
		answers[at].Value = indexPipelines{first: settings[i].Default, final: settings[i].Final}
		answers[at].Value.viaAlias = targets[at].IsAlias && targets[at].Stream == ""
		answers[at].Err = errs[i]
	}
	// The engine simulates templates for one index at a time.
	names.Concurrently(len(missing), func(i int) {
		at := missing[i]
		answers[at].Value, answers[at].Err = readTemplatePipelines(ctx, c, targets[at].Index)
	})
	return answers
}

func readTemplatePipelines(ctx context.Context, c es.Client, index string) (indexPipelines, error) {
	settings, err := names.TemplateSettings(ctx, c, index)
	found := indexPipelines{first: settings.Default, final: settings.Final}
	switch {
	case err == nil:
		return found, nil
	case es.HasType(err, "invalid_index_name_exception"):
		return found, fault.Reject(err)
	}
	err = fmt.Errorf("%w the templates, to learn the ingest pipelines of the new index %q: %w", ErrNotSimulated, index, access.Explain(err, ""))
	if fault.Classify(err) == fault.Refused {
		return indexPipelines{unknown: err}, nil
	}
	return found, err
}
