package devcluster

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"
)

// Facts are what an engine says about itself.
type Facts struct {
	Elasticsearch bool // or else OpenSearch
	Version       string
	Modules       []string // and plugins
	Secured       bool     // the engine's URL has credentials
}

// Has reports whether the engine has any of these modules or plugins.
func (f Facts) Has(modules ...string) bool {
	return slices.ContainsFunc(modules, func(module string) bool { return slices.Contains(f.Modules, module) })
}

// Facts asks one node. It does not use GET /, which Elasticsearch 8's test distribution lacks.
func (e *Engine) Facts(ctx context.Context) (Facts, error) {
	address, err := url.Parse(e.URL)
	if err != nil {
		return Facts{}, err
	}
	reply, err := call(ctx, http.MethodGet, e.URL+"/_nodes/_local/plugins", "")
	if err != nil {
		return Facts{}, err
	}
	node := gjson.Get(reply, "nodes.*")
	facts := Facts{Elasticsearch: node.Get("build_flavor").Exists(), Version: node.Get("version").Str, Secured: address.User != nil}
	for _, name := range node.Get("[modules.#.name,plugins.#.name].@flatten").Array() {
		facts.Modules = append(facts.Modules, name.Str)
	}
	return facts, nil
}
