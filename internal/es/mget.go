package es

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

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
}

// Send reads all refs in one request.
func (m MultiGet) Send(ctx context.Context, c Client, refs []Ref) ([]Doc, error) {
	req := Request{
		Method: http.MethodPost,
		Path:   "/_mget",
		Params: url.Values{"_source": {strconv.FormatBool(m.Source)}},
		Body:   m.encode(refs),
	}
	if m.Routing && !m.Source {
		req.Params.Set("stored_fields", "_routing")
	}
	if m.Alias != "" {
		req.Path = Path(m.Alias, "_mget")
	}
	reply, err := c.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	docs := make([]Doc, 0, len(refs))
	if gjson.Valid(reply) {
		gjson.Get(reply, "docs").ForEach(func(_, item gjson.Result) bool {
			doc := parseDoc(item)
			if m.Alias == "" {
				doc.Index = kept(doc.Index, refs[min(len(docs), len(refs)-1)].Index)
			}
			docs = append(docs, doc)
			return true
		})
	}
	if len(docs) != len(refs) {
		return nil, fault.Uncertain(fmt.Errorf("the reply to a read of %d documents has %d", len(refs), len(docs)))
	}
	return docs, nil
}

func (m MultiGet) encode(refs []Ref) string {
	const typicalRef = 80
	body := append(make([]byte, 0, typicalRef*len(refs)), `{"docs":[`...)
	if m.Alias != "" {
		body = append(body[:0], `{"ids":[`...)
	}
	for i, ref := range refs {
		if i > 0 {
			body = append(body, ',')
		}
		if m.Alias != "" {
			body = AppendString(body, ref.ID)
			continue
		}
		body = AppendString(append(body, `{"_id":`...), ref.ID)
		body = AppendField(body, "_index", ref.Index)
		body = AppendField(body, "routing", ref.Routing)
		body = append(body, '}')
	}
	return string(append(body, "]}"...))
}

var errNoVerdict = fault.Uncertain(errors.New("a read has neither a result nor an error"))

func parseDoc(item gjson.Result) Doc {
	doc := Doc{Err: errNoVerdict}
	item.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "_index":
			doc.Index = value.Str
		case "_routing":
			doc.Routing = strings.Clone(value.Str)
		case "_source":
			doc.Source = value.Raw
		case "found":
			doc.Found, doc.Err = value.Bool(), nil
		case "error":
			doc.Err = parseError(0, value)
			return false
		default:
			doc.Version.set(key.Str, value)
		}
		return true
	})
	return doc
}
