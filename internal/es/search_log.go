package es

// This file reads a shard's documents in the order in which they were last written.

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/createonce/createonce/internal/fault"
)

// Head says how far one shard has come.
type Head struct {
	// Next is the first sequence number that some copy of the shard has yet to process.
	// After a refresh, a search sees every write below it.
	Next      int64
	Documents int64 // as of the last refresh
	Bytes     int64
}

// ReadHeads returns the heads of each index's shards, in order, even if it is closed. It leaves out an index that is missing,
// and one that is seen to lack a primary. Unlike a search, it does not make an idle shard refresh every second.
func ReadHeads(ctx context.Context, c Client, indices []string) (map[string][]Head, error) {
	type shardCopy struct {
		Routing struct{ Primary bool }
		Docs    struct{ Count int64 }
		Store   struct {
			Bytes int64 `json:"size_in_bytes"`
		}
		SeqNo *struct {
			Checkpoint int64 `json:"global_checkpoint"`
		} `json:"seq_no"`
	}
	type stats struct {
		Indices map[string]struct{ Shards map[int][]shardCopy }
	}
	const kept = "indices.*.shards.*.routing.primary,indices.*.shards.*.docs.count,indices.*.shards.*.store.size_in_bytes,indices.*.shards.*.seq_no"
	params := url.Values{"level": {"shards"}, "ignore_unavailable": {"true"}, "forbid_closed_indices": {"false"}, "filter_path": {kept}}
	all := map[string][]Head{}
	for _, group := range inGroups(indices) {
		reply, err := Get[stats](ctx, c, Path(strings.Join(group, ","), "_stats", "docs,store"), params)
		if err != nil {
			return nil, fmt.Errorf("read the shards' statistics: %w", err)
		}
		for name, index := range reply.Indices {
			var heads []Head
			for shard := range len(index.Shards) {
				for _, found := range index.Shards[shard] {
					if found.Routing.Primary && found.SeqNo != nil && len(heads) == shard {
						heads = append(heads, Head{Next: max(found.SeqNo.Checkpoint+1, 0), Documents: found.Docs.Count, Bytes: found.Store.Bytes})
					}
				}
			}
			if len(heads) == len(index.Shards) {
				all[name] = heads
			}
		}
	}
	return all, nil
}

// Span is the writes of one shard with sequence numbers from From up to, but not including, To.
type Span struct {
	Shard int   `json:"shard"`
	From  int64 `json:"from"`
	To    int64 `json:"to"`
}

func (s Span) query() string {
	return fmt.Sprintf(`{"range":{"_seq_no":{"gte":%d,"lt":%d}}}`, s.From, s.To)
}

// Log reads the refreshed documents whose last write is in a span. It holds no scroll, so a reader can stop anywhere
// and go on much later. It is not safe for concurrent use.
type Log struct{ searcher *searcher }

// NewLog returns a log. It sends no request.
func NewLog(c Client) Log { return Log{newSearcher(c)} }

func (l Log) search(ctx context.Context, s Search, shard int, options string) (results, error) {
	found, err := l.searcher.search(ctx, s, options, url.Values{"preference": {shardRange(shard, shard+1)}})
	if err == nil {
		err = found.reached(s)
	}
	return found, err
}

// page returns up to size hits, or as many as the index allows.
func (l Log) page(ctx context.Context, s Search, shard, size int) (results, error) {
	l.searcher.window = size
	for {
		found, err := l.search(ctx, s, shard, s.pageOptions(l.searcher.window))
		if !l.searcher.narrowed(err) {
			return found, err
		}
	}
}

// Count returns how many documents a span holds.
func (l Log) Count(ctx context.Context, index string, span Span) (int64, error) {
	found, err := l.search(ctx, Search{Indices: []string{index}, Query: span.query()}, span.Shard, `"size":0`)
	return found.total, err
}

// Read hands a span's documents to each, a page at a time, while that asks for more. It returns what is left of the span.
func (l Log) Read(ctx context.Context, s Search, span Span, each func([]Hit) (more bool, _ error)) (Span, error) {
	for stride := int64(pageSize); span.From < span.To; {
		part := Span{span.Shard, span.From, min(span.From+stride, span.To)}
		s.Query = part.query()
		found, err := l.page(ctx, s, span.Shard, pageSize)
		overflows := int64(len(found.hits)) < found.total
		switch {
		case err != nil:
			return span, err
		case overflows && stride == 1:
			return span, fault.Uncertain(fmt.Errorf("a search gave %d of %d hits", len(found.hits), found.total))
		case overflows:
			stride /= 2
			continue
		case len(found.hits) < l.searcher.window/4:
			stride *= 2 // most of these writes have been overwritten or deleted since
		}
		more := true
		if len(found.hits) > 0 {
			more, err = each(found.hits)
		}
		if err != nil {
			return span, err
		}
		span.From = part.To
		if !more {
			break
		}
	}
	return span, nil
}

// Sample returns about size of a span's documents, without their sources, and says whether they are all that it holds.
// A fifth of them are the newest. The rest are evenly spaced, and seed shifts them.
func (l Log) Sample(ctx context.Context, index string, span Span, size int, seed int64) (_ []Hit, whole bool, _ error) {
	s := Search{Indices: []string{index}, Query: span.query()}
	fits := span.To-span.From <= int64(size)
	if !fits {
		counted, err := l.search(ctx, s, span.Shard, fmt.Sprintf(`"size":0,"terminate_after":%d`, size+1))
		if err != nil {
			return nil, false, err
		}
		fits = counted.total <= int64(size)
	}
	if !fits {
		s.Query = `{"terms":{"_seq_no":[` + strings.Join(span.pick(int64(size), seed), ",") + `]}}`
	}
	found, err := l.page(ctx, s, span.Shard, size)
	return found.hits, fits && int64(len(found.hits)) == found.total, err
}

// pick returns count sequence numbers of a span that is longer than that.
func (s Span) pick(count, seed int64) (numbers []string) {
	newest := count / 5
	spaced, length := count-newest, s.To-newest-s.From
	shift := seed % (length / spaced)
	for i := range spaced {
		numbers = append(numbers, strconv.FormatInt(s.From+i*length/spaced+shift, 10))
	}
	for number := s.To - newest; number < s.To; number++ {
		numbers = append(numbers, strconv.FormatInt(number, 10))
	}
	return numbers
}
