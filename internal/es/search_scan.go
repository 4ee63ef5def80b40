package es

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

const (
	scrollLife = "5m"
	// scrollShards bounds the contexts that one scan holds: it takes one on each shard, and a node has 500.
	scrollShards = 32
)

var errScanStopped = errors.New("the scan's reader has stopped")

// Scan yields, page by page, a snapshot of each shard's refreshed documents that match.
// A shard that fails or times out is an error, never an empty shard.
// Give it one index at a time, so that it can take the shards a few at a time.
func Scan(ctx context.Context, c Client, s Search) iter.Seq2[[]Hit, error] {
	return func(yield func([]Hit, error) bool) {
		err := newSearcher(c).scan(ctx, s, func(page []Hit) bool { return yield(page, nil) })
		if err != nil && !errors.Is(err, errScanStopped) {
			yield(nil, err)
		}
	}
}

func (r *searcher) scan(ctx context.Context, s Search, yield func([]Hit) bool) error {
	counted, err := r.search(ctx, s, `"size":0`, nil)
	if err != nil {
		return err
	}
	if counted.total == 0 {
		return counted.reached(s)
	}
	for first, reached := 0, 0; reached < counted.shards; first += scrollShards {
		params := url.Values{"scroll": {scrollLife}}
		if counted.shards > scrollShards {
			params.Set("preference", shardRange(first, first+scrollShards))
		}
		shards, err := r.scroll(ctx, s, params, yield)
		if err != nil || counted.shards <= scrollShards && shards > 0 {
			return err
		}
		if shards == 0 {
			return fault.Uncertain(fmt.Errorf("a scan reached %d of %d shards", reached, counted.shards))
		}
		reached += shards
	}
	return nil
}

// shardRange is the start of a preference that reaches only these shards of each index.
func shardRange(from, to int) string {
	var numbers []string
	for shard := from; shard < to; shard++ {
		numbers = append(numbers, strconv.Itoa(shard))
	}
	return "_shards:" + strings.Join(numbers, ",") + "|"
}

// scroll reads one scroll to its end, and returns how many shards it reached.
func (r *searcher) scroll(ctx context.Context, s Search, params url.Values, yield func([]Hit) bool) (shards int, err error) {
	page, err := r.search(ctx, s, s.pageOptions(r.window), params)
	for r.narrowed(err) {
		page, err = r.search(ctx, s, s.pageOptions(r.window), params)
	}
	shards, total, scrollID := page.shards, page.total, page.scrollID
	defer func() { clearScroll(ctx, r.client, scrollID) }()
	for seen := int64(0); err == nil && seen < total; {
		if len(page.hits) == 0 {
			return 0, fault.Uncertain(fmt.Errorf("a scan ended after %d of %d documents", seen, total))
		}
		if !yield(page.hits) {
			return 0, errScanStopped
		}
		seen += int64(len(page.hits))
		if seen < total {
			scrollID = page.scrollID
			page, err = readResults(ctx, r.client, s.nextPage(scrollID))
		}
	}
	return shards, err
}

func (s Search) nextPage(scrollID string) Request {
	params := url.Values{}
	s.filter(params)
	return Request{
		Method: http.MethodPost,
		Path:   "/_search/scroll",
		Params: params,
		Body:   `{"scroll":"` + scrollLife + `","scroll_id":` + Quote(scrollID) + `}`,
	}
}

func clearScroll(ctx context.Context, c Client, scrollID string) {
	if scrollID == "" {
		return
	}
	req := Request{Method: http.MethodDelete, Path: "/_search/scroll", Body: `{"scroll_id":[` + Quote(scrollID) + `]}`}
	// If this fails, the scroll expires by itself.
	_, _ = c.WithTimeout(time.Second).Do(context.WithoutCancel(ctx), req)
}

// EachPage refreshes the indices, and then is ReadAhead.
func EachPage(ctx context.Context, c Client, s Search, each func([]Hit) error) error {
	if err := Refresh(ctx, c, s); err != nil {
		return err
	}
	return ReadAhead(ctx, c, s, each)
}

// ReadAhead scans, and reads the next page while each works on the last.
func ReadAhead(ctx context.Context, c Client, s Search, each func([]Hit) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pages := make(chan []Hit)
	var scanErr, eachErr error
	go func() {
		defer close(pages)
		scanErr = newSearcher(c).scan(ctx, s, func(page []Hit) bool {
			pages <- page
			return true
		})
	}()
	for page := range pages {
		if eachErr == nil {
			eachErr = each(page)
		}
		if eachErr != nil {
			stop()
		}
	}
	if eachErr != nil {
		return eachErr
	}
	return scanErr
}
