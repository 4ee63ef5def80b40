package es

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/fault"
)

// Version identifies one write of a document.
type Version struct {
	SeqNo       int64
	PrimaryTerm int64
	Number      int64
}

// Shards counts the copies of a shard that took a write.
type Shards struct {
	Total      int
	Successful int
	Failed     int
}

// Action is a bulk action.
type Action string

// Replace and Delete are always conditional: there is no way here to write blindly.
const (
	Create  Action = "create"
	Replace Action = "index"
	Delete  Action = "delete"
)

// Write is one item of a bulk. Its ID has passed CheckID, and its body is one line.
type Write struct {
	Action   Action
	Index    string // empty for the bulk's own index
	ID       string
	Routing  string
	Pipeline string
	If       Version // for Replace and Delete
	Body     []byte
}

// Size estimates the bytes that w adds to a bulk.
func (w *Write) Size() int {
	const framing = 100
	return framing + len(w.Index) + len(w.ID) + len(w.Routing) + len(w.Pipeline) + len(w.Body)
}

// Written is the answer to one Write.
type Written struct {
	Index   string
	Version Version
	Shards  Shards
	Err     error
}

// ErrRenamed means that a bulk's reply did not name the document as it was sent.
var ErrRenamed = errors.New("an ingest pipeline changed the document's _id or _index, so the write is not guarded")

// Bulk says where and how a series of bulks is sent.
type Bulk struct {
	// Alias, if set, takes every write. It must exist, so no index is created, and no pipeline runs.
	Alias   string
	Refresh string
}

// Send writes all items in one request. Without an Alias, their IDs must differ.
func (b Bulk) Send(ctx context.Context, c Client, writes []Write) ([]Written, error) {
	req := Request{Method: http.MethodPost, Path: "/_bulk", Params: url.Values{}, Body: encodeBulk(writes), Lines: true}
	if b.Refresh != "" {
		req.Params.Set("refresh", b.Refresh)
	}
	if b.Alias != "" {
		req.Path = Path(b.Alias, "_bulk")
		req.Params.Set("require_alias", "true")
		req.Params.Set("filter_path", "items.*.status,items.*.error,items.*._seq_no,items.*._primary_term")
	}
	reply, err := c.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	answers, ids := parseBulk(reply, writes)
	if len(answers) != len(writes) {
		return nil, fault.Uncertain(fmt.Errorf("the reply to a bulk of %d items has %d", len(writes), len(answers)))
	}
	if b.Alias != "" {
		return answers, nil
	}
	return matchByID(writes, answers, ids), nil
}

func encodeBulk(writes []Write) string {
	size := 0
	for i := range writes {
		size += writes[i].Size()
	}
	var body strings.Builder
	body.Grow(size)
	var line []byte
	for i := range writes {
		w := &writes[i]
		line = append(append(append(line[:0], `{"`...), w.Action...), `":{"_id":`...)
		line = AppendString(line, w.ID)
		line = AppendField(line, "_index", w.Index)
		line = AppendField(line, "routing", w.Routing)
		line = AppendField(line, "pipeline", w.Pipeline)
		if w.Action != Create {
			line = AppendNumber(line, "if_seq_no", w.If.SeqNo)
			line = AppendNumber(line, "if_primary_term", w.If.PrimaryTerm)
		}
		line = append(line, "}}\n"...)
		body.Write(line)
		if w.Action != Delete {
			body.Write(w.Body)
			body.WriteByte('\n')
		}
	}
	return body.String()
}

func parseBulk(reply string, writes []Write) (answers []Written, ids []string) {
	if !gjson.Valid(reply) {
		return nil, nil
	}
	answers, ids = make([]Written, 0, len(writes)), make([]string, 0, len(writes))
	gjson.Get(reply, "items").ForEach(func(_, wrapper gjson.Result) bool {
		wrapper.ForEach(func(_, item gjson.Result) bool {
			answer, id := parseWritten(item)
			answer.Index = kept(answer.Index, writes[min(len(answers), len(writes)-1)].Index)
			answers, ids = append(answers, answer), append(ids, id)
			return false
		})
		return true
	})
	return answers, ids
}

func parseWritten(item gjson.Result) (answer Written, id string) {
	var (
		status         int
		failure        gjson.Result
		dropped, aside bool
	)
	item.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "_id":
			id = value.Str
		case "_index":
			answer.Index = value.Str
		case "_shards":
			answer.Shards = parseShards(value)
		case "status":
			status = int(value.Num)
		case "error":
			failure = value
		case "result":
			dropped = value.Str == "noop"
		case "failure_store":
			aside = value.Str == "used"
		default:
			answer.Version.set(key.Str, value)
		}
		return true
	})
	switch {
	case failure.Exists():
		refusal := parseError(status, failure)
		refusal.write = true
		answer.Err = refusal
	case dropped:
		answer.Err = fault.Reject(errors.New("an ingest pipeline dropped the document"))
	case aside:
		answer.Err = fault.Reject(errors.New("the engine put the document in the failure store"))
	case status != http.StatusOK && status != http.StatusCreated:
		answer.Err = fault.Uncertain(fmt.Errorf("a bulk item has status %d and no error", status))
	}
	return answer, id
}

func (v *Version) set(field string, value gjson.Result) {
	switch field {
	case "_seq_no":
		v.SeqNo = value.Int()
	case "_primary_term":
		v.PrimaryTerm = value.Int()
	case "_version":
		v.Number = value.Int()
	}
}

func parseShards(value gjson.Result) (shards Shards) {
	value.ForEach(func(key, count gjson.Result) bool {
		switch key.Str {
		case "total":
			shards.Total = int(count.Num)
		case "successful":
			shards.Successful = int(count.Num)
		case "failed":
			shards.Failed = int(count.Num)
		}
		return true
	})
	return shards
}

// matchByID puts answers in the order of writes: items that a pipeline dropped or failed come back
// out of order. A write with no answer of its own, or with two, met a pipeline that changes IDs.
func matchByID(writes []Write, answers []Written, ids []string) []Written {
	inOrder := true
	for i := range writes {
		inOrder = inOrder && writes[i].ID == ids[i]
	}
	if inOrder {
		return answers
	}
	byID := make(map[string][]Written, len(ids))
	for i, id := range ids {
		byID[id] = append(byID[id], answers[i])
	}
	for i := range writes {
		if own := byID[writes[i].ID]; len(own) == 1 {
			answers[i] = own[0]
		} else {
			answers[i] = Written{Err: ErrRenamed}
		}
	}
	return answers
}
