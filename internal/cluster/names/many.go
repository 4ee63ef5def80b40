package names

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Resolved is the answer for one name.
type Resolved struct {
	Target
	Err error
}

const (
	// The engine takes a request line of 4 KB, and a gateway may add a prefix.
	longestList   = 3500
	lookupsAtOnce = 8
)

// ResolveAll is Resolve for many names, which share requests. It returns one answer for each, in order.
// A backing index is no error here: its Target names its stream, and is Unwritable.
func ResolveAll(ctx context.Context, c es.Client, names []string) []Resolved {
	type listing struct {
		resolution
		err error
	}
	listed := make([]*listing, len(names)) // nil if the name must be asked about alone
	groups := lists(names)
	Concurrently(len(groups), func(g int) {
		if len(groups[g]) == 1 {
			return
		}
		var found listing
		found.resolution, found.err = readList(ctx, c, pick(names, groups[g]))
		if found.err != nil && !fault.Classify(found.err).Transient() {
			return // one forbidden name fails a whole list
		}
		for _, at := range groups[g] {
			listed[at] = &found
		}
	})
	answers := make([]Resolved, len(names))
	Concurrently(len(names), func(at int) {
		answer := &answers[at]
		switch found := listed[at]; {
		case found == nil:
			answer.Target, answer.Err = resolveAlone(ctx, c, names[at])
		case found.err != nil:
			answer.Err = found.err
		default:
			answer.Target, answer.Err = found.target(ctx, c, names[at])
		}
	})
	return answers
}

// readList leaves out the names that are missing. Elasticsearch 8 refuses a whole list for one, and says which.
func readList(ctx context.Context, c es.Client, list []string) (resolution, error) {
	const mostMissing = 8 // with more, asking for each name side by side is quicker
	for dropped := 0; ; dropped++ {
		found, err := resolveExpression(ctx, c, strings.Join(list, ","))
		refusal, ok := errors.AsType[*es.Error](err)
		if !ok || fault.Classify(err) != fault.NoIndex || dropped == mostMissing {
			return found, err
		}
		at := slices.Index(list, refusal.Index)
		if at < 0 || len(list) == 1 {
			return found, err
		}
		list = slices.Delete(list, at, at+1)
	}
}

// Concurrently makes count look-ups, a few at a time.
func Concurrently(count int, lookUp func(i int)) {
	if count == 1 {
		lookUp(0)
		return
	}
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i := range count {
		lookups.Go(func() error {
			lookUp(i)
			return nil
		})
	}
	_ = lookups.Wait()
}

// TimeSeries returns those of the concrete indices that derive their documents' IDs.
// It passes over an index whose settings the role may not read.
func TimeSeries(ctx context.Context, c es.Client, indices []string) (map[string]bool, error) {
	found := map[string]bool{}
	params := url.Values{"filter_path": {"*.settings.index.mode"}, "ignore_unavailable": {"true"}}
	for _, group := range lists(indices) {
		reply, err := es.Get[map[string]struct {
			Settings struct {
				Index struct {
					Mode string `json:"mode"`
				} `json:"index"`
			} `json:"settings"`
		}](ctx, c, es.Path(strings.Join(pick(indices, group), ","), "_settings"), params)
		if fault.Classify(err).Transient() {
			return nil, err
		}
		for index, described := range reply {
			found[index] = described.Settings.Index.Mode == "time_series"
		}
	}
	return found, nil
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

func pick(names []string, positions []int) []string {
	picked := make([]string, len(positions))
	for i, at := range positions {
		picked[i] = names[at]
	}
	return picked
}
