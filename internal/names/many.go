package names

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Resolved is the answer for one name.
type Resolved struct {
	Target
	Members []string // the concrete indices that the name stands for
	Err     error
}

const (
	// The engine takes a request line of 4 KB, and a gateway may add a prefix.
	longestList   = 3500
	lookupsAtOnce = 8
)

// ResolveAll is Resolve for many names, which share requests. It returns one answer for each, in order.
// A backing index is no error here: its Target names its stream, and is Unwritable.
func ResolveAll(ctx context.Context, c es.Client, names []string) []Resolved {
	answers := make([]Resolved, len(names))
	listed := make([]*listing, len(names)) // nil if the name must be asked about alone
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for _, list := range lists(names) {
		lookups.Go(func() error {
			readList(ctx, c, names, list, listed)
			return nil
		})
	}
	_ = lookups.Wait()
	for at, name := range names {
		lookups.Go(func() error {
			found := listed[at]
			if found == nil && Check(name) == nil {
				found = readListing(ctx, c, names, []int{at})
			}
			answers[at] = found.resolve(ctx, c, name)
			return nil
		})
	}
	_ = lookups.Wait()
	return answers
}

// lists groups the positions of plain names, so that each group fits in a request line.
func lists(names []string) (all [][]int) {
	length := 0
	for at, name := range names {
		if isDateMath(name) || Check(name) != nil {
			continue
		}
		size := len(es.Path(name)) + len("%2")
		if len(all) == 0 || length+size > longestList {
			all = append(all, nil)
			length = 0
		}
		all[len(all)-1] = append(all[len(all)-1], at)
		length += size
	}
	return all
}

// readList fills in listed for as much of the list as it can. One forbidden name fails a whole list,
// and so does a missing one on Elasticsearch 8. ignore_unavailable would make the first look like the second.
func readList(ctx context.Context, c es.Client, names []string, list []int, listed []*listing) {
	for len(list) > 0 {
		found := readListing(ctx, c, names, list)
		refusal, refused := errors.AsType[*es.Error](found.err)
		if !refused || len(list) == 1 || refusal.Class().Transient() {
			for _, at := range list {
				listed[at] = found
			}
			return
		}
		missing := slices.IndexFunc(list, func(at int) bool { return names[at] == refusal.Index })
		if missing < 0 || refusal.Class() != fault.NoIndex {
			return
		}
		listed[list[missing]] = found
		list = slices.Delete(list, missing, missing+1)
	}
}

// listing is the engine's description of some names.
type listing struct {
	indices map[string]resolvedIndex
	aliases map[string][]string
	streams map[string][]string
	err     error
}

func readListing(ctx context.Context, c es.Client, names []string, list []int) *listing {
	parts := make([]string, len(list))
	for i, at := range list {
		parts[i] = names[at]
	}
	reply, err := resolveExpression(ctx, c, strings.Join(parts, ","))
	found := &listing{map[string]resolvedIndex{}, map[string][]string{}, map[string][]string{}, err}
	for _, index := range reply.Indices {
		found.indices[index.Name] = index
	}
	for _, alias := range reply.Aliases {
		found.aliases[alias.Name] = alias.Indices
	}
	for _, stream := range reply.Streams {
		found.streams[stream.Name] = stream.Backing
	}
	return found
}

// resolve answers from the listing where that is enough, and otherwise asks the engine for more.
func (l *listing) resolve(ctx context.Context, c es.Client, name string) Resolved {
	if l != nil && fault.Classify(l.err).Transient() {
		return Resolved{Err: l.err}
	}
	if l == nil || l.err != nil && (isDateMath(name) || fault.Classify(l.err) != fault.NoIndex) {
		return resolveAlone(ctx, c, name)
	}
	if isDateMath(name) {
		if l.onlyName() == "" {
			return resolveAlone(ctx, c, name)
		}
		name = l.onlyName()
	}
	if members, ok := l.aliases[name]; ok {
		target, err := resolveAlias(ctx, c, name)
		return Resolved{target, members, err}
	}
	if backing := l.streams[name]; len(backing) > 0 {
		target, err := resolveStream(ctx, c, name)
		return Resolved{target, backing, err}
	}
	index, ok := l.indices[name]
	switch {
	case !ok:
		return Resolved{Target: Target{Index: name, Missing: true}, Members: []string{name}}
	case index.Stream != "":
		return Resolved{Target: Target{Index: name, Stream: index.Stream, Unwritable: errBacking(index)}, Members: []string{name}}
	case index.has("closed") || index.has("hidden"):
		return resolveAlone(ctx, c, name)
	}
	return Resolved{Target: Target{Index: name, Aliases: index.Aliases}, Members: []string{name}}
}

// onlyName returns what a listing of one name is about, or nothing if that is missing.
func (l *listing) onlyName() string {
	for name := range l.aliases {
		return name
	}
	for name := range l.streams {
		return name
	}
	for name := range l.indices {
		return name
	}
	return ""
}

func resolveAlone(ctx context.Context, c es.Client, name string) Resolved {
	target, err := Resolve(ctx, c, name)
	return Resolved{target, []string{target.Index}, err}
}

func errBacking(index resolvedIndex) error {
	return fault.Reject(fmt.Errorf("%q is a backing index; write to its data stream %q", index.Name, index.Stream))
}
