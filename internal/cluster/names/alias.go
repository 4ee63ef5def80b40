package names

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

type aliasLink struct {
	Write   *bool  `json:"is_write_index"`
	Routing string `json:"index_routing"`
}

type aliasesByIndex map[string]struct {
	Aliases map[string]aliasLink `json:"aliases"`
}

// ResolveAlias is Resolve for a name that is known to be an alias. If the alias still writes to
// lastIndex, that takes one round trip.
func ResolveAlias(ctx context.Context, c es.Client, alias, lastIndex string) (Target, error) {
	var (
		target    Target
		targetErr error
		resolving sync.WaitGroup
	)
	if lastIndex != "" {
		resolving.Go(func() { target, targetErr = resolveAlone(ctx, c, lastIndex) })
	}
	links, err := readLinks(ctx, c, alias)
	resolving.Wait()
	if err != nil {
		return Target{}, err
	}
	writeIndex := writeIndexOf(links)
	routing := cmp.Or(links[writeIndex].Routing, sharedRouting(links))
	members := membersUnder(routing, links)
	if writeIndex == "" {
		// It can still be read, and is covered if any of its indices is.
		unwritable := fmt.Errorf("alias %q has no write index", alias)
		return Target{Index: alias, IsAlias: true, Aliases: members, Members: members, Routing: routing, Unwritable: unwritable}, nil
	}
	if writeIndex != lastIndex {
		target, targetErr = resolveAlone(ctx, c, writeIndex)
	}
	switch {
	case targetErr != nil:
		return Target{}, targetErr
	case target.Missing:
		return Target{}, errAliasChanged(alias)
	case target.Stream != "":
		members, err = backingOfAll(ctx, c, members)
	}
	target.IsAlias, target.Members = true, members
	target.Routing = routing
	target.Aliases = append(target.Aliases, alias)
	return target, err
}

func errAliasChanged(alias string) error {
	return fault.Uncertain(fmt.Errorf("alias %q changed while it was being resolved", alias))
}

// readLinks names the alias twice. With no index in the path, OpenSearch would want a grant on every index.
func readLinks(ctx context.Context, c es.Client, alias string) (map[string]aliasLink, error) {
	reply, err := es.Get[aliasesByIndex](ctx, c, es.Path(alias, "_alias", alias), nil)
	if es.HasStatus(err, http.StatusNotFound) {
		// That is also Elasticsearch's answer for an alias of data streams.
		if reply, err = es.Get[aliasesByIndex](ctx, c, es.Path("_alias", alias), nil); err != nil {
			return nil, errAliasChanged(alias)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("resolve alias %q: %w", alias, err)
	}
	links := make(map[string]aliasLink, len(reply))
	for member, described := range reply {
		if link, ok := described.Aliases[alias]; ok {
			links[member] = link
		}
	}
	if len(links) == 0 {
		return nil, errAliasChanged(alias)
	}
	return links, nil
}

// readStreamAliases gives none if the role may not ask.
func readStreamAliases(ctx context.Context, c es.Client, stream string) ([]string, error) {
	reply, err := es.Get[aliasesByIndex](ctx, c, es.Path(stream, "_alias"), nil)
	if fault.Classify(err).Transient() {
		return nil, fmt.Errorf("read the aliases of %q: %w", stream, err)
	}
	return slices.Sorted(maps.Keys(reply[stream].Aliases)), nil
}

// ownAlias is the form of the alias through which a registry or a lock index is written.
var ownAlias = regexp.MustCompile(`-(?:claims|leases)-[a-z2-7]{10}$`)

func isOwnAlias(name string) bool { return ownAlias.MatchString(name) }

func writeIndexOf(links map[string]aliasLink) string {
	for member, link := range links {
		if link.Write == nil && len(links) == 1 || link.Write != nil && *link.Write {
			return member
		}
	}
	return ""
}

func sharedRouting(links map[string]aliasLink) (routing string) {
	for _, link := range links {
		if link.Routing == "" || routing != "" && routing != link.Routing {
			return ""
		}
		routing = link.Routing
	}
	return routing
}

// membersUnder leaves out the indices in which the alias has another routing. A request has one routing
// for all that it reaches, so in those it would reach documents that are not the alias's, such as another tenant's.
func membersUnder(routing string, links map[string]aliasLink) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(links)), func(member string) bool {
		own := links[member].Routing
		return own != "" && own != routing
	})
}

// Alias is one alias of an index.
type Alias = protocol.Alias

// ReadAliases returns the aliases of a concrete index.
func ReadAliases(ctx context.Context, c es.Client, index string) ([]Alias, error) {
	reply, err := es.Get[aliasesByIndex](ctx, c, es.Path(index, "_alias"), nil)
	if err != nil {
		return nil, err
	}
	links := reply[index].Aliases
	names := slices.Sorted(maps.Keys(links))
	var aliases []Alias
	for _, group := range lists(names) {
		found, err := resolveExpression(ctx, c, strings.Join(pick(names, group), ","))
		if err != nil {
			return nil, err
		}
		for _, alias := range found.Aliases {
			if link, ok := links[alias.Name]; ok {
				aliases = append(aliases, Alias{Name: alias.Name, Routing: link.Routing, Sole: len(alias.Indices) == 1, Writes: link.Write != nil && *link.Write})
			}
		}
	}
	return aliases, nil
}

func backingOfAll(ctx context.Context, c es.Client, streams []string) (all []string, _ error) {
	for _, stream := range streams {
		backing, err := ReadStream(ctx, c, stream)
		if err != nil {
			return nil, err
		}
		all = append(all, backing...)
	}
	slices.Sort(all)
	return all, nil
}
