package upkeep

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// list returns the indices that the patterns cover, sorted by name, and the patterns that cover none.
func (s *scanner) list(ctx context.Context) (covered names.Indices, unmatched []string, _ error) {
	byName := map[string]names.Index{}
	for _, pattern := range s.Indices {
		indices, err := names.List(ctx, s.client, names.Patterns{pattern})
		if access.Forbidden(err) {
			indices, err = s.listByName(ctx, pattern)
		}
		if err != nil {
			return nil, nil, err
		}
		if len(indices) == 0 {
			unmatched = append(unmatched, pattern)
		}
		for _, index := range indices {
			byName[index.Name] = index
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		covered = append(covered, byName[name])
	}
	return covered, unmatched, nil
}

// listByName serves OpenSearch's usual read-only role, which may resolve a name but read no settings or mappings.
func (s *scanner) listByName(ctx context.Context, pattern string) (indices names.Indices, _ error) {
	reply, err := s.client.Do(ctx, es.Request{
		Method: http.MethodGet, Path: es.Path("_resolve", "index", pattern), Params: url.Values{"expand_wildcards": {"all"}},
	})
	if fault.Classify(err) == fault.NoIndex {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list the indices of %q: %w", pattern, err)
	}
	matches := names.Patterns{pattern}.Match
	for _, found := range gjson.Get(reply, "[indices,aliases,data_streams].@flatten").Array() {
		name := found.Get("name").Str
		members := found.Get("[indices,backing_indices].@flatten").Array()
		switch {
		case !matches(name):
		case len(members) > 0:
			for _, member := range members {
				reached, err := s.listByName(ctx, member.Str)
				if err != nil {
					return nil, err
				}
				indices = append(indices, reached...)
			}
		case hasAttribute(found, "hidden") && !found.Get("data_stream").Exists():
			s.leaveOutHidden(name)
		default:
			indices = append(indices, names.Index{Name: name, Settings: names.Settings{Closed: hasAttribute(found, "closed")}})
		}
	}
	return indices, nil
}

func hasAttribute(index gjson.Result, attribute string) bool {
	return slices.ContainsFunc(index.Get("attributes").Array(), func(has gjson.Result) bool { return has.Str == attribute })
}

func (s *scanner) leaveOutHidden(index string) {
	if !slices.Contains(s.hidden, index) {
		s.hidden = append(s.hidden, index)
		s.OnWarning(fmt.Sprintf("hidden index %q is left out, as the role may not ask whether it is a registry", index))
	}
}
