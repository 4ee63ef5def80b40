package upkeep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/internal/words"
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

// CheckOptions add to what Check looks at.
type CheckOptions struct {
	Targets   []string // indices, aliases or data streams that will be written to
	Pipeline  string   // an ingest pipeline that writes will ask for
	TrustRole bool     // as in [registry.Spec]
}

// CheckReport says whether a set-up is safe.
type CheckReport struct {
	// Unsafe and Warnings are the notes with those verdicts, as sentences for a log.
	Unsafe, Warnings []string
	Notes            []Note
	Unchecked        int // how many of the warnings say what could not be checked

	// These describe the registry. Each is zero if it could not be read.
	Scopes  []registry.Scope
	Horizon time.Duration
	Claims  int64
	Bytes   int64 // of its primary shards
	Shards  int
}

// Safe reports whether Check knows of no way for the set-up to lose or double a document.
func (r CheckReport) Safe() bool { return len(r.Unsafe) == 0 }

// errClosed names both cases, since the registry does not record which indices init has passed over.
var errClosed = errors.New("the index is closed. A request for a claimed ID in it is an error, " +
	"and an ID with no claim, as after init --skip-closed, can be doubled; open the index and run init, or delete it")

type checker struct {
	client    es.Client
	report    CheckReport
	pipelines map[string]string // to an index that runs it
	removed   names.Patterns
	transient error
}

// Check looks at the engine, the role, the registry of this name, the covered indices and their pipelines, and a sample
// of their writes. It changes nothing. A registry that is missing or unusable is unsafe, and no error.
// An error means that the engine was away, so that some notes say nothing about the set-up.
func Check(ctx context.Context, client *elastic.Client, name string, options CheckOptions) (CheckReport, error) {
	if client == nil {
		return CheckReport{}, public(errNoClient)
	}
	c := &checker{client: es.New(client), pipelines: map[string]string{}}
	if !c.engine(ctx) {
		return c.report, public(c.transient)
	}
	r, err := registry.Open(ctx, client, name)
	if !c.failed("registry", err) {
		c.run(ctx, r, options)
	}
	return c.report, public(c.transient)
}

func (c *checker) run(ctx context.Context, r *registry.Registry, s CheckOptions) {
	state, err := r.State(ctx)
	if c.failed("registry", err) {
		return
	}
	patterns := state.Indices
	c.describe(r, state)
	seesAll := c.role(ctx, r, patterns, s.TrustRole)
	own, isUp := c.registryIsUp(ctx, r)
	var sample es.Sampled
	if isUp {
		sample = c.sampleClaims(ctx, r)
	}
	covered, err := names.List(ctx, c.client, patterns)
	if !c.failed("indices", err) {
		c.indices(ctx, patterns, covered)
		c.claims(ctx, sample, patterns, covered)
		c.overlaps(ctx, own, patterns, covered)
		a, err := open(ctx, r, state.Scopes, limits{TrustRole: s.TrustRole})
		if !c.failed("scope", err) && isUp && seesAll {
			c.writes(ctx, a)
		}
	}
	for _, name := range s.Targets {
		c.target(ctx, name, patterns)
	}
	if s.Pipeline != "" {
		c.pipelines[s.Pipeline] = "--pipeline"
	}
	for _, name := range slices.Sorted(maps.Keys(c.pipelines)) {
		c.pipeline(ctx, name, c.pipelines[name], true, nil)
	}
}

func (c *checker) note(subject string, verdict Verdict, detail string) {
	c.report.Notes = append(c.report.Notes, Note{subject, verdict, detail})
	switch verdict {
	case Unsafe:
		c.report.Unsafe = append(c.report.Unsafe, subject+": "+detail)
	case Warning:
		c.report.Warnings = append(c.report.Warnings, subject+": "+detail)
	}
}

// failed notes an error that writers would meet too.
func (c *checker) failed(subject string, err error) bool {
	if err != nil {
		c.note(subject, Unsafe, c.explain(err))
	}
	return err != nil
}

// unchecked notes an error that only keeps the check from looking at something.
func (c *checker) unchecked(subject, what string, err error) bool {
	if err != nil {
		c.report.Unchecked++
		c.note(subject, Warning, "could not check "+what+": "+c.explain(err))
	}
	return err != nil
}

func (c *checker) explain(err error) string {
	if fault.Classify(err).Transient() {
		c.transient = err
	}
	return access.Explain(err, "").Error()
}

func (c *checker) get(ctx context.Context, segments ...string) (gjson.Result, error) {
	reply, err := c.client.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path(segments...)})
	return gjson.Parse(reply), err
}

