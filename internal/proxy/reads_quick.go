package proxy

// Most gets name the index that holds their document. One request then reads both it and its claim.
// A copy under the request's own name comes first, so the claim need only show that it is no open move's.

import (
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/store"
)

// readWhereSent answers a get whose document is where the client has looked for it. Anything else it leaves to the long way.
func (x *exchange) readWhereSent(g *get) (reply response, found bool, err error) {
	params, fits := x.multiGetParams()
	t := g.target
	// Under an alias's routing the engine may find another tenant's document, which shares the shard.
	if !fits || t.Err != nil || len(t.reach) != 1 || t.Stream != "" || t.Routing != "" || es.CheckID(g.id) != nil {
		return response{}, false, nil
	}
	registry := x.caller.registry.Alias()
	body := es.AppendString([]byte(`{"docs":[{"_index":`), g.index)
	body = es.AppendField(body, "_id", g.id)
	body = es.AppendField(body, "routing", g.routing)
	body = es.AppendString(append(body, `},{"_source":true,"_index":`...), registry)
	body = es.AppendField(body, "_id", store.ClaimID(registry, store.Key{Space: t.space, ID: g.id}))
	reply, err = x.fetch(x.asPost("/_mget", params.Encode(), append(body, "}]}"...)))
	docs := docsOf(reply, 2)
	if err != nil || docs == nil || !docs[0].Get("found").Bool() || !showsNoMove(docs[1]) {
		return response{}, false, err
	}
	answer := docs[0]
	if x.route.endpoint == "_source" {
		answer = answer.Get("_source")
	}
	reply.body = []byte(answer.Raw)
	reply.header.Del("Content-Length")
	return reply, answer.Exists(), nil
}

func showsNoMove(claim gjson.Result) bool {
	return claim.Get("found").Exists() && !claim.Get("_source.to").Exists()
}

// multiGetParams returns the get's parameters, if they mean the same to an _mget and change nothing about a claim.
func (x *exchange) multiGetParams() (params url.Values, fits bool) {
	params = url.Values{}
	for name, values := range x.route.params {
		switch name {
		case "routing":
		case "_source", "_source_includes", "_source_excludes":
			params[name] = values
		default:
			return nil, false
		}
	}
	return params, true
}
