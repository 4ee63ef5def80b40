package guardtest

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

const registryName = "createonce"

// Engine is a fake engine with a registry in it. It is safe for concurrent use.
type Engine struct {
	t        testing.TB
	memory   *memengine.Engine
	client   *elastic.Client
	registry *registry.Registry

	mu     sync.Mutex
	faults map[string]Fault // by ID
}

// New returns an empty engine whose registry covers the patterns, or every index if there are none.
func New(t testing.TB, patterns ...string) *Engine {
	t.Helper()
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	e := &Engine{t: t, memory: memengine.New(), faults: map[string]Fault{}}
	e.client = memengine.Transport(e.handle).Client()
	var err error
	e.registry, err = registry.Init(t.Context(), e.client, registryName, registry.Spec{Indices: patterns})
	if err != nil {
		t.Fatalf("guardtest: %v", err)
	}
	return e
}

// Client returns a client of the engine, for code that opens the registry "createonce" or makes locks.
func (e *Engine) Client() *elastic.Client { return e.client }

// Registry returns the engine's registry.
func (e *Engine) Registry() *registry.Registry { return e.registry }

// Guard returns a new guard, which is closed when the test ends.
// So that faults show soon, Grace defaults to 100 ms and RetryFor to one second.
func (e *Engine) Guard(config guard.Config) *guard.Guard {
	e.t.Helper()
	config.Grace = cmp.Or(config.Grace, 100*time.Millisecond)
	config.RetryFor = cmp.Or(config.RetryFor, time.Second)
	g, err := guard.New(e.registry, config)
	if err != nil {
		e.t.Fatalf("guardtest: %v", err)
	}
	e.t.Cleanup(func() { _ = g.Close(context.Background()) })
	return g
}

// Document is one stored copy of an ID.
type Document struct {
	Index   string
	Routing string
	Source  string
}

// Documents returns the copies of an ID that the engine really holds, in order of index.
func (e *Engine) Documents(id string) []Document {
	var found []Document
	for _, held := range e.memory.Holdings("*", id) {
		if held.Index != registryName {
			found = append(found, Document{Index: held.Index, Routing: held.Routing, Source: held.Source})
		}
	}
	return found
}

// RollOver creates an index and makes it the write index of an alias, which need not exist yet.
// A guard follows within a second, and a new guard at once.
func (e *Engine) RollOver(alias, index string) {
	e.t.Helper()
	exists := e.memory.Do(http.MethodGet, "/"+alias, "").Status == http.StatusOK
	if exists {
		e.do(http.MethodPost, "/"+alias+"/_rollover/"+index, "")
		return
	}
	e.do(http.MethodPut, "/"+index, `{"aliases":{`+es.Quote(alias)+`:{"is_write_index":true}}}`)
}

// DeleteIndex deletes an index, as retention does. The claims of its documents stay.
func (e *Engine) DeleteIndex(index string) {
	e.t.Helper()
	e.do(http.MethodDelete, "/"+index, "")
}

func (e *Engine) do(method, path, body string) {
	e.t.Helper()
	reply := e.memory.Do(method, path, body)
	if reply.Status != http.StatusOK {
		e.t.Fatalf("guardtest: %s %s: %s", method, path, reply.Body)
	}
}
