package es

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// Ref addresses one document.
type Ref struct {
	ID      string
	Index   string
	Routing string
}

// Doc is the answer to one read. If Err is set, Found says nothing.
type Doc struct {
	Found   bool
	Index   string // concrete, so it differs from the Ref's if that is an alias
	Routing string // as stored, if MultiGet asked for it: the Ref's may be another for the same shard
	Version Version
	Source  string // part of the whole reply: copy it to keep it
	Err     error
}

// MultiGet says how a series of realtime reads is sent.
type MultiGet struct {
	Alias   string // if set, the index of every Ref, none of which has a routing
	Source  bool
	Routing bool // report it even without the source, which is slower
	// Vectors keeps vector fields in the source, where Elasticsearch 9.2 would leave them out.
	// Older engines refuse such a request; see RefusesVectors.
	Vectors bool
}

const vectorsParam = "_source_exclude_vectors"

// RefusesVectors reports whether err means that the engine does not know MultiGet.Vectors.
func RefusesVectors(err error) bool {
	return HasStatus(err, http.StatusBadRequest) && strings.Contains(err.Error(), vectorsParam)
}

// Send reads all refs in one request.
func (m MultiGet) Send(ctx context.Context, c Client, refs []Ref) ([]Doc, error) {
	reply, err := c.exchange(ctx, m.request(refs))
	if err != nil {
		return nil, err
	}
	docs := make([]Doc, 0, len(refs))
	r := newReplyReader(reply)
	for range r.list("docs") {
		docs = append(docs, Doc{Err: errNoVerdict})
		doc := &docs[len(docs)-1]
		doc.parse(r)
		if m.Alias == "" && len(docs) <= len(refs) {
			doc.Index = kept(doc.Index, refs[len(docs)-1].Index)
			doc.Routing = kept(doc.Routing, refs[len(docs)-1].Routing)
		}
	}
	switch {
	case r.Error() != nil:
		// The parser's own message would quote the documents.
		return nil, fault.Uncertain(errors.New("unreadable reply to a read"))
	case len(docs) != len(refs):
		return nil, fault.Uncertain(fmt.Errorf("the reply to a read of %d documents has %d", len(refs), len(docs)))
	}
	return docs, nil
}

// SendAll reads all refs, in as many requests as it takes. Every failure is in the answers.
func (m MultiGet) SendAll(ctx context.Context, c Client, refs []Ref) (docs []Doc) {
	// The size of a reply with sources is not known beforehand, so it gets fewer of them.
	const sourcesPerRequest = 250
	limit := BatchItems
	if m.Source && m.Alias == "" {
		limit = sourcesPerRequest
	}
	for len(refs) > 0 {
		batch := refs[:min(limit, len(refs))]
		got, err := m.Send(ctx, c, batch)
		if WantsSmaller(err) && len(batch) > 1 {
			limit = len(batch) / 2
			continue
		}
		if err != nil {
			for range refs {
				docs = append(docs, Doc{Err: err})
			}
			return docs
		}
		if docs == nil {
			docs = got
		} else {
			docs = append(docs, got...)
		}
		refs = refs[len(batch):]
	}
	return docs
}

func (m MultiGet) request(refs []Ref) Request {
	req := Request{Method: http.MethodPost, Path: "/_mget", Params: url.Values{"_source": {strconv.FormatBool(m.Source)}}}
	req.Patience = LookUpPatience + time.Duration(len(refs))*time.Millisecond // a large read is slow with no fault
	if m.Routing && !m.Source {
		req.Params.Set("stored_fields", "_routing")
	}
	if m.Vectors {
		req.Params.Set(vectorsParam, "false")
	}
	if m.Alias != "" {
		req.Path, req.Body = Path(m.Alias, "_mget"), encodeIDs(refs)
	} else {
		req.Body = encodeRefs(refs)
	}
	return req
}

func newReadBody(refs []Ref, framing int) []byte {
	size := len(`{"docs":[]}`)
	for i := range refs {
		size += framing + len(refs[i].ID) + len(refs[i].Index) + len(refs[i].Routing)
	}
	return make([]byte, 0, size)
}

func encodeIDs(refs []Ref) string {
	body := append(newReadBody(refs, len(`"",`)), `{"ids":[`...)
	for i := range refs {
		if i > 0 {
			body = append(body, ',')
		}
		body = AppendString(body, refs[i].ID)
	}
	return asString(append(body, "]}"...))
}

func encodeRefs(refs []Ref) string {
	body := append(newReadBody(refs, len(`{"_id":"","_index":"","routing":""},`)), `{"docs":[`...)
	for i := range refs {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, `{"_id":`...)
		body = AppendString(body, refs[i].ID)
		body = AppendField(body, "_index", refs[i].Index)
		body = AppendField(body, "routing", refs[i].Routing)
		body = append(body, '}')
	}
	return asString(append(body, "]}"...))
}

var errNoVerdict = fault.Uncertain(errors.New("a read has neither a result nor an error"))

func (d *Doc) parse(r *replyReader) {
	var refusal *Error
	for field := range r.fields {
		switch field {
		case "_index":
			d.Index = r.text()
		case "_routing":
			d.Routing = r.text()
		case "_source":
			d.Source = asString(r.Raw())
		case "found":
			d.Found, d.Err = r.Bool(), nil
		case "error":
			refusal = r.refusal()
		default:
			r.versionField(field, &d.Version)
		}
	}
	if refusal != nil {
		d.Found, d.Err = false, refusal
	}
}
