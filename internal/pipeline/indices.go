package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"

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
	found, err := readTemplates(ctx, c, target.Index)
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

// readTemplates returns the pipelines that a missing index would be created with.
func readTemplates(ctx context.Context, c es.Client, index string) (indexPipelines, error) {
	reply, err := c.Do(ctx, es.Request{Method: http.MethodPost, Path: es.Path("_index_template", "_simulate_index", index)})
	if err != nil {
		return indexPipelines{}, err
	}
	composed := gjson.Get(reply, "template")
	if !composed.Exists() {
		return readLegacyTemplates(ctx, c, index)
	}
	settings := composed.Get("settings.index")
	return indexPipelines{first: settings.Get("default_pipeline").Str, final: settings.Get("final_pipeline").Str}, nil
}

type legacyTemplate struct {
	Order    int            `json:"order"`
	Patterns names.Patterns `json:"index_patterns"`
	Settings struct {
		Default string `json:"index.default_pipeline"`
		Final   string `json:"index.final_pipeline"`
	} `json:"settings"`
}

// readLegacyTemplates merges the templates that apply where no composable one does. The engine does not simulate them.
func readLegacyTemplates(ctx context.Context, c es.Client, index string) (indexPipelines, error) {
	params := url.Values{"flat_settings": {"true"}, "filter_path": {"*.order,*.index_patterns,*.settings"}}
	templates, err := es.Get[map[string]legacyTemplate](ctx, c, es.Path("_template"), params)
	byOrder := func(a, b legacyTemplate) int { return cmp.Compare(a.Order, b.Order) }
	var found indexPipelines
	for _, template := range slices.SortedFunc(maps.Values(templates), byOrder) {
		if template.Patterns.Match(index) {
			found.first = cmp.Or(template.Settings.Default, found.first)
			found.final = cmp.Or(template.Settings.Final, found.final)
		}
	}
	return found, err
}
