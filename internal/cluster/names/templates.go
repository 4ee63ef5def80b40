package names

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// TemplateSettings returns the pipelines and the durability that a missing index would be created with, and no other setting.
func TemplateSettings(ctx context.Context, c es.Client, index string) (Settings, error) {
	layers, err := readTemplates(ctx, c, index, "settings")
	var found Settings
	for _, settings := range layers {
		found.Default = cmp.Or(settings.Get("index.default_pipeline").Str, found.Default)
		found.Final = cmp.Or(settings.Get("index.final_pipeline").Str, found.Final)
		if durability := settings.Get("index.translog.durability"); durability.Exists() {
			found.AsyncLog = strings.EqualFold(durability.Str, "async")
		}
	}
	return found, err
}

// Mappings are those that the templates would give a missing index.
type Mappings []gjson.Result

// TemplateMappings reads the mappings that a missing index would be created with.
func TemplateMappings(ctx context.Context, c es.Client, index string) (Mappings, error) {
	return readTemplates(ctx, c, index, "mappings")
}

// readTemplates returns one section of each template that applies to a missing index, the weakest first.
func readTemplates(ctx context.Context, c es.Client, index, section string) ([]gjson.Result, error) {
	reply, err := c.Do(ctx, es.Request{Method: http.MethodPost, Path: es.Path("_index_template", "_simulate_index", index), Patience: es.LookUpPatience})
	if err != nil {
		return nil, err
	}
	composed := gjson.Get(reply, "template")
	if !composed.Exists() {
		return readLegacyTemplates(ctx, c, index, section)
	}
	return []gjson.Result{composed.Get(section)}, nil
}

// readLegacyTemplates reads those that apply where no composable template does. The engine does not simulate them.
func readLegacyTemplates(ctx context.Context, c es.Client, index, section string) ([]gjson.Result, error) {
	params := url.Values{"filter_path": {"*.order,*.index_patterns,*." + section}}
	reply, err := c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path("_template"), Params: params})
	if err != nil {
		return nil, err
	}
	var applying []gjson.Result
	for _, template := range gjson.Parse(reply).ForEach {
		var patterns Patterns
		for _, pattern := range template.Get("index_patterns").ForEach {
			patterns = append(patterns, pattern.Str)
		}
		if patterns.Match(index) {
			applying = append(applying, template)
		}
	}
	slices.SortFunc(applying, func(a, b gjson.Result) int { return cmp.Compare(a.Get("order").Int(), b.Get("order").Int()) })
	var sections []gjson.Result
	for _, template := range applying {
		sections = append(sections, template.Get(section))
	}
	return sections, nil
}
