package memengine

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
)

type index struct {
	name     string
	stream   string
	settings map[string]string
	aliases  map[string]string // to the alias's definition
	mappings string
	docs     map[string]Doc
	term     int64
	nextSeq  int64
}

type stream struct{ generation int }

func (e *Engine) addIndex(name string) *index {
	clear(e.described)
	e.created++
	in := &index{
		name: name, mappings: "{}", term: 1, aliases: map[string]string{}, docs: map[string]Doc{},
		settings: map[string]string{"index.uuid": "uuid" + strconv.Itoa(e.created), "index.number_of_shards": "1"},
	}
	in.settings["index.creation_date"] = strconv.FormatInt(time.Now().UnixMilli(), 10)
	e.indices[name] = in
	return in
}

func (in *index) blocked() bool { return in.settings["index.blocks.write"] == "true" }

func (in *index) aliasNames() []string { return slices.Sorted(maps.Keys(in.aliases)) }

func (in *index) set(settings gjson.Result) {
	for key, value := range settings.ForEach {
		in.settings[key.Str] = value.String()
	}
}

// matching returns the indices that an expression reaches, in order of name.
func (e *Engine) matching(expression string) (found []*index) {
	var patterns names.Patterns
	for name := range strings.SplitSeq(expression, ",") {
		if in := e.indices[name]; in != nil {
			found = append(found, in)
		} else {
			patterns = append(patterns, name)
		}
	}
	if len(patterns) > 0 {
		for _, in := range e.indices {
			if in.isReachedBy(patterns) {
				found = append(found, in)
			}
		}
	}
	slices.SortFunc(found, func(a, b *index) int { return strings.Compare(a.name, b.name) })
	return slices.Compact(found)
}

func (in *index) isReachedBy(patterns names.Patterns) bool {
	for alias := range in.aliases {
		if patterns.Match(alias) {
			return true
		}
	}
	return patterns.Match(in.name, in.stream)
}

func (e *Engine) createIndex(name, body string) Reply {
	if len(e.matching(name)) > 0 {
		return refusal{http.StatusBadRequest, "resource_already_exists_exception", name + " already exists"}.reply()
	}
	in := e.addIndex(name)
	in.set(gjson.Get(body, "settings"))
	for alias, definition := range gjson.Get(body, "aliases").ForEach {
		in.aliases[alias.Str] = definition.Raw
	}
	if mappings := gjson.Get(body, "mappings"); mappings.Exists() {
		in.mappings = mappings.Raw
	}
	return acknowledged
}

func (e *Engine) each(expression string, do func(*index)) Reply {
	found := e.matching(expression)
	if len(found) == 0 && !strings.Contains(expression, "*") {
		return noSuchIndex(expression).reply()
	}
	for _, in := range found {
		do(in)
	}
	return acknowledged
}

func (e *Engine) configure(name, part, body string) Reply {
	return e.each(name, func(in *index) {
		if part == "_mapping" {
			fields := merged(gjson.Get(in.mappings, "properties"), gjson.Get(body, "properties"))
			in.mappings = merged(gjson.Parse(body), gjson.Parse(`{"properties":`+fields+`}`))
		} else {
			in.set(gjson.Parse(body))
		}
	})
}

func (e *Engine) deleteIndices(expression string) Reply {
	return e.each(expression, func(in *index) { delete(e.indices, in.name) })
}

func (e *Engine) describe(expression string) Reply {
	var parts []string
	reply := e.each(expression, func(in *index) {
		parts = append(parts, fmt.Sprintf(`%s:{"aliases":{%s},"mappings":%s,"settings":{%s}}`, es.Quote(in.name),
			list(in.aliasNames(), func(alias string) string { return es.Quote(alias) + ":" + in.aliases[alias] }),
			in.mappings,
			list(slices.Sorted(maps.Keys(in.settings)), func(key string) string { return es.Quote(key) + ":" + es.Quote(in.settings[key]) })))
	})
	if reply != acknowledged {
		return reply
	}
	return ok("{" + strings.Join(parts, ",") + "}")
}

