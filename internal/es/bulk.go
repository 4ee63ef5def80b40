package es

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// Version identifies one write of a document.
type Version = protocol.Version

// Action is a bulk action.
type Action string

// Replace and Delete always have a condition or an external version: there is no way here to write blindly.
const (
	Create  Action = "create"
	Replace Action = "index"
	Update  Action = "update"
	Delete  Action = "delete"
)

// Write is one item of a bulk. Its ID has passed CheckID, and its body is one line.
type Write struct {
	Action   Action
	Index    string // empty for the bulk's own index
	ID       string
	Routing  string
	Pipeline string
	// If is the condition of a Replace, a Delete, or an Update that has no upsert. With Versioning, its Number is the external version.
	If         Version
	Versioning protocol.Versioning
	// Extra holds further fields of the action line, each with a comma before it.
	Extra string
	Body  []byte
	// MustExist keeps the write from making its index.
	MustExist bool
	// Alone sends an update by the single Update API, which runs the index's pipelines on the merged document. A bulk does not.
	Alone bool
}

// Size estimates the bytes that w adds to a bulk.
func (w *Write) Size() int {
	framing := 48
	if w.Action != Create {
		framing = 96
	}
	return framing + len(w.Index) + len(w.ID) + len(w.Routing) + len(w.Pipeline) + len(w.Extra) + len(w.Body)
}

// The largest request that is made of many small items.
const (
	BatchItems = 2000
	BatchBytes = 5 << 20
)

// Bulk says where and how a series of bulks is sent.
type Bulk struct {
	// Alias, if set, takes every write. It must exist, so no index is created, and no pipeline runs.
	Alias string
	// Index is the index of every write that names none.
	Index   string
	Refresh string
	// Timeout is how long the engine may wait for a shard that is down. Zero is the engine's minute.
	Timeout time.Duration
	Params  url.Values
	// InOrder takes the answers in the order of the reply, and does not match them by ID.
	InOrder bool
}

// longestRefreshWait is for a write that is answered only at the index's next refresh, which may be minutes away.
const longestRefreshWait = 30 * time.Minute

// Send writes all items in one request. Without Alias or InOrder, no two may have the same ID and index.
func (b Bulk) Send(ctx context.Context, c Client, writes []Write) ([]Written, error) {
	if b.Refresh == "wait_for" {
		c = c.WithTimeout(max(c.timeout, longestRefreshWait))
	}
	if slices.ContainsFunc(writes, func(w Write) bool { return w.Alone }) {
		return b.sendApart(ctx, c, writes), nil
	}
	count := len(writes)
	writes = withExistenceChecks(writes)
	body := bulkBodies.Get().(*[]byte)
	*body = appendBulk((*body)[:0], writes)
	reply, err := c.exchange(ctx, b.request(asString(*body)))
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.ofBulk = true
	}
	if err != nil {
		return nil, err // the transport may still be reading the body
	}
	answers, err := parseBulk(reply, writes)
	switch {
	case err != nil:
		return nil, fault.Uncertain(fmt.Errorf("unreadable reply to a bulk: %w", err))
	case len(answers) != len(writes):
		return nil, fault.Uncertain(fmt.Errorf("the reply to a bulk of %d items has %d", len(writes), len(answers)))
	}
	if cap(*body) <= 2*BatchBytes {
		bulkBodies.Put(body) // the engine has answered every item, so it has read them all
	}
	if b.Alias != "" || b.InOrder {
		return answers[:count], nil
	}
	restoreCheckIDs(writes[count:], answers)
	return matchByID(writes, answers)[:count], nil
}

var bulkBodies = sync.Pool{New: func() any { return new([]byte) }}

// SendAll sends each write once, in as many requests as it takes. Every failure is in the answers.
// It is not for a write whose authority can run out, since later requests leave unchecked.
func (b Bulk) SendAll(ctx context.Context, c Client, writes []Write) []Written {
	answers := make([]Written, 0, len(writes))
	for limit := BatchItems; len(writes) > 0; {
		batch := firstBatch(writes, limit)
		got, err := b.Send(ctx, c, batch)
		if WantsSmaller(err) && len(batch) > 1 {
			limit = len(batch) / 2
			continue
		}
		if IsTooLarge(err) {
			err = TooLarge(len(batch[0].Body), err)
		}
		answers = append(answers, got...)
		for range len(batch) - len(got) {
			answers = append(answers, Written{Err: err})
		}
		writes = writes[len(batch):]
	}
	return answers
}

// TooLarge rejects a document that the server refused for its size, though it was sent alone.
func TooLarge(size int, refusal error) error {
	return fault.Reject(fmt.Errorf("the document's %d bytes are more than the server accepts: %w", size, refusal))
}

func firstBatch(writes []Write, limit int) []Write {
	size := 0
	for i := range writes {
		size += writes[i].Size()
		if i == limit || i > 0 && size > BatchBytes {
			return writes[:i]
		}
	}
	return writes
}

func (b Bulk) request(body string) Request {
	req := Request{Method: http.MethodPost, Path: "/_bulk", Params: b.params(), Body: body, Lines: true}
	if index := cmp.Or(b.Alias, b.Index); index != "" {
		req.Path = Path(index, "_bulk")
	}
	if b.Alias != "" {
		req.Params.Set("require_alias", "true")
		req.Params.Set("filter_path", "items.*.status,items.*.error,items.*._seq_no,items.*._primary_term")
	}
	return req
}

func (b Bulk) params() url.Values {
	params := url.Values{}
	maps.Copy(params, b.Params)
	if b.Refresh != "" {
		params.Set("refresh", b.Refresh)
	}
	if b.Timeout > 0 {
		params.Set("timeout", strconv.FormatInt(b.Timeout.Milliseconds(), 10)+"ms")
	}
	return params
}

func appendBulk(body []byte, writes []Write) []byte {
	size := 0
	for i := range writes {
		size += writes[i].Size()
	}
	body = slices.Grow(body, size)
	for i := range writes {
		body = writes[i].appendTo(body)
	}
	return body
}

var versionTypes = [...]string{protocol.Greater: "external", protocol.GreaterOrEqual: "external_gte"}

// VersionType returns the engine's name for a kind of external version.
func VersionType(v protocol.Versioning) string { return versionTypes[v] }

// Versioning is the reverse of VersionType.
func Versioning(versionType string) protocol.Versioning {
	return protocol.Versioning(max(slices.Index(versionTypes[:], versionType), 0))
}

func (w *Write) appendTo(body []byte) []byte {
	body = append(body, `{"`...)
	body = append(body, w.Action...)
	body = append(body, `":{"_id":`...)
	body = AppendString(body, w.ID)
	body = AppendField(body, "_index", w.Index)
	body = AppendField(body, "routing", w.Routing)
	body = AppendField(body, "pipeline", w.Pipeline)
	switch {
	case w.Versioning != protocol.Unversioned:
		body = AppendNumber(body, "version", w.If.Number)
		body = AppendField(body, "version_type", versionTypes[w.Versioning])
	case w.Action != Create && (w.Action != Update || w.If.IsSet()):
		body = AppendNumber(body, "if_seq_no", w.If.SeqNo)
		body = AppendNumber(body, "if_primary_term", w.If.PrimaryTerm)
	}
	body = append(body, w.Extra...)
	body = append(body, "}}\n"...)
	if w.Action == Delete {
		return body
	}
	body = append(body, w.Body...)
	return append(body, '\n')
}
