package admin

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

var (
	addressField = regexp.MustCompile(`^_(id|index|routing)$`)
	// In a script: ctx._id = ... or ctx['_id'] = ...
	assignsAddress = regexp.MustCompile(`(?:ctx\.|ctx\[['"])(_id|_index|_routing)(?:['"]\])?\s*\+?=[^=]`)
	// In a grok or dissect pattern: %{WORD:_id} or %{_id}.
	capturesAddress = regexp.MustCompile(`[:{](_id|_index|_routing)[:}]`)
	mentionsAddress = regexp.MustCompile(`\b_(id|index|routing)\b`)
)

// pipeline checks an ingest pipeline and those that it calls.
func (c *checker) pipeline(ctx context.Context, name, user string, callers []string) {
	if slices.Contains(callers, name) {
		return
	}
	about := fmt.Sprintf("%q, run by %s,", name, user)
	reply, err := c.get(ctx, "_ingest", "pipeline", name)
	if es.HasStatus(err, http.StatusNotFound) {
		c.note("pipeline", Unsafe, about+" does not exist")
		return
	}
	if c.unchecked("pipeline", strings.TrimSuffix(about, ","), err) {
		return
	}
	var scan pipelineScan
	scan.walk(reply.Get(gjson.Escape(name)))
	switch {
	case scan.changes != "":
		c.note("pipeline", Unsafe, about+" changes "+scan.changes+", so documents would not be where their claims say")
	case scan.doubt != "":
		c.note("pipeline", Warning, about+" "+scan.doubt+"; make sure that it changes no _id, _index or _routing")
	default:
		c.note("pipeline", OK, about+" leaves _id, _index and _routing alone")
	}
	for _, called := range scan.calls {
		c.pipeline(ctx, called, fmt.Sprintf("pipeline %q", name), append(callers, name))
	}
}

type pipelineScan struct {
	changes, doubt string
	calls          []string
}

// walk visits the processors of a pipeline, or those nested in a processor.
func (s *pipelineScan) walk(parent gjson.Result) {
	for _, list := range []string{"processors", "on_failure", "processor"} {
		for _, processor := range parent.Get(list).Array() {
			for kind, config := range processor.ForEach {
				s.visit(kind.Str, config)
				s.walk(config)
			}
		}
	}
}

func (s *pipelineScan) visit(kind string, config gjson.Result) {
	written := config.Get("target_field").Array()
	if len(written) == 0 || kind == "rename" {
		written = append(written, config.Get("field").Array()...)
	}
	for _, field := range written {
		if addressField.MatchString(field.Str) {
			s.changes = field.Str
		}
	}
	source := config.Get("source").Str
	assigned := assignsAddress.FindStringSubmatch(source)
	captured := capturesAddress.FindStringSubmatch(config.Get("patterns").Raw + config.Get("pattern").Raw)
	switch called := config.Get("name").Str; {
	case kind == "date_index_name", kind == "reroute":
		s.changes = "_index"
	case assigned != nil:
		s.changes = assigned[1]
	case captured != nil:
		s.changes = captured[1]
	case kind == "script" && (source == "" || mentionsAddress.MatchString(source)):
		s.doubt = "has a script that cannot be judged"
	case kind == "pipeline" && strings.Contains(called, "{{"):
		s.doubt = "chooses another pipeline for each document"
	case kind == "pipeline":
		s.calls = append(s.calls, called)
	}
}
