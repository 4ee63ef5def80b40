package es

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// Written is the answer to one Write.
type Written struct {
	ID      string // part of the whole reply: copy it to keep it
	Index   string
	Status  int
	Version Version
	Shards  protocol.Shards
	Noop    bool   // an update left the document as it was
	Deleted bool   // by the script of an update
	Source  string // after an update that asked for it; part of the whole reply
	Err     error
}

var (
	// ErrRenamed means that a bulk's reply did not name the document as it was sent.
	ErrRenamed = errors.New("an ingest pipeline changed the document's _id or _index, so the write is not guarded")
	// ErrDropped means that an ingest pipeline dropped the document.
	ErrDropped = fault.Reject(errors.New("an ingest pipeline dropped the document"))
	// ErrFailureStore means that Elasticsearch set the document aside. It also does so after a failed
	// shard, so a first run of the write may have stored it.
	ErrFailureStore = fault.Reject(errors.New("the engine put the document in the failure store"))
)

// ParseBulkReply reads the items of a reply, in its order.
func ParseBulkReply(reply []byte) ([]Written, error) { return parseBulk(reply, nil) }

func parseBulk(reply []byte, writes []Write) ([]Written, error) {
	answers := make([]Written, 0, len(writes))
	const head = 80 // the fields before the items
	piped := bytes.Contains(reply[:min(len(reply), head)], []byte(`"ingest_took"`))
	r := newReplyReader(reply)
	for range r.list("items") {
		answers = append(answers, Written{})
		answer := &answers[len(answers)-1]
		for action := range r.fields {
			answer.parse(r, Action(action), piped)
		}
		if len(answers) <= len(writes) {
			answer.Index = kept(answer.Index, writes[len(answers)-1].Index)
		}
	}
	return answers, r.Error()
}

func (w *Written) parse(r *replyReader, action Action, piped bool) {
	var (
		refusal *Error
		result  string
		aside   bool
	)
	for field := range r.fields {
		switch field {
		case "_id":
			w.ID = r.text()
		case "_index":
			w.Index = r.text()
		case "_shards":
			w.Shards = parseShards(r)
		case "get":
			w.Source = gjson.Get(asString(r.Raw()), "_source").Raw
		case "status":
			w.Status = r.Int()
		case "error":
			refusal = r.refusal()
		case "result":
			result = r.text()
		case "failure_store":
			aside = r.text() == "used"
		default:
			r.versionField(field, &w.Version)
		}
	}
	switch {
	case refusal != nil:
		refusal.Status, refusal.write, refusal.piped = w.Status, true, piped
		w.Err = refusal
	case aside:
		w.Err = ErrFailureStore
	case result == "created":
		w.Status = http.StatusCreated // the reply to a single update has no status in its body
	case result == "noop" && action == Update:
		w.Noop = true
	case result == "deleted" && action == Update:
		w.Deleted = true
	case result == "noop":
		w.Err = ErrDropped
	case result == "not_found": // a versioned delete, which has left its tombstone
	case w.Status != http.StatusOK && w.Status != http.StatusCreated:
		w.Err = fault.Uncertain(fmt.Errorf("a bulk item has status %d and no error", w.Status))
	}
}

func parseShards(r *replyReader) (s protocol.Shards) {
	for field := range r.fields {
		switch field {
		case "total":
			s.Total = r.Int32()
		case "successful":
			s.Successful = r.Int32()
		case "failed":
			s.Failed = r.Int32()
		default:
			r.SkipRecursive()
		}
	}
	return s
}

// mayLandIn reports whether an index is the write's own, or a backing index of its data stream.
func (w *Write) mayLandIn(index string) bool {
	const generation, dated = len("-000001"), len("-2025.01.31-000001")
	backing, isBacking := strings.CutPrefix(index, ".ds-")
	rest, isOwn := strings.CutPrefix(backing, w.Index)
	return index == w.Index || w.Index == "" || isBacking && isOwn && (len(rest) == generation || len(rest) == dated)
}

// matchByID puts answers in the order of writes: items that a pipeline dropped or failed come back
// out of order. A write with no answer of its own, or with two, met a pipeline that changes IDs.
func matchByID(writes []Write, answers []Written) []Written {
	inOrder := true
	for i := range writes {
		inOrder = inOrder && writes[i].ID == answers[i].ID && writes[i].mayLandIn(answers[i].Index)
	}
	if inOrder {
		return answers
	}
	byID := make(map[string][]Written, len(answers))
	setAside := 0
	var nameless []Written // the upserts that a pipeline has dropped or failed, in their order
	for _, answer := range answers {
		if errors.Is(answer.Err, ErrFailureStore) {
			setAside++ // under an ID of the engine's making
			continue
		}
		if answer.Err != nil && (answer.ID == "" || answer.ID == "auto-generated") {
			nameless = append(nameless, answer)
		}
		byID[answer.ID] = append(byID[answer.ID], answer)
	}
	var unanswered []int
	for i := range writes {
		own := byID[writes[i].ID]
		if len(own) > 1 { // writes to different ID spaces can share an ID
			own = slices.DeleteFunc(slices.Clone(own), func(answer Written) bool { return !writes[i].mayLandIn(answer.Index) })
		}
		if len(own) == 1 {
			answers[i] = own[0]
		} else {
			unanswered = append(unanswered, i)
		}
	}
	isNoUpdate := func(i int) bool { return writes[i].Action != Update }
	if len(unanswered) == len(nameless) && !slices.ContainsFunc(unanswered, isNoUpdate) {
		for n, i := range unanswered {
			answers[i] = nameless[n]
			answers[i].ID = writes[i].ID
		}
		return answers
	}
	cause := ErrRenamed
	if len(unanswered) == setAside {
		cause = ErrFailureStore
	}
	for _, i := range unanswered {
		answers[i] = Written{Err: cause}
	}
	return answers
}
