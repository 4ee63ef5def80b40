package proxy

import (
	"errors"
	"maps"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// serveRead points a get at the place where the document lives, and lets the engine answer.
func (x *exchange) serveRead() (response, error) {
	reads := []action{{index: x.route.index, id: x.route.id, routing: x.route.params.Get("routing")}}
	if err := x.aimReads(reads); err != nil {
		return response{}, err
	}
	a := &reads[0]
	if !a.target.covered {
		return x.pass(), nil
	}
	params := maps.Clone(x.route.params)
	params.Del("routing")
	if a.place.routing != "" {
		params.Set("routing", a.place.routing)
	}
	return x.passTo(es.Path(a.place.index, x.route.endpoint, a.id), params.Encode()), nil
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
	err := x.openCaller()
	if fault.Classify(err).Transient() {
		return response{}, err
	}
	if err != nil || x.caller.denied != nil {
		return x.passTo(path, query), nil
	}
	body, err := x.readBody()
	if err != nil {
		return response{}, err
	}
	docs, ok := splitMultiGet(body, int(x.config.MaxInFlightBytes/actionWeight))
	if !ok {
		return x.passWithBody(path, query, body), nil
	}
	if err := x.holdWork(body, len(docs)); err != nil {
		return response{}, err
	}
	reads := make([]action, len(docs))
	for i, doc := range docs {
		reads[i] = action{index: x.route.index, routing: x.route.params.Get("routing")}
		for name, value := range gjson.Parse(doc).ForEach {
			reads[i].set(name.Str, value)
		}
	}
	if err := x.aimReads(reads); err != nil {
		return response{}, err
	}
	params := maps.Clone(x.route.params)
	params.Del("routing") // each document now has its own
	return x.passWithBody(path, params.Encode(), joinMultiGet(docs, reads)), nil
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

func joinMultiGet(docs []string, reads []action) []byte {
	body := []byte(`{"docs":[`)
	for i, doc := range docs {
		if i > 0 {
			body = append(body, ',')
		}
		aim := es.AppendField(nil, "_index", reads[i].place.index)
		aim = es.AppendField(aim, "routing", reads[i].place.routing)
		rest := address.Without(gjson.Parse(doc), "_index", "routing")
		if rest == "{}" && len(aim) > 0 {
			aim = aim[1:]
		}
		body = append(body, rest[:len(rest)-1]...)
		body = append(append(body, aim...), '}')
	}
	return append(body, "]}"...)
}

// aimReads sets the target and place of each read.
func (x *exchange) aimReads(reads []action) error {
	ctx := x.r.Context()
	wanted := map[string]*target{}
	for i := range reads {
		wanted[reads[i].index] = nil
	}
	if err := x.caller.targets.fill(ctx, wanted, func(*target) bool { return true }); err != nil {
		return err
	}
	var toLocate []*action
	for i := range reads {
		a := &reads[i]
		a.target, a.place = wanted[a.index], place{index: a.index, routing: a.routing}
		if a.target.covered && a.target.Err != nil {
			return a.target.Err
		}
		if a.target.covered && es.CheckID(a.id) == nil {
			toLocate = append(toLocate, a)
		}
	}
	for i, err := range x.findPlaces(ctx, toLocate, false) {
		a := toLocate[i]
		refusal, fromEngine := errors.AsType[*es.Error](err)
		switch {
		case err == nil && x.config.Guard.Confine && a.changesRouting():
			a.place = a.namedPlace()
		case err == nil:
		case fromEngine && refusal.Type == "index_closed_exception" && refusal.Index != "" && !fromRegistry(err):
			a.place = place{index: refusal.Index} // the engine reports it for this document alone
		default:
			return err
		}
	}
	return nil
}
