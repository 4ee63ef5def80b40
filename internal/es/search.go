package es

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/fault"
)

// Hit is one document found by a search. Its strings are parts of a whole page.
type Hit struct {
	Ref
	Source string
}

// Search says which documents to read.
type Search struct {
	Indices []string
	Query   string // JSON; empty matches everything
	Source  bool
	Fields  []string // if set, Source holds only these
	Loose   bool     // pass over names that are missing or closed
}

const (
	pageSize   = 5000
	pageFields = "_scroll_id,timed_out,_shards,hits.total,hits.hits._id,hits.hits._index,hits.hits._routing,hits.hits._source,aggregations"
)

func (s Search) path(endpoint string) string { return Path(strings.Join(s.Indices, ","), endpoint) }

func (s Search) params() url.Values {
	if s.Loose {
		return url.Values{"ignore_unavailable": {"true"}, "expand_wildcards": {"open,hidden"}}
	}
	return url.Values{}
}

// pageOptions asks for size hits in the order that is cheapest to read.
func (s Search) pageOptions(size int) string {
	source := strconv.FormatBool(s.Source)
	if len(s.Fields) > 0 {
		source = quoteAll(s.Fields)
	}
	return fmt.Sprintf(`"size":%d,"sort":["_doc"],"_source":%s`, size, source)
}

func quoteAll(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = Quote(text)
	}
	return "[" + strings.Join(quoted, ",") + "]"
}

// searcher sends a series of searches, and learns from refusals what the engine takes.
type searcher struct {
	client     Client
	preference string
	window     int  // the most hits that one reply may hold
	noPipeline bool // the engine has no search pipelines
}

// Under segment replication a refresh returns before the replicas have its segments, so searches read
// primaries. An engine that cannot be asked to has no such replication, and any fixed copies serve.
const (
	primaries  = "_primary"
	sameCopies = "createonce"
)

func newSearcher(c Client) *searcher {
	return &searcher{client: c, preference: primaries, window: pageSize}
}

// search sends s with further members in its body, and further parameters.
func (r *searcher) search(ctx context.Context, s Search, options string, extra url.Values) (results, error) {
	body := `{"track_total_hits":true,` + options
	if s.Query != "" {
		body += `,"query":` + s.Query
	}
	params := s.params()
	params.Set("allow_partial_search_results", "false")
	params.Set("ignore_throttled", "false") // or Elasticsearch passes over frozen indices
	s.filter(params)
	if !r.noPipeline {
		params.Set(pipelineParam, "_none") // or OpenSearch runs the index's default one, which can drop hits
	}
	maps.Copy(params, extra)
	params.Set("preference", r.preferenceAmong(extra.Get("preference")))

	found, err := readResults(ctx, r.client, Request{Method: http.MethodPost, Path: s.path("_search"), Params: params, Body: body + "}"})
	refuses := func(word string) bool {
		return HasStatus(err, http.StatusBadRequest) && strings.Contains(err.Error(), word)
	}
	switch {
	case !r.noPipeline && refuses("["+pipelineParam+"]"):
		r.noPipeline = true
	case r.preference == primaries && refuses(primaries):
		r.preference = sameCopies
	default:
		return found, err
	}
	return r.search(ctx, s, options, extra)
}

const pipelineParam = "search_pipeline"

// filter shortens the reply, unless that has whole sources: the engine would round their numbers as it filters them.
func (s Search) filter(params url.Values) {
	if !s.Source {
		params.Set("filter_path", pageFields)
	}
}

// preferenceAmong adds the searcher's preference to a choice of shards, which is empty or ends in a bar.
func (r *searcher) preferenceAmong(shards string) string {
	if shards != "" && r.preference == sameCopies {
		// Elasticsearch 7 takes no custom preference after shards. Only scrolls choose shards, and they keep their copies.
		return strings.TrimSuffix(shards, "|")
	}
	return shards + r.preference
}

var windowLimit = regexp.MustCompile(`(?:must be less than or equal to:|allowed max result window is) \[(\d+)\]`)

// narrowed reports whether err refuses the window as above some index's max_result_window, and adopts that.
func (r *searcher) narrowed(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	before := r.window
	for _, match := range windowLimit.FindAllStringSubmatch(refusal.Raw, -1) {
		limit, _ := strconv.Atoi(match[1])
		r.window = max(1, min(r.window, limit))
	}
	return r.window < before
}

// results is a reply in which every shard that was asked has answered.
type results struct {
	hits         []Hit
	total        int64
	shards       int
	scrollID     string
	aggregations gjson.Result
}

