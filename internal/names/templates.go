package names

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// TemplateSettings returns the pipelines that a missing index would be created with, and no other setting.
func TemplateSettings(ctx context.Context, c es.Client, index string) (Settings, error) {
	reply, err := c.Do(ctx, es.Request{Method: http.MethodPost, Path: es.Path("_index_template", "_simulate_index", index)})
	if err != nil {
		return Settings{}, err
	}
	composed := gjson.Get(reply, "template")
	if !composed.Exists() {
		return legacyTemplateSettings(ctx, c, index)
	}
	settings := composed.Get("settings.index")
	return Settings{Default: settings.Get("default_pipeline").Str, Final: settings.Get("final_pipeline").Str}, nil
}

type legacyTemplate struct {
	Order    int      `json:"order"`
	Patterns Patterns `json:"index_patterns"`
	Settings struct {
		Default string `json:"index.default_pipeline"`
		Final   string `json:"index.final_pipeline"`
	} `json:"settings"`
}

// legacyTemplateSettings merges the templates that apply where no composable one does. The engine does not simulate them.
func legacyTemplateSettings(ctx context.Context, c es.Client, index string) (Settings, error) {
	params := url.Values{"flat_settings": {"true"}, "filter_path": {"*.order,*.index_patterns,*.settings"}}
	templates, err := es.Get[map[string]legacyTemplate](ctx, c, es.Path("_template"), params)
	byOrder := func(a, b legacyTemplate) int { return cmp.Compare(a.Order, b.Order) }
	var found Settings
	for _, template := range slices.SortedFunc(maps.Values(templates), byOrder) {
		if template.Patterns.Match(index) {
			found.Default = cmp.Or(template.Settings.Default, found.Default)
			found.Final = cmp.Or(template.Settings.Final, found.Final)
		}
	}
	return found, err
}
