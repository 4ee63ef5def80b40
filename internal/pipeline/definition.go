package pipeline

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/access"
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

// Definition is what a pipeline's text shows, without running it.
type Definition struct {
	Changes string   // _id, _index or _routing, if it sets one of them
	Doubt   string   // why it cannot be judged, if so
	Calls   []string // the pipelines that it calls by name
	Needs   []string // of those, the ones that must exist

	reroutes bool
	callsAny bool // it takes a pipeline's name from the document
}

// Inspect reads the JSON that defines a pipeline.
func Inspect(text gjson.Result) Definition {
	var d Definition
	d.walk(text)
	return d
}

// walk visits the processors of a pipeline, or those nested in a processor.
func (d *Definition) walk(parent gjson.Result) {
	for _, list := range []string{"processors", "on_failure", "processor"} {
		for _, processor := range parent.Get(list).Array() {
			for kind, config := range processor.ForEach {
				d.visit(kind.Str, config)
				d.walk(config)
			}
		}
	}
}

func (d *Definition) visit(kind string, config gjson.Result) {
	written := config.Get("target_field").Array()
	if len(written) == 0 || kind == "rename" {
		written = append(written, config.Get("field").Array()...)
	}
	for _, field := range written {
		if addressField.MatchString(field.Str) {
			d.Changes = field.Str
		}
	}
	source := config.Get("source").Str
	assigned := assignsAddress.FindStringSubmatch(source)
	captured := capturesAddress.FindStringSubmatch(config.Get("patterns").Raw + config.Get("pattern").Raw)
	d.reroutes = d.reroutes || kind == "reroute"
	switch called := config.Get("name").Str; {
	case kind == "date_index_name", kind == "reroute":
		d.Changes = "_index"
	case assigned != nil:
		d.Changes = assigned[1]
	case captured != nil:
		d.Changes = captured[1]
	case kind == "script" && (source == "" || mentionsAddress.MatchString(source)):
		d.Doubt = "has a script that cannot be judged"
	case kind == "pipeline" && strings.Contains(called, "{{"):
		d.Doubt = "chooses another pipeline for each document"
		d.callsAny = true
	case kind == "pipeline":
		d.Calls = append(d.Calls, called)
		if !config.Get("ignore_missing_pipeline").Bool() {
			d.Needs = append(d.Needs, called)
		}
	}
}

// mayReroute reports whether a pipeline, or any that it can call, has a reroute processor.
func mayReroute(ctx context.Context, c es.Client, name string) (bool, error) {
	reply, err := c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path("_ingest", "pipeline")})
	if err != nil {
		return false, fmt.Errorf("read ingest pipeline %q: %w", name, access.Explain(err, ""))
	}
	unvisited := gjson.Parse(reply).Map()
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		definition := Inspect(unvisited[queue[0]])
		delete(unvisited, queue[0])
		if definition.reroutes {
			return true, nil
		}
		queue = append(queue, definition.Calls...)
		if definition.callsAny {
			queue = slices.AppendSeq(queue, maps.Keys(unvisited))
		}
	}
	return false, nil
}
