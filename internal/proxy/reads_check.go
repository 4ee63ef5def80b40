package proxy

// A read has two steps: find the document, and have the engine answer from there. A move can come between
// them, and the engine would then miss a document that exists, or show a copy that does not count yet.

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var errKeepsMoving = busy("the document keeps moving")

// readSteadily sends what request makes of the reads, and aims them again if the reply may have missed a document.
func (x *exchange) readSteadily(reads []get, request func() response, missesNone func(response) bool) (response, error) {
	const mostTries = 5
	for range mostTries {
		reply := x.fetch(request().upstream)
		if missesNone(reply) {
			return reply, nil
		}
		before := slices.Clone(reads)
		if err := x.aimReads(reads); err != nil {
			return response{}, err
		}
		if slices.EqualFunc(before, reads, func(a, b get) bool { return a.place == b.place && a.absent == b.absent }) {
			return reply, nil
		}
	}
	return response{}, errKeepsMoving
}

// fetch holds the engine's reply to a request, where pass would stream it.
func (x *exchange) fetch(r *http.Request) response {
	r.Header.Del("Accept-Encoding")
	held := &heldReply{header: http.Header{}}
	x.upstream.ServeHTTP(held, r)
	return response{status: held.status, header: held.header, body: held.Bytes()}
}

type heldReply struct {
	bytes.Buffer
	header http.Header
	status int
}

func (h *heldReply) Header() http.Header { return h.header }

func (h *heldReply) WriteHeader(status int) { h.status = status }

// docsOf returns the documents in the reply to an _mget, or nothing if a filter or a format hides which is which.
func docsOf(reply response, count int) []gjson.Result {
	docs := gjson.GetBytes(reply.body, "docs").Array()
	if len(docs) != count {
		return nil
	}
	return docs
}

// showsAll reports whether an _mget has found every document that was located.
func showsAll(reply response, reads []get) bool {
	docs := docsOf(reply, len(reads))
	for i, doc := range docs {
		if reads[i].located && !doc.Get("found").Bool() {
			return false
		}
	}
	return docs != nil || reply.status != http.StatusOK
}

// withoutAbsent takes from the reply to an _mget the documents that the engine has found, and that do not count.
func withoutAbsent(reply response, reads []get) response {
	var texts []string
	changed := false
	for i, doc := range docsOf(reply, len(reads)) {
		if reads[i].absent && doc.Get("found").Bool() {
			doc.Raw, changed = reads[i].notFound(), true
		}
		texts = append(texts, doc.Raw)
	}
	if !changed {
		return reply
	}
	return response{status: http.StatusOK, body: []byte(`{"docs":[` + strings.Join(texts, ",") + `]}`)}
}
