package es

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/fault"
)

// Hit is one document found by a search. Its strings are parts of a whole page.
type Hit struct {
	Ref
	Source string
}

// Search describes a scan.
type Search struct {
	Indices []string
	Query   string // JSON; empty matches everything
	Source  bool
	Loose   bool // pass over names that are missing or closed
}

const (
	pageSize   = 5000
	scrollLife = "5m"
	pageFields = "_scroll_id,timed_out,_shards,hits.total,hits.hits._id,hits.hits._index,hits.hits._routing,hits.hits._source"
)

// IDsQuery matches the documents with these IDs.
func IDsQuery(ids []string) string {
	quoted := make([]string, len(ids))
	for i, id := range ids {
		quoted[i] = Quote(id)
	}
	return `{"ids":{"values":[` + strings.Join(quoted, ",") + `]}}`
}

// Scan yields, page by page, a snapshot of the refreshed documents that match.
// A shard that fails or times out is an error, never an empty shard.
func Scan(ctx context.Context, c Client, s Search) iter.Seq2[[]Hit, error] {
	return func(yield func([]Hit, error) bool) {
		var scrollID string
		defer func() { clearScroll(ctx, c, scrollID) }()
		req := s.request(fmt.Sprintf(`"size":%d,"sort":["_doc"],"_source":%t`, pageSize, s.Source))
		req.Params.Set("scroll", scrollLife)
		req.Params.Set("filter_path", pageFields)
		for seen := int64(0); ; {
			reply, err := search(ctx, c, req)
			if err != nil {
				yield(nil, err)
				return
			}
			scrollID = gjson.Get(reply, "_scroll_id").Str
			hits, total := parseHits(reply), gjson.Get(reply, "hits.total.value").Int()
			if len(hits) == 0 && seen < total {
				yield(nil, fault.Uncertain(fmt.Errorf("a scan ended after %d of %d documents", seen, total)))
				return
			}
			seen += int64(len(hits))
			if len(hits) == 0 || !yield(hits, nil) || seen >= total {
				return
			}
			req = Request{
				Method: http.MethodPost,
				Path:   "/_search/scroll",
				Params: url.Values{"filter_path": {pageFields}},
				Body:   `{"scroll":"` + scrollLife + `","scroll_id":` + Quote(scrollID) + `}`,
			}
		}
	}
}

// EachPage refreshes the indices and scans them. It reads the next page while each works on the last.
func EachPage(ctx context.Context, c Client, s Search, each func([]Hit) error) error {
	if err := Refresh(ctx, c, s); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pages := make(chan []Hit)
	var scanErr, eachErr error
	go func() {
		defer close(pages)
		for page, err := range Scan(ctx, c, s) {
			if scanErr = err; err == nil {
				pages <- page
			}
		}
	}()
	for page := range pages {
		if eachErr == nil {
			eachErr = each(page)
		}
		if eachErr != nil {
			stop()
		}
	}
	return cmp.Or(eachErr, scanErr)
}

// Extent is how much an index holds.
type Extent struct {
	Documents int64
	MaxSeqNo  int64
}

// Measure returns the extent of an index's refreshed documents.
func Measure(ctx context.Context, c Client, index string) (Extent, error) {
	s := Search{Indices: []string{index}}
	reply, err := search(ctx, c, s.request(`"size":0,"track_total_hits":true,"aggs":{"last":{"max":{"field":"_seq_no"}}}`))
	return Extent{
		Documents: gjson.Get(reply, "hits.total.value").Int(),
		MaxSeqNo:  gjson.Get(reply, "aggregations.last.value").Int(),
	}, err
}

// Refresh makes everything written so far visible to searches.
func Refresh(ctx context.Context, c Client, s Search) error {
	reply, err := c.Do(ctx, Request{Method: http.MethodPost, Path: s.path("_refresh"), Params: s.params()})
	if err != nil {
		return err
	}
	return shardFailure(reply)
}

func (s Search) path(endpoint string) string { return Path(strings.Join(s.Indices, ","), endpoint) }

func (s Search) params() url.Values {
	if s.Loose {
		return url.Values{"ignore_unavailable": {"true"}, "expand_wildcards": {"open,hidden"}}
	}
	return url.Values{}
}

func (s Search) request(fields string) Request {
	if s.Query != "" {
		fields += `,"query":` + s.Query
	}
	params := s.params()
	params.Set("allow_partial_search_results", "false")
	params.Set("preference", "createonce") // successive searches read the same shard copies
	return Request{Method: http.MethodPost, Path: s.path("_search"), Params: params, Body: "{" + fields + "}"}
}

func search(ctx context.Context, c Client, req Request) (string, error) {
	reply, err := c.Do(ctx, req)
	if err != nil {
		return "", err
	}
	if err := shardFailure(reply); err != nil {
		return "", err
	}
	shards := gjson.Get(reply, "_shards")
	if gjson.Get(reply, "timed_out").Bool() || shards.Get("successful").Int() < shards.Get("total").Int() {
		return "", fault.Uncertain(errors.New("a search did not hear from every shard"))
	}
	return reply, nil
}

func shardFailure(reply string) error {
	shards := gjson.Get(reply, "_shards")
	if !shards.Exists() || !gjson.Valid(reply) {
		return fault.Uncertain(errors.New("unreadable reply to a search"))
	}
	if failed := shards.Get("failed").Int(); failed > 0 {
		return fault.Uncertain(fmt.Errorf("%d shards failed: %s", failed, shards.Get("failures.0.reason.reason").Str))
	}
	return nil
}

func parseHits(reply string) (hits []Hit) {
	gjson.Get(reply, "hits.hits").ForEach(func(_, item gjson.Result) bool {
		var hit Hit
		item.ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "_id":
				hit.ID = value.Str
			case "_index":
				hit.Index = value.Str
			case "_routing":
				hit.Routing = value.Str
			case "_source":
				hit.Source = value.Raw
			}
			return true
		})
		hits = append(hits, hit)
		return true
	})
	return hits
}

func clearScroll(ctx context.Context, c Client, scrollID string) {
	if scrollID == "" {
		return
	}
	req := Request{Method: http.MethodDelete, Path: "/_search/scroll", Body: `{"scroll_id":[` + Quote(scrollID) + `]}`}
	// If this fails, the scroll expires by itself.
	_, _ = c.WithTimeout(time.Second).Do(context.WithoutCancel(ctx), req)
}
