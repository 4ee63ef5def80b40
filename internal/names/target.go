package names

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Target is where a write to some name goes at present.
type Target struct {
	Index   string   // concrete; for a data stream, its write index
	Stream  string   // the data stream, if any
	Routing string   // what the alias imposes, if anything
	Aliases []string // all aliases of the index or stream
	Missing bool     // nothing has this name yet
	IsAlias bool
	// Unwritable says why no guarded write can go here, if none can.
	Unwritable error
	Own        bool // a registry or a lock index, which no pattern covers
}

// CoveredBy reports whether the index, its stream or one of its aliases matches.
func (t Target) CoveredBy(patterns Patterns) bool {
	return !t.Own && (patterns.Match(cmp.Or(t.Stream, t.Index)) || patterns.Match(t.Aliases...))
}

// Resolve asks the engine what name stands for. It changes nothing.
func Resolve(ctx context.Context, c es.Client, name string) (Target, error) {
	if err := Check(name); err != nil {
		return Target{}, err
	}
	found, err := resolveExpression(ctx, c, name)
	if refusal, ok := errors.AsType[*es.Error](err); ok {
		switch {
		case fault.Classify(err) == fault.NoIndex && isDateMath(name) && refusal.Index != name:
			return Resolve(ctx, c, refusal.Index) // the engine has done the date math
		case fault.Classify(err) == fault.NoIndex:
			return Target{Index: name, Missing: true}, nil
		case refusal.Status == http.StatusBadRequest:
			return Target{}, fault.Reject(fmt.Errorf("index name %q: %w", name, err))
		}
	}
	switch {
	case err != nil:
		return Target{}, fmt.Errorf("resolve %q: %w", name, err)
	case len(found.Aliases) > 0:
		return resolveAlias(ctx, c, found.Aliases[0].Name)
	case len(found.Streams) > 0:
		return resolveStream(ctx, c, found.Streams[0].Name)
	case len(found.Indices) > 0 && found.Indices[0].Stream != "":
		return Target{}, fault.Reject(fmt.Errorf("%q is a backing index; write to its data stream %q", name, found.Indices[0].Stream))
	case len(found.Indices) > 0:
		index := found.Indices[0]
		target := Target{Index: index.Name, Aliases: index.Aliases}
		if index.has("closed") {
			target.Unwritable = fmt.Errorf("index %q is closed", index.Name)
		}
		if index.has("hidden") {
			target.Own, err = isOwn(ctx, c, index.Name)
		}
		return target, err
	default:
		return Target{Index: name, Missing: true}, nil
	}
}

func resolveAlias(ctx context.Context, c es.Client, alias string) (Target, error) {
	type link struct {
		Write   *bool  `json:"is_write_index"`
		Routing string `json:"index_routing"`
	}
	members, err := es.Get[map[string]struct {
		Aliases map[string]link `json:"aliases"`
	}](ctx, c, es.Path("_alias", alias), nil)
	if es.HasStatus(err, http.StatusNotFound) {
		return Target{}, fault.Uncertain(fmt.Errorf("alias %q changed while it was being resolved", alias))
	}
	if err != nil {
		return Target{}, fmt.Errorf("resolve alias %q: %w", alias, err)
	}
	for member, links := range members {
		link := links.Aliases[alias]
		if link.Write == nil && len(members) == 1 || link.Write != nil && *link.Write {
			target, err := Resolve(ctx, c, member)
			target.IsAlias, target.Routing, target.Aliases = true, link.Routing, append(target.Aliases, alias)
			return target, err
		}
	}
	// It can still be read, and is covered if any of its indices is.
	return Target{
		Index: alias, IsAlias: true, Aliases: slices.Collect(maps.Keys(members)),
		Unwritable: fmt.Errorf("alias %q has no write index", alias),
	}, nil
}

func resolveStream(ctx context.Context, c es.Client, name string) (Target, error) {
	stream, err := ReadStream(ctx, c, name)
	switch {
	case err != nil:
		return Target{}, err
	case len(stream.Backing) == 0:
		return Target{Index: name, Missing: true}, nil
	}
	target := Target{Index: stream.WriteIndex(), Stream: name}
	if stream.TimeSeries {
		target.Unwritable = fmt.Errorf("%q is a time-series data stream: the engine derives its IDs, so it cannot be guarded", name)
	}
	return target, nil
}

// Stream describes a data stream. One that does not exist has no backing indices.
type Stream struct {
	Backing    []string // oldest first
	TimeSeries bool
}

// WriteIndex returns the index that takes the stream's writes.
func (s Stream) WriteIndex() string { return s.Backing[len(s.Backing)-1] }

// ReadStream lists a data stream's backing indices under their present names.
func ReadStream(ctx context.Context, c es.Client, name string) (Stream, error) {
	reply, err := es.Get[struct {
		Streams []struct {
			Indices []struct {
				Name string `json:"index_name"`
			} `json:"indices"`
			TimeSeries *struct{} `json:"time_series"`
			Mode       string    `json:"index_mode"`
		} `json:"data_streams"`
	}](ctx, c, es.Path("_data_stream", name), nil)
	if err != nil && fault.Classify(err) != fault.NoIndex {
		return Stream{}, fmt.Errorf("read data stream %q: %w", name, err)
	}
	var stream Stream
	for _, listed := range reply.Streams {
		stream.TimeSeries = listed.TimeSeries != nil || listed.Mode == "time_series"
		for _, index := range listed.Indices {
			stream.Backing = append(stream.Backing, index.Name)
		}
	}
	return stream, nil
}

// Create makes a missing index, or a data stream if a template says so. Losing a race is success.
func Create(ctx context.Context, c es.Client, name string) error {
	_, err := c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(name)})
	if es.HasType(err, "illegal_argument_exception") && strings.Contains(err.Error(), "data stream") {
		_, err = c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path("_data_stream", name)})
	}
	switch {
	case err == nil, es.HasType(err, "resource_already_exists_exception"):
		return nil
	case es.HasType(err, "invalid_index_name_exception"):
		return fault.Reject(err)
	default:
		return fmt.Errorf("create index %q: %w", name, err)
	}
}
