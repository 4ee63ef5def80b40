package proxy

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
)

type verb string

const (
	verbCreate verb = "create"
	verbIndex  verb = "index"
	verbUpdate verb = "update"
	verbDelete verb = "delete"
)

// action is one write: an item of a bulk, or a whole single-document request.
type action struct {
	verb                         verb
	index, id, routing, pipeline string
	hasID                        bool
	createOnly                   bool
	requireAlias                 bool
	conditional                  bool
	wantsSource                  bool
	carried                      []byte // fields that go upstream with it, each after a comma
	unsupported                  string // the first field that the guard cannot honour

	text []byte // its lines in the bulk
	body []byte

	answer answer
}

// set reads one field of an action line, or one parameter of a request.
func (a *action) set(name string, value gjson.Result) {
	text := value.Str
	if value.Type != gjson.String {
		text = value.Raw // a number keeps its digits
	}
	// The engine takes these two numbers for no condition at all.
	if value.Type == gjson.Null || name == "if_seq_no" && int64(value.Float()) == -2 || name == "if_primary_term" && int64(value.Float()) == 0 {
		return
	}
	switch name {
	case "_index":
		a.index = text
	case "_id":
		a.id, a.hasID = text, true
		if strings.ContainsRune(text, utf8.RuneError) && strings.Contains(strings.ToLower(value.Raw), `\ud`) || value.Type == gjson.JSON {
			a.unsupported = "an _id that is not valid text"
		}
	case "routing":
		a.routing = text
	case "pipeline":
		a.pipeline = text
	case "require_alias":
		a.requireAlias = text != "false"
	case "op_type":
		a.createOnly = a.createOnly || strings.EqualFold(text, "create")
	case "if_seq_no", "if_primary_term", "retry_on_conflict", "_source":
		a.conditional = a.conditional || strings.HasPrefix(name, "if_")
		a.wantsSource = a.wantsSource || name == "_source" && text != "false"
		a.carried = fmt.Appendf(a.carried, `,%q:%s`, name, value.Raw)
	default:
		if harmless[name] != text && a.unsupported == "" {
			a.unsupported = "[" + name + "]"
		}
	}
}

// harmless are fields with the one value that asks for nothing.
var harmless = map[string]string{
	"_type": "_doc", "version_type": "internal", "dynamic_templates": "{}", "wait_for_active_shards": "1",
	"require_data_stream": "false", "list_executed_pipelines": "false", "format": "json",
}

// guarded reports whether the action can make a document, and so is a call of the guard.
func (a *action) guarded() bool {
	return (a.verb == verbCreate || a.verb == verbIndex) && !a.conditional
}

// options are the parameters that hold for a whole request.
type options struct {
	defaults action
	refresh  guard.Refresh
	upstream url.Values // for the actions that are forwarded
}

// presentation changes only how a reply looks. The proxy gives the full, plain one.
var presentation = []string{"filter_path", "pretty", "human", "error_trace", "include_source_on_error"}

func (x *exchange) options() (o options, err error) {
	params, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return o, refuse(http.StatusBadRequest, "the query string cannot be read: "+err.Error())
	}
	o.defaults.index, o.upstream = x.route.index, url.Values{}
	for name, values := range params {
		value := values[len(values)-1]
		switch {
		case slices.Contains(presentation, name):
			continue
		case name == "refresh":
			policies := map[string]guard.Refresh{"": guard.RefreshNow, "true": guard.RefreshNow, "false": guard.RefreshNone, "wait_for": guard.RefreshWaitFor}
			var known bool
			if o.refresh, known = policies[value]; !known {
				return o, refuse(http.StatusBadRequest, fmt.Sprintf("Unknown value for refresh: [%s].", value))
			}
		case name == "timeout": // how long the engine waits for a shard; the guard's own wait is bounded too
		case strings.HasPrefix(name, "_source"):
			o.defaults.wantsSource = value != "false"
		case name == "_id", name == "_index":
			o.defaults.unsupported = "[" + name + "]"
		default:
			if o.defaults.set(name, gjson.Parse(es.Quote(value))); x.route.kind != bulk {
				continue // it is in the one action
			}
		}
		o.upstream.Set(name, value)
	}
	for _, header := range []string{"es-security-runas-user", "opendistro_security_impersonate_as"} {
		if x.r.Header.Get(header) != "" {
			o.defaults.unsupported = "the header [" + header + "]"
		}
	}
	return o, nil
}

// parseBulk splits a bulk. As with the engine, a fault in its framing fails it whole, before any write.
func parseBulk(body []byte, defaults action) ([]action, error) {
	if len(body) == 0 {
		return nil, refuse(http.StatusBadRequest, "request body is required")
	}
	if body[len(body)-1] != '\n' {
		return nil, refuse(http.StatusBadRequest, `The bulk request must be terminated by a newline [\n]`)
	}
	defaults.carried = slices.Clip(defaults.carried)
	actions := make([]action, 0, bytes.Count(body, newline)/2+1)
	for number, rest := 1, body; len(rest) > 0; number++ {
		start := rest
		var line []byte
		if line, rest, _ = bytes.Cut(rest, newline); len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		actions = append(actions, defaults)
		a := &actions[len(actions)-1]
		if !a.parseLine(line) {
			return nil, refuse(http.StatusBadRequest, fmt.Sprintf("Malformed action/metadata line [%d], expected one of [create, delete, index, update]", number))
		}
		if a.verb != verbDelete {
			if len(rest) == 0 {
				return nil, refuse(http.StatusBadRequest, fmt.Sprintf("the action on line [%d] has no document after it", number))
			}
			a.body, rest, _ = bytes.Cut(rest, newline)
			number++
		}
		a.text = start[:len(start)-len(rest)]
	}
	if len(actions) == 0 {
		return nil, refuse(http.StatusBadRequest, "the bulk has no actions")
	}
	return actions, nil
}

var newline = []byte("\n")

func (a *action) parseLine(line []byte) bool {
	if !utf8.Valid(line) || es.CheckJSON(line) != nil {
		return false
	}
	members := 0
	gjson.ParseBytes(line).ForEach(func(key, fields gjson.Result) bool {
		if members++; fields.IsObject() {
			a.verb = verb(key.Str)
			fields.ForEach(func(name, value gjson.Result) bool {
				a.set(name.Str, value)
				return true
			})
		}
		return true
	})
	return members == 1 && (a.verb == verbCreate || a.verb == verbIndex || a.verb == verbUpdate || a.verb == verbDelete)
}
