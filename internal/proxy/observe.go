package proxy

// Under Observe every request passes through as it is, and the proxy keeps a copy of each write and of its reply.
// Once the client has its answer, it reads from the two what the engine has stored. observe_claims.go goes on from there.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/semaphore"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
)

// tap keeps a copy of what passes, for as long as there is room for it.
type tap struct {
	room *semaphore.Weighted
	most int64

	mu     sync.Mutex // the transport may still be reading the request when its reply has come
	parts  [][]byte
	size   int64
	isLost bool
}

func (t *tap) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	size := int64(len(p))
	t.isLost = t.isLost || t.size+size > t.most || !t.room.TryAcquire(size)
	if !t.isLost {
		t.parts, t.size = append(t.parts, bytes.Clone(p)), t.size+size
	}
	return len(p), nil
}

// take ends the copying, and gives back its room.
func (t *tap) take() (body []byte, isWhole bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	body, isWhole = bytes.Join(t.parts, nil), !t.isLost
	t.room.Release(t.size)
	t.parts, t.size, t.isLost = nil, 0, true
	return body, isWhole
}

// observe passes the request on.
func (x *exchange) observe() {
	isWrite := x.route.kind == bulk || x.route.kind == write && x.route.verb != verbDelete
	if x.route.kind == refused {
		x.noteWouldRefuse(refuse(reasonUnsupported, http.StatusBadRequest, x.route.why))
	}
	request, reply := &tap{room: x.observed, most: x.config.MaxBodyBytes}, &tap{room: x.observed, most: x.config.MaxBodyBytes}
	res := x.pass()
	if isWrite || x.route.kind == typed {
		x.r.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(x.r.Body, request), x.r.Body}
		x.w.copyTo = reply
		defer x.studyLater(request, reply)
	}
	if x.config.TransportHoldsBodies {
		var err error
		if res, err = x.holdPassingBody(res); err != nil {
			res = x.fail(err)
		}
	}
	x.send(res)
}

func (x *exchange) studyLater(request, reply *tap) {
	later := &exchange{Proxy: x.Proxy, budget: x.observed, route: x.route, w: &replyWriter{ResponseWriter: &heldReply{header: x.w.Header().Clone()}, status: x.w.status}}
	later.r = x.r.Clone(context.WithoutCancel(x.r.Context()))
	x.observing.Go(func() {
		defer later.keepRoom(0)
		if err := later.study(request, reply); err != nil {
			later.noteMissed(1, err)
		}
	})
}

var errBehind = errors.New("the proxy is at its limit of work in flight")

// study queues the documents that a request has stored.
func (x *exchange) study(request, reply *tap) error {
	sent, isSentWhole := request.take()
	answer, isAnswerWhole := reply.take()
	switch {
	case x.w.status != http.StatusOK && x.w.status != http.StatusCreated:
		return nil
	case !isSentWhole, !isAnswerWhole, x.holdWork(sent, bytes.Count(answer, []byte(`"status"`))) != nil:
		return errBehind
	}
	if err := x.open(); err != nil {
		return err
	}
	w, err := x.readObserved(sent)
	if err != nil {
		return err
	}
	if err := x.findTargets(w.actions, func(*action) bool { return true }); err != nil {
		return err
	}
	if x.route.kind == typed {
		if w.actions[0].target.covered {
			x.noteWouldRefuse(errMayBeTyped)
		}
		return nil
	}
	if answer, err = x.decompress(x.w.Header().Get("Content-Encoding"), answer); err != nil {
		return err
	}
	return w.queueStored(answer)
}

func (x *exchange) readObserved(sent []byte) (*work, error) {
	o, err := parseOptions(x.route)
	if err != nil {
		return nil, err
	}
	body, err := x.decompress(x.r.Header.Get("Content-Encoding"), sent)
	actions := []action{o.defaults}
	actions[0].body = body
	if err == nil && x.route.kind == bulk {
		actions, err = parseBulk(body, o.defaults)
	}
	if f, isRefusal := errors.AsType[*failure](err); isRefusal && f.reason == reasonUnsupported {
		x.noteWouldRefuse(f)
	}
	return x.newWork(o, actions), err
}

var (
	errUnreadableReply  = errors.New("the reply does not say what was stored, as it is filtered or not JSON")
	errPlacedByPipeline = errors.New("an ingest pipeline may have chosen the index or the routing")
)

func (w *work) queueStored(reply []byte) error {
	items := []es.Written{{Status: w.w.status, ID: gjson.GetBytes(reply, "_id").Str, Index: gjson.GetBytes(reply, "_index").Str}}
	if w.route.kind == bulk {
		items, _ = es.ParseBulkReply(reply)
	}
	if len(items) != len(w.actions) {
		return errUnreadableReply
	}
	effects, err := w.pipelineEffects()
	if err != nil {
		return err
	}
	var (
		stored    []sighting
		withoutID int
	)
	for i := range items {
		a, item := w.actionFor(i, items[i].ID), &items[i]
		switch t := a.target; {
		case effects.of(a).Has(pipeline.Moves), t != nil && t.covered && effects.of(a).Has(pipeline.SetsRouting):
			err = errPlacedByPipeline
		case t == nil, !t.covered, a.verb == verbDelete, item.Err != nil:
		case t.Err != nil:
			w.noteWouldRefuse(w.failureOf(t.Err))
		case a.findFlaw() != "":
			w.noteWouldRefuse(unsupported(a.findFlaw()))
		case !a.hasID && (item.ID == "" || es.LooksGenerated(item.ID)):
			withoutID++
		case item.Status == http.StatusCreated:
			stored = append(stored, newSighting(a, cmp.Or(item.ID, a.id), cmp.Or(item.Index, t.Index)))
		}
	}
	w.metrics.withoutID.Add(float64(withoutID))
	return cmp.Or(w.queue(stored), err)
}

// actionFor finds the action of an item. The engine answers out of order for the documents that a pipeline has dropped or failed.
func (w *work) actionFor(position int, id string) *action {
	const farthest = 64
	for distance := range min(farthest, len(w.actions)) {
		for _, at := range []int{position + distance, position - distance} {
			if at >= 0 && at < len(w.actions) && w.actions[at].id == id {
				return &w.actions[at]
			}
		}
		if !w.actions[position].hasID {
			break
		}
	}
	return &w.actions[position]
}

func (p *Proxy) noteWouldRefuse(f *failure) {
	p.metrics.observed.WithLabelValues(wouldRefuse).Inc()
	p.alarms.say(slog.LevelWarn, "observed: writes would have been refused", 1, slog.String("cause", f.text()))
}

func (p *Proxy) noteMissed(requests int, cause error) {
	p.metrics.unobserved.Add(float64(requests))
	p.alarms.say(slog.LevelWarn, "observing has fallen behind or failed, and leaves some writes to upkeep", requests, slog.String("cause", cause.Error()))
}
