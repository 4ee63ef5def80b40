package proxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type kind string

const (
	passing kind = "pass"
	refused kind = "refused"
	bulk    kind = "bulk"
	write   kind = "write"
	read    kind = "read"
	typed   kind = "typed" // Elasticsearch 7's /{index}/{type}/{id}
)

// route is what a request asks for.
type route struct {
	kind      kind
	index, id string
	verb      verb   // of a write
	endpoint  string // of a read
	why       string // it is refused
}

const noSniffing = "node sniffing is refused, because the nodes' own addresses would lead the client around the guard; turn sniffing off"

func routeOf(r *http.Request) route {
	var path []string
	for escaped := range strings.FieldsFuncSeq(r.URL.EscapedPath(), func(c rune) bool { return c == '/' }) {
		segment, _ := url.PathUnescape(escaped) // the server has checked it
		path = append(path, segment)
	}
	if len(path) == 0 {
		return route{kind: passing}
	}
	writes := r.Method == http.MethodPut || r.Method == http.MethodPost
	parents, last := path[:len(path)-1], path[len(path)-1]
	switch {
	case slices.Contains(parents, "..") || slices.Contains(parents, "."):
		return route{kind: refused, why: "a relative path could lead around the guard"}
	case sniffs(path):
		return route{kind: refused, why: noSniffing}
	case writes && last == "_bulk" && (len(path) == 1 || len(path) == 2 && path[0] != "_monitoring"):
		return route{kind: bulk, index: strings.Join(parents, "")}
	case writes && len(path) <= 3 && (last == "_bulk" && len(path) == 3 || last == "stream" && slices.Contains(parents, "_bulk")):
		return route{kind: refused, why: "a bulk with a mapping type, or a streaming bulk, would bypass the guard; use /_bulk or /{index}/_bulk"}
	case len(path) == 1 || isEndpoint(path[0]):
		return route{kind: passing}
	case writes && (!isEndpoint(path[1]) || path[1] == "_doc" && len(path) == 4):
		return route{kind: typed, index: path[0]}
	case r.Method == http.MethodPost && len(path) == 2 && last == "_doc":
		return route{kind: write, index: path[0], verb: verbIndex}
	case len(path) == 3:
		return documentRoute(r.Method, path[0], path[1], path[2])
	default:
		return route{kind: passing}
	}
}

func isEndpoint(segment string) bool { return strings.HasPrefix(segment, "_") }

func documentRoute(method, index, endpoint, id string) route {
	found := route{kind: write, index: index, id: id, endpoint: endpoint}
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
		found.kind = passing
	}
	return found
}

// sniffs reports whether a path asks for the nodes' HTTP addresses.
func sniffs(path []string) bool {
	last := strings.Split(path[len(path)-1], ",")
	return path[0] == "_nodes" && !slices.Contains(path, "stats") && !slices.Contains(path, "usage") &&
		(len(path) == 1 || slices.Contains(last, "http") || slices.Contains(last, "_all"))
}
