package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
)

type kind string

const (
	passing  kind = "pass"
	refused  kind = "refused"
	bulk     kind = "bulk"
	write    kind = "write"
	read     kind = "read"
	multiGet kind = "mget"
	typed    kind = "typed" // the engine could take it as a write under a mapping type other than _doc
)

// route is what a request asks for.
type route struct {
	kind        kind
	index, id   string
	hasID       bool
	mappingType string // of a bulk, if it is not _doc
	verb        verb   // of a write
	endpoint    string // of a read
	why         string // it is refused
	params      url.Values
	// untyped is where /{index}/_doc/{id} leads if the engine knows mapping types and the ID names an endpoint.
	untyped string
}

const noSniffing = "node sniffing is refused, because the nodes' own addresses would lead the client around the guard; turn sniffing off"

func routeOf(r *http.Request) route {
	spelled := strings.FieldsFunc(r.URL.EscapedPath(), func(c rune) bool { return c == '/' })
	path := make([]string, len(spelled))
	for i, segment := range spelled {
		path[i], _ = url.PathUnescape(segment) // the server has checked it
	}
	if len(path) == 0 {
		return route{kind: passing}
	}
	parents := path[:len(path)-1]
	if slices.Contains(parents, "..") || slices.Contains(parents, ".") {
		return route{kind: refused, why: "a relative path could lead around the guard"}
	}
	if sniffs(path) {
		return route{kind: refused, why: noSniffing}
	}
	params, err := parseQuery(r.URL.RawQuery)
	found := documentRoute(r.Method, path, params)
	// The engine finds a route by its spelling, so %5Falias is a mapping type to it. A gateway may decode it first.
	if found.kind == passing && (mayBeTypedWrite(r, spelled, params) || mayBeTypedWrite(r, path, params)) {
		found = route{kind: typed, index: path[0]}
	}
	if err != nil && found.kind != passing {
		return route{kind: refused, why: "the query string cannot be read: " + err.Error()}
	}
	found.params = params
	return found
}

// parseQuery reads a query as the engine does, which also splits at semicolons and skips leading equals signs.
func parseQuery(query string) (params url.Values, err error) {
	params = url.Values{}
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' || c == '#' }) {
		escapedName, escapedValue, _ := strings.Cut(strings.TrimLeft(pair, "="), "=")
		name, nameErr := url.QueryUnescape(escapedName)
		value, valueErr := url.QueryUnescape(escapedValue)
		if nameErr != nil || valueErr != nil || strings.Contains(query, "#") {
			err = fmt.Errorf("%.80q is not escaped properly", query)
		}
		params.Set(name, value)
	}
	return params, err
}

// documentRoute recognises the routes that the proxy serves. What a path leaves out, the engine takes from the query.
func documentRoute(method string, path []string, params url.Values) route {
	writes := method == http.MethodPut || method == http.MethodPost
	reads := method == http.MethodGet || method == http.MethodPost
	index, last := path[0], path[len(path)-1]
	if len(path) == 1 {
		index = params.Get("index")
	}
	switch {
	case len(path) <= 2 && writes && last == "_bulk":
		return route{kind: bulk, index: index}
	case len(path) <= 2 && reads && last == "_mget":
		return route{kind: multiGet, index: index}
	case len(path) == 3 && writes && last == "_bulk" && path[1] == "_doc":
		return route{kind: bulk, index: index}
	case len(path) == 3 && writes && last == "_bulk" && path[1] != "_create" && path[1] != "_update":
		return route{kind: bulk, index: index, mappingType: path[1]}
	case len(path) >= 2 && len(path) <= 3 && writes && last == "stream" && path[len(path)-2] == "_bulk":
		return route{kind: refused, why: "a streaming bulk would bypass the guard; use /_bulk or /{index}/_bulk"}
	case len(path) == 1 || isEndpoint(index):
		return route{kind: passing}
	case len(path) == 2 && method == http.MethodPost && last == "_doc":
		found := route{kind: write, index: index, id: params.Get("id"), hasID: params.Has("id"), verb: verbIndex}
		if found.hasID && !params.Has("op_type") {
			found.verb = verbCreate
		}
		return found
	case len(path) == 3:
		return routeByID(method, index, path[1], last)
	case len(path) == 4 && path[1] == "_doc" && last != "_doc":
		return routeByID(method, index, last, path[2])
	default:
		return route{kind: passing}
	}
}