// reached refuses results that no shard gave, which look like those of an empty index.
// Only a wildcard, or a loose search, may rightly reach none.
func (r results) reached(s Search) error {
	indices := strings.Join(s.Indices, ",")
	if r.shards > 0 || s.Loose || strings.Contains(indices, "*") {
		return nil
	}
	return fmt.Errorf("a search of %.200q reached no shard, so it shows nothing", indices)
}

func readResults(ctx context.Context, c Client, req Request) (results, error) {
	reply, err := c.Do(ctx, req)
	if err != nil {
		return results{}, withShardReason(err)
	}
	if !gjson.Valid(reply) {
		return results{}, errUnreadableSearch
	}
	var (
		found    results
		shards   gjson.Result
		timedOut bool
	)
	for key, value := range gjson.Parse(reply).ForEach {
		switch key.Str {
		case "_scroll_id":
			found.scrollID = strings.Clone(value.Str)
		case "_shards":
			shards = value
		case "timed_out":
			timedOut = value.Bool()
		case "aggregations":
			found.aggregations = value
		case "hits":
			found.total = value.Get("total.value").Int()
			found.hits = parseHits(value.Get("hits"))
		}
	}
	found.shards = int(shards.Get("total").Int())
	if err := shardFailure(shards); err != nil {
		return found, err
	}
	if timedOut || int(shards.Get("successful").Int()) < found.shards {
		return found, fault.Uncertain(errors.New("a search did not hear from every shard"))
	}
	return found, nil
}

var errUnreadableSearch = fault.Uncertain(errors.New("unreadable reply to a search"))

func shardFailure(shards gjson.Result) error {
	if !shards.Exists() {
		return errUnreadableSearch
	}
	failed := shards.Get("failed").Int()
	if failed == 0 {
		return nil
	}
	return fault.Uncertain(fmt.Errorf("%d shards failed: %s", failed, describeShardFailure(shards.Get("failures.0"))))
}

// withShardReason adds to "all shards failed" what the first of them said.
func withShardReason(err error) error {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Type != "search_phase_execution_exception" {
		return err
	}
	failure := gjson.Get(refusal.Raw, "failed_shards.0")
	if failure.Exists() {
		err = fmt.Errorf("%w; %s", err, describeShardFailure(failure))
	}
	if refusal.Status == http.StatusNotFound {
		return fault.Uncertain(err) // a shard or its scroll went away under the search
	}
	return err
}

func describeShardFailure(failure gjson.Result) string {
	parts := []string{fmt.Sprintf("shard %s of %q", failure.Get("shard").Raw, failure.Get("index").Str)}
	for cause := failure.Get("reason"); cause.IsObject(); cause = cause.Get("caused_by") {
		parts = append(parts, strings.TrimSuffix(cause.Get("type").Str+": "+cause.Get("reason").Str, ": "))
	}
	return strings.Join(parts, ": ")
}

func parseHits(list gjson.Result) (hits []Hit) {
	list.ForEach(func(_, item gjson.Result) bool {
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

// Extent is how much an index holds.
type Extent struct {
	Documents int64
	MaxSeqNo  int64 // zero if the index keeps no sequence numbers
}

// Measure returns the extent of an index's refreshed documents.
func Measure(ctx context.Context, c Client, index string) (Extent, error) {
	r, s := newSearcher(c), Search{Indices: []string{index}}
	found, err := r.search(ctx, s, `"size":0,"aggs":{"last":{"max":{"field":"_seq_no"}}}`, nil)
	if HasStatus(err, http.StatusBadRequest) {
		found, err = r.search(ctx, s, `"size":0`, nil)
	}
	if err != nil {
		return Extent{}, err
	}
	return Extent{Documents: found.total, MaxSeqNo: found.aggregations.Get("last.value").Int()}, found.reached(s)
}

// Sampled are some of an index's refreshed documents.
type Sampled struct {
	Hits      []Hit
	Documents int64 // in the whole index
	Shards    int
}

// Sample returns up to size documents of an index, chosen at random, with their sources.
func Sample(ctx context.Context, c Client, index string, size int) (Sampled, error) {
	r, s := newSearcher(c), Search{Indices: []string{index}, Source: true, Query: `{"function_score":{"random_score":{}}}`}
	r.window = size
	for {
		found, err := r.search(ctx, s, fmt.Sprintf(`"size":%d`, r.window), nil)
		if err == nil {
			return Sampled{Hits: found.hits, Documents: found.total, Shards: found.shards}, found.reached(s)
		}
		if !r.narrowed(err) {
			return Sampled{}, err
		}
	}
}

// Refresh makes everything written so far visible to searches.
func Refresh(ctx context.Context, c Client, s Search) error {
	reply, err := c.Do(ctx, Request{Method: http.MethodPost, Path: s.path("_refresh"), Params: s.params()})
	if err != nil {
		return err
	}
	return shardFailure(gjson.Get(reply, "_shards"))
}
