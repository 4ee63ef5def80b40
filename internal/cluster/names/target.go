package names

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Target is what a name stands for at present.
type Target struct {
	Index   string   // where a write goes; for a data stream, its write index
	Stream  string   // the data stream, if any
	Routing string   // what the alias imposes, if anything
	Aliases []string // all aliases of the index or stream
	Members []string // the concrete indices that a read reaches, sorted
	Missing bool     // nothing has this name yet
	IsAlias bool
	// Unwritable says why no guarded write can go here, if none can.
	Unwritable error
	Own        bool // a registry or a lock index, which no pattern covers

	// matches has, for a name with a wildcard, each index and the names that it is known by.
	matches map[string][]string
}

// CoveredBy reports whether the index, its stream or one of its aliases matches.
func (t Target) CoveredBy(patterns Patterns) bool {
	if t.matches != nil {
		return patterns.Match(t.Index) || len(t.Reach(patterns)) > 0
	}
	return !t.Own && (patterns.Match(cmp.Or(t.Stream, t.Index)) || patterns.Match(t.Aliases...))
}

// IsSet reports whether the name stands for some indices alike, and for none in particular.
func (t Target) IsSet() bool {
	return t.matches != nil || t.IsAlias && t.Unwritable != nil && slices.Equal(t.Aliases, t.Members)
}

// Resolve asks the engine what name stands for. It changes nothing. A backing index is an error.
func Resolve(ctx context.Context, c es.Client, name string) (Target, error) {
	target, err := resolveAlone(ctx, c, name)
	if err == nil && target.Stream != "" && target.Unwritable != nil {
		return Target{}, target.Unwritable
	}
	return target, err
}

func resolveAlone(ctx context.Context, c es.Client, name string) (Target, error) {
	if isPattern(name) {
		return resolvePattern(ctx, c, name)
	}
	if err := Check(name); err != nil {
		return Target{}, err
	}
	found, err := resolveExpression(ctx, c, name)
	if refusal, ok := errors.AsType[*es.Error](err); ok {
		switch {
		case fault.Classify(err) == fault.NoIndex && isDateMath(name) && refusal.Index != name:
			return resolveAlone(ctx, c, refusal.Index) // the engine has done the date math
		case fault.Classify(err) == fault.NoIndex:
			return missing(name), nil
		case blamesName(refusal, name):
			return Target{}, fault.Reject(fmt.Errorf("index name %q: %w", name, err))
		}
	}
	switch {
	case err != nil:
		return Target{}, fmt.Errorf("resolve %q: %w", name, err)
	case len(found.Aliases) > 0:
		name = found.Aliases[0].Name
	case len(found.Streams) > 0:
		name = found.Streams[0].Name
	case len(found.Indices) > 0:
		name = found.Indices[0].Name
	}
	return found.target(ctx, c, name)
}

// blamesName reports whether the engine has found fault with a name that passed Check.
// Any other 400, such as a gateway's, says nothing about the name.
func blamesName(refusal *es.Error, name string) bool {
	switch refusal.Type {
	case "invalid_index_name_exception":
		return true
	case "parse_exception", "illegal_argument_exception":
		return isDateMath(name) && refusal.Status == http.StatusBadRequest
	default:
		return false
	}
}

func missing(name string) Target { return Target{Index: name, Members: []string{name}, Missing: true} }

// target picks one name out of the engine's answer, and asks for what that leaves open.
func (r resolution) target(ctx context.Context, c es.Client, name string) (Target, error) {
	for _, alias := range r.Aliases {
		if alias.Name == name {
			return ResolveAlias(ctx, c, name, "")
		}
	}
	if backing := r.backing(name); len(backing) > 0 {
		target := Target{Index: backing[len(backing)-1], Stream: name, Members: slices.Sorted(slices.Values(backing))}
		var err error
		// Only Elasticsearch gives a stream aliases, and only it puts a date in the name of a backing index.
		if len(target.Index) > len(".ds-"+name+"-000001") {
			target.Aliases, err = readStreamAliases(ctx, c, name)
		}
		return target, err
	}
	for _, index := range r.Indices {
		if index.Name == name {
			return index.target(ctx, c)
		}
	}
	return missing(name), nil
}

func (r resolution) backing(stream string) []string {
	for _, listed := range r.Streams {
		if listed.Name == stream {
			return listed.Backing
		}
	}
	return nil
}

func (r resolvedIndex) target(ctx context.Context, c es.Client) (target Target, err error) {
	target = Target{Index: r.Name, Stream: r.Stream, Aliases: r.Aliases, Members: []string{r.Name}}
	switch {
	case r.Stream != "":
		target.Unwritable = fault.Reject(fmt.Errorf("%q is a backing index; write to its data stream %q", r.Name, r.Stream))
		return target, nil
	case r.has("closed"):
		target.Unwritable = fmt.Errorf("index %q is closed", r.Name)
	}
	if r.has("hidden") {
		target.Own, err = isOwn(ctx, c, r.Name)
	}
	return target, err
}

// ReadStream lists a data stream's backing indices under their present names, oldest first.
// A stream that does not exist has none.
func ReadStream(ctx context.Context, c es.Client, name string) ([]string, error) {
	found, err := resolveExpression(ctx, c, name)
	if err != nil && fault.Classify(err) != fault.NoIndex {
		return nil, fmt.Errorf("read data stream %q: %w", name, err)
	}
	return found.backing(name), nil
}
