package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
)

// options are the parameters that hold for a whole write request.
type options struct {
	defaults     action
	refresh      guard.Refresh
	activeShards string
	upstream     url.Values // for the actions that are forwarded
}

var refreshPolicies = map[string]guard.Refresh{
	"": guard.RefreshNow, "true": guard.RefreshNow, "false": guard.RefreshNone, "wait_for": guard.RefreshWaitFor,
}

func parseOptions(r route, header http.Header) (options, error) {
	o := options{defaults: action{verb: r.verb, index: r.index, id: r.id, hasID: r.hasID}, upstream: url.Values{}}
	for name := range r.params {
		value := r.params.Get(name)
		forward, err := o.set(r.kind, name, value)
		if err != nil {
			return o, err
		}
		if forward {
			o.upstream.Set(name, value)
		}
	}
	o.defaults.source = sourceFilter(r.params)
	if r.mappingType != "" {
		o.defaults.set("_type", gjson.Parse(es.Quote(r.mappingType)))
	}
	for _, name := range []string{"es-security-runas-user", "opendistro_security_impersonate_as"} {
		if header.Get(name) != "" {
			o.defaults.cannotHonour("the header [" + name + "]")
		}
	}
	return o, nil
}

// set reads one parameter, and reports whether a bulk of forwarded actions takes it too.
func (o *options) set(of kind, name, value string) (forward bool, err error) {
	quoted := gjson.Parse(es.Quote(value))
	switch name {
	case "index", "id": // the route has them
		return false, nil
	case "filter_path", "pretty", "human", "include_source_on_error": // the proxy gives the full, plain reply
		return false, nil
	case "error_trace", "timeout", "_source", "_source_includes", "_source_excludes":
		return true, nil
	case "refresh":
		policy, known := refreshPolicies[value]
		if !known {
			return false, invalid(fmt.Sprintf("Unknown value for refresh: [%s].", value))
		}
		o.refresh = policy
		return true, nil
	case "wait_for_active_shards":
		if _, err := strconv.ParseUint(value, 10, 31); err != nil && value != "all" {
			return false, invalid(fmt.Sprintf("cannot parse ActiveShardCount[%s]", value))
		}
		o.activeShards = value
		return true, nil
	case "routing", "pipeline", "require_alias", "require_data_stream", "list_executed_pipelines", "format":
		o.defaults.set(name, quoted)
		return of == bulk, nil
	case "type":
		o.defaults.set("_type", quoted)
		return false, nil
	}
	switch {
	case of == bulk || strings.HasPrefix(name, "_"):
		o.defaults.cannotHonour("[" + name + "]")
	case name == "doc_as_upsert" && o.defaults.verb == verbUpdate:
		o.defaults.docAsUpsert = value != "false"
	default:
		o.defaults.set(name, quoted)
	}
	return false, nil
}

// sourceFilter returns what the _source parameters ask for, as a body would say it, or nothing.
func sourceFilter(params url.Values) string {
	var filter struct {
		Includes []string `json:"includes,omitempty"`
		Excludes []string `json:"excludes,omitempty"`
	}
	list := func(name string) []string {
		return strings.FieldsFunc(params.Get(name), func(c rune) bool { return c == ',' })
	}
	source := params.Get("_source")
	filter.Includes, filter.Excludes = list("_source_includes"), list("_source_excludes")
	switch {
	case source == "false", !params.Has("_source") && len(filter.Includes)+len(filter.Excludes) == 0:
		return ""
	case source != "true" && len(filter.Includes) == 0:
		filter.Includes = list("_source")
	}
	text, _ := json.Marshal(filter) // strings always encode
	return string(text)
}
