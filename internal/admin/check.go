package admin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/olivere/elastic/v7"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/registry"
)

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Unsafe  Verdict = "unsafe"
)

// Note is the outcome of one check, in plain words.
type Note struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

// SetUp is what Check looks at.
type SetUp struct {
	Client   *elastic.Client
	Registry string
	Targets  []string
	Pipeline string
}

type checker struct {
	client    es.Client
	notes     []Note
	pipelines map[string]string // to an index that runs it
	transient error
}

// Check says whether a set-up is safe. It changes nothing. Its error means that the engine was away,
// so that some notes say nothing about the set-up.
func Check(ctx context.Context, s SetUp) ([]Note, error) {
	c := &checker{client: es.New(s.Client), pipelines: map[string]string{}}
	if !c.engine(ctx) {
		return c.notes, c.transient
	}
	patterns := c.registry(ctx, s)
	if patterns == nil {
		return c.notes, c.transient
	}
	c.indices(ctx, patterns)
	for _, name := range s.Targets {
		c.target(ctx, name, patterns)
	}
	if s.Pipeline != "" {
		c.pipelines[s.Pipeline] = "--pipeline"
	}
	for _, name := range slices.Sorted(maps.Keys(c.pipelines)) {
		c.pipeline(ctx, name, c.pipelines[name], nil)
	}
	return c.notes, c.transient
}

func (c *checker) note(subject string, verdict Verdict, detail string) {
	c.notes = append(c.notes, Note{subject, verdict, detail})
}

func (c *checker) failed(subject string, verdict Verdict, err error) bool {
	if err != nil {
		c.note(subject, verdict, err.Error())
	}
	if fault.Classify(err).Transient() {
		c.transient = err
	}
	return err != nil
}

func (c *checker) get(ctx context.Context, segments ...string) (gjson.Result, error) {
	reply, err := c.client.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path(segments...)})
	return gjson.Parse(reply), err
}

func (c *checker) engine(ctx context.Context) (connected bool) {
	root, err := c.get(ctx, "")
	if es.HasStatus(err, http.StatusForbidden) {
		c.note("engine", Warning, "connected, but these credentials may not read the engine's version")
		return true
	}
	if c.failed("connection", Unsafe, err) {
		return false
	}
	c.note("connection", OK, fmt.Sprintf("connected to cluster %q", root.Get("cluster_name").Str))
	number := root.Get("version.number").Str
	var major, minor int
	switch _, err := fmt.Sscanf(number, "%d.%d", &major, &minor); {
	case err != nil:
		c.note("engine", Unsafe, "the server does not answer like Elasticsearch or OpenSearch")
	case root.Get("version.distribution").Str == "opensearch":
		c.note("engine", OK, "OpenSearch "+number)
	case major < 7 || major == 7 && minor < 10:
		c.note("engine", Unsafe, "Elasticsearch "+number+" lacks require_alias, which came in 7.10")
	default:
		c.note("engine", OK, "Elasticsearch "+number)
	}
	return true
}

func (c *checker) registry(ctx context.Context, s SetUp) names.Patterns {
	r, err := registry.Open(ctx, s.Client, s.Registry)
	if c.failed("registry", Unsafe, err) {
		return nil
	}
	state, err := r.State(ctx)
	if c.failed("registry", Unsafe, err) {
		return nil
	}
	c.note("registry", OK, fmt.Sprintf("%q covers %s, with a horizon of %v; its writes are durable and run no pipeline",
		r.Name(), strings.Join(state.Indices, ", "), r.Horizon()))
	if state.Backfilling {
		c.note("registry", Warning, "its backfill is unfinished, so creates are correct but slower; run init to finish it")
	}
	if settings, err := names.ReadSettings(ctx, c.client, r.Alias()); !c.failed("registry", Unsafe, err) && (settings.Blocked || settings.Closed) {
		c.note("registry", Unsafe, "it is write-blocked or closed, so no ID can be claimed")
	}
	health, err := c.get(ctx, "_cluster", "health", r.Name())
	switch {
	case c.failed("registry", Warning, err):
	case health.Get("status").Str == "red":
		c.note("registry", Unsafe, "a primary shard is unassigned, so some IDs can be neither claimed nor found")
	case health.Get("active_shards").Int() < 2*health.Get("active_primary_shards").Int():
		c.note("registry", Warning, "it has no replica; if its disk is lost, stop the writers and run init to rebuild it")
	}
	return state.Indices
}

func (c *checker) indices(ctx context.Context, patterns names.Patterns) {
	covered, err := names.List(ctx, c.client, patterns)
	if c.failed("indices", Unsafe, err) {
		return
	}
	c.note("indices", OK, fmt.Sprintf("%d are covered", len(covered)))
	for _, index := range covered {
		if index.Closed {
			c.note("indices", Warning, fmt.Sprintf("%q is closed, so a request for one of its IDs is an error", index.Name))
		}
		if index.AsyncLog {
			c.note("indices", Warning, fmt.Sprintf("%q has an async translog, so a crash can lose a document that was reported as stored", index.Name))
		}
		if !index.Closed && !index.Blocked {
			c.runs(index.Name, index.Settings)
		}
	}
}

func (c *checker) runs(index string, settings names.Settings) {
	for _, name := range settings.Pipelines("") {
		c.pipelines[name] = fmt.Sprintf("index %q", index)
	}
}

func (c *checker) target(ctx context.Context, name string, patterns names.Patterns) {
	target, err := names.Resolve(ctx, c.client, name)
	if c.failed("target", Unsafe, err) {
		return
	}
	settings, err := names.WriteSettings(ctx, c.client, name)
	if c.failed("target", Unsafe, err) {
		return
	}
	c.runs(target.Index, settings)
	detail := fmt.Sprintf("%q writes to index %q", name, target.Index)
	if target.Stream != "" {
		detail += fmt.Sprintf(" of data stream %q", target.Stream)
	}
	if target.Routing != "" {
		detail += fmt.Sprintf(" with routing %q", target.Routing)
	}
	switch {
	case !target.CoveredBy(patterns):
		c.note("target", Unsafe, detail+", which the registry does not cover")
	case target.Unwritable != nil:
		c.note("target", Unsafe, target.Unwritable.Error())
	case settings.Blocked:
		c.note("target", Unsafe, detail+", which is write-blocked")
	case target.Missing:
		c.note("target", OK, detail+", which the first write will create")
	default:
		c.note("target", OK, detail)
	}
}
