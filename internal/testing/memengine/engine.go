// Package memengine is a small in-memory stand-in for the engine, for unit tests, the simulation and
// the quickstart. It has one shard per index and refreshes at once. A property test in integration
// holds it to the real engine's answers.
package memengine

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/es"
)

// Engine is safe for concurrent use.
type Engine struct {
	mu      sync.Mutex
	indices map[string]*index
	streams map[string]*stream
	created int
	// described keeps the replies to GET requests until the next change of an index, an alias or a stream.
	described map[string]Reply
}

// New returns an empty engine.
func New() *Engine {
	return &Engine{indices: map[string]*index{}, streams: map[string]*stream{}, described: map[string]Reply{}}
}

// Copy returns an engine that holds the same, and shares nothing with e.
func (e *Engine) Copy() *Engine {
	e.mu.Lock()
	defer e.mu.Unlock()
	other := New()
	other.created, other.described = e.created, maps.Clone(e.described)
	for name, in := range e.indices {
		twin := *in
		twin.settings, twin.aliases, twin.docs = maps.Clone(in.settings), maps.Clone(in.aliases), maps.Clone(in.docs)
		other.indices[name] = &twin
	}
	for name, s := range e.streams {
		other.streams[name] = new(*s)
	}
	return other
}

// Request is an HTTP request, decoded.
type Request struct {
	Method string
	Path   []string
	Params url.Values
	Body   string
	// Blind answers reads and searches as for a role that hides every document.
	Blind bool

	mustExist bool // it was cut from a bulk that makes no index
}

// Reply is an HTTP reply.
type Reply struct {
	Status int
	Body   string
}

// Transport is an http.RoundTripper made of a function, so that tests can put faults before an Engine.
type Transport func(*http.Request, Request) (Reply, error)

// RoundTrip decodes the request and calls t.
func (t Transport) RoundTrip(raw *http.Request) (*http.Response, error) {
	req := Request{Method: raw.Method, Params: raw.URL.Query()}
	for segment := range strings.SplitSeq(strings.Trim(raw.URL.EscapedPath(), "/"), "/") {
		name, err := url.PathUnescape(segment)
		if err != nil {
			return nil, err
		}
		req.Path = append(req.Path, name)
	}
	if raw.Body != nil {
		defer raw.Body.Close()
		body, err := io.ReadAll(raw.Body)
		if err != nil {
			return nil, err
		}
		req.Body = string(body)
	}
	reply, err := t(raw, req)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: reply.Status, Header: http.Header{"Content-Length": {strconv.Itoa(len(reply.Body))}}, Body: io.NopCloser(strings.NewReader(reply.Body))}, nil
}

// Client returns a client whose requests go to t.
func (t Transport) Client() *elastic.Client {
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://memengine.invalid"), elastic.SetHttpClient(&http.Client{Transport: t}))
	if err != nil {
		panic(err) // the options are constant
	}
	return client
}

// Client returns a client of the engine.
func (e *Engine) Client() *elastic.Client {
	return Transport(func(_ *http.Request, req Request) (Reply, error) { return e.Handle(req), nil }).Client()
}

// Do is Handle for a path with no escapes.
func (e *Engine) Do(method, path, body string) Reply {
	return e.Handle(Request{Method: method, Path: strings.Split(strings.Trim(path, "/"), "/"), Body: body})
}

// Route returns the method and the path with each name as *, such as "POST */_bulk", and those names.
func (r Request) Route() (route string, names []string) {
	shape := make([]string, len(r.Path))
	for i, segment := range r.Path {
		fixed := i == 1 && (r.Path[0] == "_resolve" || r.Path[0] == "_search")
		if shape[i] = segment; !fixed && !strings.HasPrefix(segment, "_") {
			shape[i], names = "*", append(names, segment)
		}
	}
	return r.Method + " " + strings.Join(shape, "/"), names
}

// Handle answers one request.
func (e *Engine) Handle(req Request) Reply {
	e.mu.Lock()
	defer e.mu.Unlock()
	if req.Method != http.MethodGet {
		if req.Method != http.MethodPost || !slices.Contains([]string{"_bulk", "_mget", "_search"}, req.Path[len(req.Path)-1]) {
			clear(e.described)
		}
		return e.handle(req)
	}
	if len(req.Path) > 1 && req.Path[1] == "_stats" {
		return e.stats(req.Path[0]) // which every write changes
	}
	path := strings.Join(req.Path, "/")
	if _, known := e.described[path]; !known {
		e.described[path] = e.handle(req)
	}
	return e.described[path]
}

func (e *Engine) handle(req Request) Reply {
	route, names := req.Route()
	name := append(names, "")[0]
	switch route {
	case "POST _bulk", "POST */_bulk":
		return e.bulk(req)
	case "POST _mget", "POST */_mget":
		return e.mget(req)
	case "POST */_search":
		return e.search(name, req)
	case "POST */_refresh", "DELETE _search/scroll":
		return ok(`{"_shards":{"total":1,"successful":1,"failed":0}}`)
	case "GET _resolve/index/*":
		return e.resolve(name)
	case "GET *", "GET */_settings", "GET */_alias", "GET */_alias/*":
		return e.describe(name)
	case "GET */_mapping":
		return e.markedMappings(name)
	case "PUT *":
		return e.createIndex(name, req.Body)
	case "PUT */_mapping", "PUT */_settings":
		return e.configure(name, req.Path[1], req.Body)
	case "DELETE *":
		return e.deleteIndices(name)
	case "POST */_rollover/*", "POST */_rollover":
		return e.rollOver(name, names[len(names)-1])
	case "PUT _data_stream/*":
		return e.createStream(name)
	case "PUT */_clone/*", "POST */_clone/*":
		return e.clone(name, names[1])
	case "GET _ingest/*":
		return ok(`{}`)
	case "POST _aliases":
		return e.changeAliases(req.Body)
	default:
		return refusal{http.StatusBadRequest, "unsupported_operation_exception", "memengine has no " + route}.reply()
	}
}

func ok(body string) Reply { return Reply{http.StatusOK, body} }

var acknowledged = ok(`{"acknowledged":true}`)

type refusal struct {
	status       int
	kind, reason string
}

func (r refusal) json() string {
	return fmt.Sprintf(`{"type":%q,"reason":%s}`, r.kind, es.Quote(r.reason))
}

func (r refusal) reply() Reply {
	return Reply{r.status, fmt.Sprintf(`{"error":%s,"status":%d}`, r.json(), r.status)}
}

func noSuchIndex(name string) *refusal {
	return &refusal{http.StatusNotFound, "index_not_found_exception", "no such index [" + name + "]"}
}

func illegal(reason string) *refusal {
	return &refusal{http.StatusBadRequest, "illegal_argument_exception", reason}
}

func list[T any](items []T, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, ",")
}
