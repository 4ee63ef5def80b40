package names

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/createonce/createonce/internal/es"
)

// Settings are the facts about an index that matter to the guard.
type Settings struct {
	UUID        string // empty if the index does not exist
	Blocked     bool   // it answers writes with 403
	Closed      bool
	Hidden      bool
	ResizedFrom string // the index that this one was shrunk, split or cloned from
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
	if err != nil && es.Classify(err) != es.NoIndex {
		return Settings{}, fmt.Errorf("read the settings of %q: %w", index, err)
	}
	for _, settings := range all {
		return settings, nil
	}
	return Settings{}, nil
}

type indexSettings struct {
	UUID    string `json:"index.uuid"`
	Write   string `json:"index.blocks.write"`
	Read    string `json:"index.blocks.read_only"`
	Closed  string `json:"index.verified_before_close"`
	Hidden  string `json:"index.hidden"`
	Source  string `json:"index.resize.source.name"`
	Default string `json:"index.default_pipeline"`
	Final   string `json:"index.final_pipeline"`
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
			Blocked:     s.Write == "true" || s.Read == "true",
			Closed:      s.Closed == "true",
			Hidden:      s.Hidden == "true",
			ResizedFrom: s.Source,
			Default:     s.Default,
			Final:       s.Final,
		}
	}
	return all, err
}