func (c *checker) engine(ctx context.Context) (connected bool) {
	root, err := c.get(ctx, "")
	// A role, a gateway or a distribution can withhold this one route.
	if es.HasStatus(err, http.StatusForbidden) || es.HasStatus(err, http.StatusNotFound) || es.HasStatus(err, http.StatusMethodNotAllowed) {
		return c.unchecked("engine", "its version", err)
	}
	if c.failed("connection", err) {
		return false
	}
	c.note("connection", OK, fmt.Sprintf("connected to cluster %q", root.Get("cluster_name").Str))
	number := root.Get("version.number").Str
	var major, minor int
	switch _, err := fmt.Sscanf(number, "%d.%d", &major, &minor); {
	case err != nil:
		c.unchecked("engine", "its version", errors.New("the server does not answer like Elasticsearch or OpenSearch"))
	case root.Get("version.distribution").Str == "opensearch":
		c.note("engine", OK, "OpenSearch "+number)
	case major < 7 || major == 7 && minor < 10:
		c.note("engine", Unsafe, "Elasticsearch "+number+" lacks require_alias, which came in 7.10")
	default:
		c.note("engine", OK, "Elasticsearch "+number)
	}
	return true
}

func (c *checker) role(ctx context.Context, r *registry.Registry, patterns []string, trusted bool) (seesAll bool) {
	role := access.New(c.client)
	err := role.SeesAll(ctx, r.Alias())
	if err == nil {
		err = role.RequireWhole(ctx, patterns, trusted)
	}
	switch {
	case errors.Is(err, access.ErrLimited):
		c.failed("role", err)
	case c.unchecked("role", "whether it sees everything", err):
	default:
		c.note("role", OK, "it sees every document and field of the registry and the covered indices")
	}
	return !errors.Is(err, access.ErrLimited)
}

func (c *checker) indices(ctx context.Context, patterns names.Patterns, covered names.Indices) {
	unmatched, err := names.Unmatched(ctx, c.client, patterns)
	c.failed("indices", err)
	for _, pattern := range unmatched {
		c.note("indices", Warning, words.Unmatched(pattern))
	}
	c.note("indices", OK, fmt.Sprintf("%d are covered", len(covered)))
	for _, index := range covered {
		if index.Closed {
			c.unchecked("indices", fmt.Sprintf("whether the IDs in %q have claims", index.Name), errClosed)
		}
		if index.AsyncLog {
			c.note("indices", Unsafe, fmt.Sprintf("%q has an async translog, so a crash can lose a document that was reported as stored; set its index.translog.durability to request", index.Name))
		}
		if !index.Closed && !index.Blocked {
			c.runs(index.Name, index.Settings)
		}
	}
}

// overlaps looks for what init would refuse, and has come about since.
func (c *checker) overlaps(ctx context.Context, own ownindex.Index, patterns names.Patterns, covered names.Indices) {
	if own.Alias == "" {
		return
	}
	note := func(what, flaw string, err error) {
		if !c.unchecked("scope", what, err) && flaw != "" {
			c.note("scope", Unsafe, flaw)
		}
	}
	flaw, err := scope.FindOtherRegistry(ctx, c.client, patterns, own.Alias)
	note("whether another registry covers its indices", flaw, err)

	marks := own.Marks()
	unconfirmed := slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return marks[scope.ConfirmedMark(pattern)] == "true" })
	flaw, err = scope.FindMovingAlias(ctx, c.client, unconfirmed, patterns, covered)
	note("whether its aliases keep their indices", flaw, err)
}

func (c *checker) runs(index string, settings names.Settings) {
	for _, name := range settings.Pipelines("") {
		c.pipelines[name] = fmt.Sprintf("index %q", index)
	}
}

func (c *checker) target(ctx context.Context, name string, patterns names.Patterns) {
	target, err := scope.List(c.report.Scopes).LookAhead(ctx, c.client, name)
	if c.failed("target", err) {
		return
	}
	read := names.ReadSettings
	if target.Missing {
		read = names.TemplateSettings
	}
	settings, err := read(ctx, c.client, target.Index)
	switch {
	case target.Missing && fault.Classify(err) == fault.Refused:
		c.unchecked("target", fmt.Sprintf("which pipelines the templates give %q", target.Index), err)
	case c.failed("target", err):
		return
	default:
		c.runs(target.Index, settings)
	}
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
	case target.Missing && settings.AsyncLog:
		c.note("target", Unsafe, detail+", whose template gives it an async translog, so a crash can lose a document that was reported as stored; "+
			"set the template's index.translog.durability to request")
	case target.Missing:
		c.note("target", OK, detail+", which the first write will create")
	default:
		c.note("target", OK, detail)
	}
}
