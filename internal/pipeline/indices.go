package pipeline

import (
	"context"
	"fmt"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
)

// indexPipelines are the default and the final pipeline of the index that a write would reach.
type indexPipelines struct {
	first, final string
	unknown      error // set if the index is missing, and the templates may not be read
}

// retrying makes a look-up wait for an engine that is away.
func retrying[V any](r *Resolver, read func(context.Context, es.Client, string) (V, error)) func(context.Context, string) (V, error) {
	return func(ctx context.Context, name string) (value V, err error) {
		err = fault.Retry(ctx, r.retryFor, func() error {
			value, err = read(ctx, r.client, name)
			return err
		})
		return value, err
	}
}

func readIndexPipelines(ctx context.Context, c es.Client, name string) (indexPipelines, error) {
	target := names.ResolveAll(ctx, c, []string{name})[0] // unlike Resolve, it takes a backing index
	if target.Err != nil {
		return indexPipelines{}, target.Err
	}
	if !target.Missing {
		settings, err := names.ReadSettings(ctx, c, target.Index)
		return indexPipelines{first: settings.Default, final: settings.Final}, err
	}
	settings, err := names.TemplateSettings(ctx, c, target.Index)
	found := indexPipelines{first: settings.Default, final: settings.Final}
	switch {
	case err == nil:
		return found, nil
	case es.HasType(err, "invalid_index_name_exception"):
		return found, fault.Reject(err)
	}
	err = fmt.Errorf("learn which ingest pipelines the templates give the new index %q: %w", target.Index, access.Explain(err, ""))
	if fault.Classify(err) == fault.Refused {
		return indexPipelines{unknown: err}, nil
	}
	return found, err
}
