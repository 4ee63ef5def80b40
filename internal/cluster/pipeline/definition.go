package pipeline

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// Effect is a set of things that pipelines may do to a document.
type Effect uint8

// The effects.
const (
	SetsID Effect = 1 << iota
	SetsIndex
	SetsRouting
	Reroutes // by Elasticsearch's processor, after which the new index's default pipeline runs
	Unsteady // the result can depend on the clock or on chance
	Runs     // there is a pipeline at all
	Unseen   // there is one that the role may not read

	Moves       = SetsIndex | Reroutes
	Readdresses = SetsID | SetsRouting | Moves
)

// Has reports whether e has any of the effects.
func (e Effect) Has(effects Effect) bool { return e&effects != 0 }

var (
	addressFields = map[string]Effect{"_id": SetsID, "_index": SetsIndex, "_routing": SetsRouting}
	// In a script, or in a pattern such as %{WORD:_id}.
	mentionsAddress = regexp.MustCompile(`\b_(id|index|routing)\b`)
)

const anyAddress = SetsID | SetsIndex | SetsRouting

// Definition is what a pipeline's text shows, without running it. It errs towards an effect, which costs only a simulation.
type Definition struct {
	Effect Effect
	Calls  []string // the pipelines that it calls by name
	Needs  []string // those of them that must exist

	callsAny bool // it takes a pipeline's name from the document
}

// Inspect reads the JSON that defines a pipeline.
func Inspect(text gjson.Result) Definition {
	var d Definition
	d.walk(text)
	if strings.Contains(text.Raw, "_ingest.timestamp") {
		d.Effect |= Unsteady
	}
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
	for _, field := range writtenFields(kind, config) {
		d.Effect |= addressFields[field.Str]
		if strings.HasPrefix(field.Str, "{{") {
			d.Effect |= anyAddress
		}
	}
	switch kind {
	case "date_index_name":
		d.Effect |= SetsIndex
	case "reroute":
		d.Effect |= Reroutes
	case "grok", "dissect":
		d.Effect |= mentioned(config.Get("[pattern,patterns]").Raw)
	case "json":
		if config.Get("add_to_root").Bool() {
			d.Effect |= anyAddress
		}
	case "script":
		d.visitScript(config)
	case "pipeline":
		d.visitCall(config)
	}
}

func writtenFields(kind string, config gjson.Result) []gjson.Result {
	written := append(config.Get("target_field").Array(), config.Get("target_fields").Array()...)
	if len(written) == 0 || kind == "rename" {
		written = append(written, config.Get("field").Array()...)
	}
	return written
}

func (d *Definition) visitScript(config gjson.Result) {
	d.Effect |= Unsteady | mentioned(config.Get("[source,params]").Raw)
	if !config.Get("source").Exists() {
		d.Effect |= anyAddress // it is a stored one
	}
}

func (d *Definition) visitCall(config gjson.Result) {
	name := strings.Clone(config.Get("name").Str)
	if strings.Contains(name, "{{") {
		d.callsAny = true
		return
	}
	d.Calls = append(d.Calls, name)
	if !config.Get("ignore_missing_pipeline").Bool() {
		d.Needs = append(d.Needs, name)
	}
}

func mentioned(text string) (effect Effect) {
	for _, field := range mentionsAddress.FindAllString(text, -1) {
		effect |= addressFields[field]
	}
	return effect
}
