package proxy

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

// get is one read of a document.
type get struct {
	action
	place resolver.Location // where it is sent
	// One of these is set if the registry was asked. Where the document is absent, the engine may still find one:
	// the copy of an open move, or another tenant's document in the shard that an alias's routing leads to.
	located, absent bool
}

// serveRead points a get at the place where the document lives, and lets the engine answer.
func (x *exchange) serveRead() (response, error) {
	reads := []get{{action: action{index: x.route.index, id: x.route.id, routing: x.route.params.Get("routing")}}}
	g := &reads[0]
	if err := x.findReadTargets(reads); err != nil {
		return response{}, err
	}
	if !g.target.covered {
		return x.pass(), nil
	}
	if reply, found, err := x.readWhereSent(g); found || err != nil {
		return reply, err
	}
	if err := x.aimReads(reads); err != nil {
		return response{}, err
	}
	request := func() *http.Request {
		params := maps.Clone(x.route.params)
		params.Del("routing")
		if g.place.Routing != "" {
			params.Set("routing", g.place.Routing)
		}
		return x.withBody(es.Path(g.place.Index, x.route.endpoint, g.id), params.Encode(), nil)
	}
	reply, err := x.readSteadily(reads, request, func(reply response) bool { return !g.located || reply.status != http.StatusNotFound })
	switch {
	case err != nil || !g.absent || reply.status != http.StatusOK && reply.status != http.StatusConflict:
		return reply, err
	case x.route.endpoint == "_source":
		return response{}, newFailure(http.StatusNotFound, "resource_not_found_exception", "Document not found ["+g.place.Index+"]/["+g.id+"]")
	default:
		return response{status: http.StatusNotFound, body: []byte(g.notFound())}, nil
	}
}

func (g *get) notFound() string {
	return `{"_index":` + es.Quote(g.place.Index) + `,"_id":` + es.Quote(g.id) + `,"found":false}`
}

// serveMultiGet does the same for each document of an _mget. It leaves to the engine a body that it cannot read,
// and a caller that has no registry to ask, whose reads of uncovered indices must keep working.
func (x *exchange) serveMultiGet() (response, error) {
	path, query := "/_mget", x.r.URL.RawQuery
	if x.route.index != "" {
		path = es.Path(x.route.index, "_mget")
	}
	if x.r.ContentLength == 0 || !isJSON(x.r) {
		return x.passTo(path, query), nil
	}
	err := x.open()
	if fault.Classify(err).Transient() {
		return response{}, err
	}
	if err != nil || x.caller.unusable != nil {
		return x.passTo(path, query), nil
	}
	body, err := x.readBody()
	if err != nil {
		return response{}, err
	}
	docs, ok := splitMultiGet(body, int(x.config.MaxInFlightBytes/actionWeight))
	if !ok {
		return x.passAsSent(path), nil
	}
	if err := x.holdWork(body, len(docs)); err != nil {
		return response{}, err
	}
	reads := make([]get, len(docs))
	for i, doc := range docs {
		reads[i].action = action{index: x.route.index, routing: x.route.params.Get("routing")}
		for name, value := range gjson.Parse(doc).ForEach {
			reads[i].set(name.Str, value)
		}
	}
	if err := x.aimReads(reads); err != nil {
		return response{}, err
	}
	if !slices.ContainsFunc(reads, func(g get) bool { return g.target.covered }) {
		return x.passAsSent(path), nil
	}
	request := func() *http.Request {
		params := maps.Clone(x.route.params)
		params.Del("routing") // each document now has its own
		if slices.ContainsFunc(reads, func(g get) bool { return g.absent && g.target.Routing != "" }) {
			// Another tenant's document must be taken out of the reply, so that has to be whole, and JSON.
			params.Del("filter_path")
			params.Set("format", "json")
		}
		return x.withBody(path, params.Encode(), joinMultiGet(docs, reads))
	}
	reply, err := x.readSteadily(reads, request, func(reply response) bool { return showsAll(reply, reads) })
	return withoutAbsent(reply, reads), err
}

