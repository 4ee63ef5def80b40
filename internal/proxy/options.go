package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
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
	newParams    url.Values // those that not every engine knows, or that have an odd value
	passed       url.Values // those that the proxy does not know, and passes on
}

var refreshPolicies = map[string]guard.Refresh{
	"": guard.RefreshNow, "true": guard.RefreshNow, "false": guard.RefreshNone, "wait_for": guard.RefreshWaitFor,
}

func parseOptions(r route) (o options, err error) {
	o = options{defaults: action{verb: r.verb, index: r.index, id: r.id, hasID: r.hasID, line: 1}, newParams: url.Values{}, passed: url.Values{}}
	for name := range r.params {
		err = cmp.Or(err, o.set(r.kind, name, r.params.Get(name)))
	}
	o.defaults.source, o.defaults.mappingType = sourceFilter(r.params), cmp.Or(r.mappingType, o.defaults.mappingType)
	return o, err
}

var duration = regexp.MustCompile(`^\d+(nanos|micros|ms|s|m|h|d)$`)

// singleParams are what a bulk has in its action lines, with the single routes that take them as parameters.
var singleParams = map[string][]verb{
	"version":           {verbCreate, verbIndex, verbUpdate, verbDelete},
	"version_type":      {verbCreate, verbIndex, verbUpdate, verbDelete},
	"if_seq_no":         {verbCreate, verbIndex, verbUpdate, verbDelete},
	"if_primary_term":   {verbCreate, verbIndex, verbUpdate, verbDelete},
	"op_type":           {verbCreate, verbIndex},
	"retry_on_conflict": {verbUpdate},
}

// set reads one parameter.
func (o *options) set(of kind, name, value string) error {
	quoted := gjson.Parse(es.Quote(value))
	switch name {
	case "index", "id", "_source", "_source_includes", "_source_excludes", "error_trace": // these are read elsewhere
	case "filter_path", "pretty", "human", "format": // the proxy gives the full, plain reply
	case "timeout":
		if !duration.MatchString(value) {
			o.newParams.Set(name, value)
		}
	case "refresh":
		policy, known := refreshPolicies[value]
		if !known {
			return invalid(fmt.Sprintf("Unknown value for refresh: [%s].", value))
		}
		o.refresh = policy
	case "wait_for_active_shards":
		if _, err := strconv.ParseUint(value, 10, 31); err != nil && value != "all" {
			return invalid(fmt.Sprintf("cannot parse ActiveShardCount[%s]", value))
		}
		o.activeShards = value
	case "routing", "pipeline":
		o.defaults.set(name, quoted)
	case "require_alias", "require_data_stream":
		o.defaults.set(name, quoted)
		if o.defaults.unsupported != "" || name == "require_data_stream" {
			o.newParams.Set(name, value)
		}
		o.defaults.newFields = ""
	case "type":
		o.defaults.mappingType = value
		o.newParams.Set(name, value)
	default:
		o.setRare(of, name, value)
	}
	return nil
}

func (o *options) setRare(of kind, name, value string) {
	switch {
	case of != bulk && slices.Contains(singleParams[name], o.defaults.verb):
		o.defaults.set(name, gjson.Parse(es.Quote(value)))
	case name == "doc_as_upsert" && o.defaults.verb == verbUpdate:
		o.defaults.docAsUpsert = value != "false"
	default:
		o.newParams.Set(name, value)
		o.passed.Set(name, value)
	}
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