// markedMappings answers the one filtered read of mappings that createonce makes.
func (e *Engine) markedMappings(name string) Reply {
	if in := e.indices[name]; in != nil && !gjson.Get(in.mappings, "_meta.createonce*").Exists() {
		return ok("{}")
	}
	return e.describe(name)
}

func (e *Engine) resolve(expression string) Reply {
	matches := names.Patterns(strings.Split(expression, ",")).Match
	var indices []string
	aliases, streams := map[string][]string{}, map[string][]string{}
	for _, in := range e.matching(expression) {
		if matches(in.name) {
			attributes := `"open"`
			if in.settings["index.hidden"] == "true" {
				attributes = `"hidden","open"`
			}
			indices = append(indices, fmt.Sprintf(`{"name":%s,"aliases":[%s],"attributes":[%s],"data_stream":%s}`,
				es.Quote(in.name), list(in.aliasNames(), es.Quote), attributes, es.Quote(in.stream)))
		}
		if matches(in.stream) {
			streams[in.stream] = append(streams[in.stream], in.name) // in order of name, and so of age
		}
		for alias := range in.aliases {
			if matches(alias) {
				aliases[alias] = append(aliases[alias], in.name)
			}
		}
	}
	groups := func(members map[string][]string, field string) string {
		return list(slices.Sorted(maps.Keys(members)), func(name string) string {
			return fmt.Sprintf(`{"name":%s,%q:[%s]}`, es.Quote(name), field, list(members[name], es.Quote))
		})
	}
	return ok(fmt.Sprintf(`{"indices":[%s],"aliases":[%s],"data_streams":[%s]}`,
		strings.Join(indices, ","), groups(aliases, "indices"), groups(streams, "backing_indices")))
}

// writeIndex returns where a write to name goes, or nil.
func (e *Engine) writeIndex(name string) *index {
	if in := e.indices[name]; in != nil {
		return in
	}
	found := e.matching(name)
	for _, in := range slices.Backward(found) {
		if len(found) == 1 || in.stream == name || gjson.Get(in.aliases[name], "is_write_index").Bool() {
			return in
		}
	}
	return nil
}

func (e *Engine) rollOver(name, newIndex string) Reply {
	if s := e.streams[name]; s != nil {
		s.generation++
		in := e.addIndex(fmt.Sprintf(".ds-%s-%06d", name, s.generation))
		in.stream, in.settings["index.hidden"] = name, "true"
		return acknowledged
	}
	old := e.writeIndex(name)
	if old == nil {
		return illegal("no write index is defined for alias [" + name + "]").reply()
	}
	old.aliases[name] = `{"is_write_index":false}`
	e.addIndex(newIndex).aliases[name] = `{"is_write_index":true}`
	return acknowledged
}

func (e *Engine) createStream(name string) Reply {
	e.streams[name] = &stream{}
	return e.rollOver(name, "")
}

// clone copies an index with its versions, as a shrink or a split does.
func (e *Engine) clone(source, target string) Reply {
	from := e.indices[source]
	if from == nil {
		return noSuchIndex(source).reply()
	}
	to := e.addIndex(target)
	to.docs, to.nextSeq, to.term, to.mappings = maps.Clone(from.docs), from.nextSeq, from.term+1, from.mappings
	to.settings["index.resize.source.uuid"] = from.settings["index.uuid"]
	return acknowledged
}

func (e *Engine) changeAliases(body string) Reply {
	for _, wrapper := range gjson.Get(body, "actions").Array() {
		for verb, action := range wrapper.ForEach {
			name, alias := action.Get("index").Str, action.Get("alias").Str
			in := e.indices[name]
			switch {
			case in == nil:
				return noSuchIndex(name).reply()
			case verb.Str == "add":
				in.aliases[alias] = action.Get("{is_write_index,index_routing}").Raw
			case verb.Str == "remove":
				delete(in.aliases, alias)
			default:
				delete(e.indices, name)
			}
		}
	}
	return acknowledged
}