// splitMultiGet returns the JSON object of each document that a body asks for, by docs or by ids.
// It stops once it has more than most.
func splitMultiGet(body []byte, most int) (docs []string, ok bool) {
	if es.CheckJSON(body) != nil {
		return nil, false
	}
	for key, list := range gjson.ParseBytes(body).ForEach {
		if !list.IsArray() || key.Str != "docs" && key.Str != "ids" {
			return nil, false
		}
		for _, item := range list.ForEach {
			switch {
			case len(docs) > most:
				return docs, true
			case key.Str == "docs" && item.IsObject():
				docs = append(docs, item.Raw)
			case key.Str == "ids" && item.Type != gjson.JSON:
				docs = append(docs, `{"_id":`+item.Raw+`}`)
			default:
				return nil, false
			}
		}
	}
	return docs, len(docs) > 0
}

func joinMultiGet(docs []string, reads []get) []byte {
	body := []byte(`{"docs":[`)
	for i, doc := range docs {
		if i > 0 {
			body = append(body, ',')
		}
		aim := es.AppendField(nil, "_index", reads[i].place.Index)
		aim = es.AppendField(aim, "routing", reads[i].place.Routing)
		rest := es.Without(gjson.Parse(doc), "_index", "routing")
		if rest == "{}" && len(aim) > 0 {
			aim = aim[1:]
		}
		body = append(body, rest[:len(rest)-1]...)
		body = append(append(body, aim...), '}')
	}
	return append(body, "]}"...)
}

func (x *exchange) findReadTargets(reads []get) error {
	wanted := map[string]*target{}
	for i := range reads {
		wanted[reads[i].index] = nil
	}
	if err := x.caller.targets.fill(x.r.Context(), wanted, anyTarget); err != nil {
		return err
	}
	for i := range reads {
		reads[i].target = wanted[reads[i].index]
	}
	return nil
}

// aimReads sets the target and place of each read.
func (x *exchange) aimReads(reads []get) error {
	if err := x.findReadTargets(reads); err != nil {
		return err
	}
	var (
		toLocate  []*get
		questions []resolver.Location
	)
	for i := range reads {
		g := &reads[i]
		g.place = resolver.Location{ID: g.id, Index: g.index, Routing: g.routing}
		g.located, g.absent = false, false
		if g.target.covered && g.target.Err != nil {
			return g.target.Err
		}
		if g.target.covered && es.CheckID(g.id) == nil {
			toLocate, questions = append(toLocate, g), append(questions, g.place)
		}
	}
	if len(questions) == 0 {
		return nil
	}
	results, _ := x.caller.resolver.LocateIn(x.r.Context(), questions) // each result has its own error
	for i, g := range toLocate {
		if err := g.aim(&results[i]); err != nil {
			return err
		}
	}
	return nil
}

func (g *get) aim(found *resolver.Result) error {
	refusal, fromEngine := errors.AsType[*es.Error](found.Err)
	switch {
	case found.Err == nil:
		g.place, g.located = found.Location, true
	case errors.Is(found.Err, resolver.ErrNotFound):
		g.aimAtNothing()
	case fromEngine && refusal.Type == "index_closed_exception" && refusal.Index != "" && !fromRegistry(found.Err):
		g.place = resolver.Location{Index: refusal.Index} // the engine reports it for this document alone
	case errors.Is(found.Err, resolver.ErrRejected):
		// Such as a routing that its alias forbids. The engine says so for this document alone.
	default:
		return found.Err
	}
	return nil
}

// aimAtNothing has the engine say "not found", where it would refuse a name that has several indices.
func (g *get) aimAtNothing() {
	members := g.target.reach
	if len(members) == 0 || g.target.Missing {
		return
	}
	g.place.Index, g.absent = g.target.Index, true
	if !slices.Contains(members, g.place.Index) {
		g.place.Index = members[0]
	}
	g.place.Routing = cmp.Or(g.routing, g.target.Routing)
}
