package proxy

// A read has two steps: find the document, and have the engine answer from there. A move can come between
// them, and the engine would then miss a document that exists, or show a copy that does not count yet.

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var errKeepsMoving = busy("the document keeps moving")

// readSteadily sends what request makes of the reads, and aims them again if the reply may have missed a document.
func (x *exchange) readSteadily(reads []get, request func() *http.Request, missesNone func(response) bool) (response, error) {
	const mostTries = 5
	for range mostTries {
		reply, err := x.fetch(request())
		if err != nil || missesNone(reply) {
			return reply, err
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
