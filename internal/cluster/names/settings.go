package names

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Settings are the facts about an index that matter to the guard.
type Settings struct {
	UUID        string // empty if the index does not exist
	Created     time.Time
	Blocked     bool // it answers writes with 403
	Closed      bool
	Hidden      bool
	ResizedFrom string // the UUID or name of the index that this one was shrunk, split or cloned from
	AsyncLog    bool   // it acknowledges writes before they are on disk
	Default     string // its default ingest pipeline
	Final       string // its final ingest pipeline
}

// Exists reports whether there is such an index.
func (s Settings) Exists() bool { return s.UUID != "" }

// Pipelines returns the ingest pipelines that a write runs if it asks for requested, which may be empty.
func (s Settings) Pipelines(requested string) []string {
	return slices.DeleteFunc([]string{cmp.Or(requested, s.Default), s.Final}, func(name string) bool {
		return name == "" || name == "_none"
	})
}

// ReadSettings reads the settings of one index, or of an alias's only index.
func ReadSettings(ctx context.Context, c es.Client, index string) (Settings, error) {
	all, err := readSettings(ctx, c, index)
	if err != nil && fault.Classify(err) != fault.NoIndex {
		return Settings{}, fmt.Errorf("read the settings of %q: %w", index, err)
	}
	for _, settings := range all {
		return settings, nil
	}
	return Settings{}, nil
}

// ReadAllSettings is ReadSettings for many indices, which share requests. It returns one answer for each, in order.
func ReadAllSettings(ctx context.Context, c es.Client, indices []string) ([]Settings, []error) {
	settings := make([]Settings, len(indices))
	errs := make([]error, len(indices))
	groups := lists(indices)
	Concurrently(len(groups), func(g int) {
		if len(groups[g]) == 1 {
			return
		}
		listed, err := readSettings(ctx, c, strings.Join(pick(indices, groups[g]), ","))
		for _, at := range groups[g] {
			settings[at] = listed[indices[at]]
			if fault.Classify(err).Transient() {
				errs[at] = fmt.Errorf("read the settings of %q: %w", indices[at], err)
			}
		}
	})
	// One missing or forbidden index fails a whole list.
	Concurrently(len(indices), func(at int) {
		if errs[at] == nil && !settings[at].Exists() {
			settings[at], errs[at] = ReadSettings(ctx, c, indices[at])
		}
	})
	return settings, errs
}

type indexSettings struct {
	UUID       string `json:"index.uuid"`
	Created    int64  `json:"index.creation_date,string"`
	Write      string `json:"index.blocks.write"`
	Read       string `json:"index.blocks.read_only"`
	Closed     string `json:"index.verified_before_close"`
	Hidden     string `json:"index.hidden"`
	Source     string `json:"index.resize.source.uuid"`
	SourceName string `json:"index.resize.source.name"` // all that Elasticsearch keeps under a lifecycle policy
	Durability string `json:"index.translog.durability"`
	Default    string `json:"index.default_pipeline"`
	Final      string `json:"index.final_pipeline"`
}

func readSettings(ctx context.Context, c es.Client, expression string) (map[string]Settings, error) {
	reply, err := es.Get[map[string]struct {
		Settings indexSettings `json:"settings"`
	}](ctx, c, es.Path(expression, "_settings"), url.Values{"flat_settings": {"true"}, "expand_wildcards": {"all"}})
	all := make(map[string]Settings, len(reply))
	for name, index := range reply {
		s := index.Settings
		all[name] = Settings{
			UUID:        s.UUID,
			Created:     time.UnixMilli(s.Created),
			Blocked:     s.Write == "true" || s.Read == "true",
			Closed:      s.Closed == "true",
			Hidden:      s.Hidden == "true",
			ResizedFrom: cmp.Or(s.Source, s.SourceName),
			AsyncLog:    strings.EqualFold(s.Durability, "async"),
			Default:     s.Default,
			Final:       s.Final,
		}
	}
	return all, err
}

// RequiresRouting reports whether the index refuses a document that has no routing.
func RequiresRouting(ctx context.Context, c es.Client, index string) (bool, error) {
	params := url.Values{"filter_path": {"*.mappings._routing"}}
	reply, err := c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path(index, "_mapping"), Params: params})
	return gjson.Get(reply, "*.mappings._routing.required").Bool(), err
}

// SourceMapping says how much of each document's source an index keeps.
type SourceMapping struct {
	Disabled bool // none
	Partial  bool // it leaves some fields out
}

// ReadSourceMapping reads that from the index's mapping.
func ReadSourceMapping(ctx context.Context, c es.Client, index string) (SourceMapping, error) {
	params := url.Values{"filter_path": {"*.mappings._source"}}
	reply, err := c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path(index, "_mapping"), Params: params})
	source := gjson.Get(reply, "*.mappings._source")
	return SourceMapping{
		Disabled: source.Get("enabled").Type == gjson.False || source.Get("mode").Str == "disabled",
		Partial:  source.Get("includes.0").Exists() || source.Get("excludes.0").Exists(),
	}, err
}
