package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
)

func (x *exchange) serveBulk() error {
	began := time.Now()
	o, err := x.options()
	if err != nil {
		return err
	}
	body, err := x.readBody()
	if err != nil {
		return err
	}
	if err := x.takeRoom(int64(bytes.Count(body, newline)) * actionWeight / 2); err != nil {
		return err
	}
	actions, err := parseBulk(body, o.defaults)
	if err != nil {
		return err
	}
	w, err := x.sort(actions, o)
	if err != nil {
		return err
	}
	if len(w.untouched) == len(actions) {
		x.r.Body, x.r.ContentLength, x.r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		x.r.Header.Del("Content-Encoding")
		return x.pass()
	}
	if err := w.run(); err != nil {
		return err
	}

	const typicalItem = 200
	items, failures := make([]byte, 0, typicalItem*len(actions)), false
	for i := range actions {
		a := &actions[i]
		items = append(append(append(items, `,{"`...), a.verb...), `":`...)
		if a.answer.raw != "" {
			items, failures = append(items, a.answer.raw...), failures || gjson.Get(a.answer.raw, "error").Exists()
		} else {
			items = append(es.AppendNumber(a.appendFields(items, o.refresh), "status", int64(a.answer.status)), '}')
			failures = failures || a.answer.failure != nil
		}
		items = append(items, '}')
	}
	return x.reply(http.StatusOK, fmt.Appendf(nil, `{"took":%d,"errors":%t,"items":[%s]}`, time.Since(began).Milliseconds(), failures, items[1:]))
}

// serveSingle runs a single-document request as a bulk of one, and gives the reply its own shape.
func (x *exchange) serveSingle() error {
	o, err := x.options()
	if err != nil {
		return err
	}
	actions := []action{o.defaults}
	a := &actions[0]
	a.verb, a.id, a.hasID = x.route.verb, x.route.id, x.route.id != ""
	if a.verb != verbDelete {
		if a.body, err = x.readBody(); err != nil {
			return err
		}
	}
	w, err := x.sort(actions, o)
	if err != nil {
		return err
	}
	if len(w.untouched) > 0 {
		return busy("the target changed; send the request again")
	}
	if err := w.run(); err != nil {
		return err
	}
	item := gjson.Parse(a.answer.raw)
	switch refusal := item.Get("error"); {
	case a.answer.failure != nil:
		return a.answer.failure
	case refusal.Exists():
		return &failure{a.answer.status, refusal.Raw}
	case item.Exists():
		return x.reply(a.answer.status, []byte(address.Without(item, "status")))
	}
	if a.answer.status == http.StatusCreated {
		location := es.Path(a.answer.index, "_doc", a.id)
		if routing := a.answer.stored.Routing; routing != "" {
			location += "?routing=" + url.QueryEscape(routing)
		}
		x.w.Header().Set("Location", location)
	}
	return x.reply(a.answer.status, append(a.appendFields(nil, o.refresh), '}'))
}

// serveRead points a get at the place where the document lives, and lets the engine answer.
func (x *exchange) serveRead() error {
	if es.CheckID(x.route.id) != nil {
		return x.pass()
	}
	place, _, err := x.caller.locate(x.r.Context(), x.route.id)
	if err != nil {
		return err
	}
	if place != nil {
		params := x.r.URL.Query()
		if params.Del("routing"); place.Routing != "" {
			params.Set("routing", place.Routing)
		}
		x.r = x.r.Clone(x.r.Context())
		x.r.URL.Path = "/" + place.Index + "/" + x.route.endpoint + "/" + x.route.id
		x.r.URL.RawPath, x.r.URL.RawQuery = es.Path(place.Index, x.route.endpoint, x.route.id), params.Encode()
	}
	return x.pass()
}