func isEndpoint(segment string) bool { return strings.HasPrefix(segment, "_") }

func routeByID(method, index, endpoint, id string) route {
	found := route{kind: write, index: index, id: id, hasID: true, endpoint: endpoint}
	switch method + " " + endpoint {
	case "PUT _doc", "POST _doc":
		found.verb = verbIndex
	case "PUT _create", "POST _create":
		found.verb = verbCreate
	case "POST _update":
		found.verb = verbUpdate
	case "DELETE _doc":
		found.verb = verbDelete
	case "GET _doc", "HEAD _doc", "GET _source", "HEAD _source":
		found.kind = read
	default:
		return route{kind: passing}
	}
	switch {
	case endpoint != "_doc" || method == http.MethodDelete:
	case id == "_mapping" || id == "_mappings":
		found.untyped = es.Path(index, "_mapping", "_doc")
	case method != http.MethodPut && slices.Contains(typedEndpoints, id):
		found.untyped = es.Path(index, id)
	}
	return found
}

var typedEndpoints = []string{
	"_search", "_count", "_msearch", "_mget", "_termvectors", "_mtermvectors", "_delete_by_query", "_update_by_query",
}

// mayBeTypedWrite reports whether a request that is no document route could still write a document.
// Under compatible-with=7, Elasticsearch 8 takes any segment that it has no route for as a mapping type,
// even an empty one, or one like _search.
func mayBeTypedWrite(r *http.Request, path []string, params url.Values) bool {
	if len(path) < 2 || isEndpoint(path[0]) {
		return false
	}
	if r.Method == http.MethodDelete {
		return len(path) == 3 && !knownEndpoint(r.Method, path[1], path[2])
	}
	if r.Method != http.MethodPut && r.Method != http.MethodPost || r.ContentLength == 0 {
		return false
	}
	switch {
	case strings.Contains(strings.Trim(r.URL.EscapedPath(), "/"), "//"):
		return true
	case len(path) == 2:
		return !isEndpoint(path[1]) || params.Has("id") && path[1] != "_termvectors"
	case len(path) == 3:
		return !knownEndpoint(r.Method, path[1], path[2])
	default:
		return len(path) == 4 && (path[3] == "_create" || path[3] == "_update")
	}
}

func knownEndpoint(method, endpoint, last string) bool {
	return slices.Contains(indexEndpoints[method], endpoint) || slices.Contains(indexEndpoints[method], endpoint+"/"+last)
}

// indexEndpoints are the engines' routes of the shape /{index}/{type}/{id} that write no document.
// Those of PUT and POST that take no body need no entry, because a document is a body.
var indexEndpoints = map[string][]string{
	http.MethodPut: {"_alias", "_aliases", "_mapping", "_mappings", "_block", "_clone", "_shrink", "_split", "_ccr/follow"},
	http.MethodPost: {
		"_alias", "_aliases", "_mapping", "_mappings", "_clone", "_shrink", "_split", "_rollover", "_downsample",
		"_explain", "_termvectors", "_search/template", "_search/point_in_time", "_msearch/template", "_validate/query",
		"_eql/search", "_graph/explore", "_ccr/resume_follow", "_ccr/forget_follower",
		"_fleet/_fleet_search", "_fleet/_fleet_msearch",
	},
	http.MethodDelete: {"_alias", "_aliases", "_block"},
}

// sniffs reports whether a path asks for the nodes' HTTP addresses.
func sniffs(path []string) bool {
	last := strings.Split(path[len(path)-1], ",")
	return path[0] == "_nodes" && !slices.Contains(path, "stats") && !slices.Contains(path, "usage") &&
		(len(path) == 1 || slices.Contains(last, "http") || slices.Contains(last, "_all"))
}

// bulkPath spells a bulk's route so that the engine reads it as the proxy did.
func (r route) bulkPath() string {
	switch {
	case r.mappingType != "":
		return es.Path(r.index, r.mappingType, "_bulk")
	case r.index != "":
		return es.Path(r.index, "_bulk")
	default:
		return "/_bulk"
	}
}
