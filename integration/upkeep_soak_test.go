package integration

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// shipment is the state of a soak's one shipper, which sends each bulk until all of it is stored, and replays recent ones.
type shipment struct {
	proxies [2]atomic.Pointer[string]
	stored  map[string]string // each ID's index, as last answered
}

// deliver returns once every ID has been answered for good.
func (h *shipment) deliver(ctx context.Context, random *rand.Rand, verb, target string, ids []string) {
	for len(ids) > 0 && ctx.Err() == nil {
		var body strings.Builder
		for _, id := range ids {
			fmt.Fprintf(&body, "%s\n{\"id\":%q}\n", act(verb, id), id)
		}
		items := gjson.Get(postBulk(ctx, *h.proxies[random.IntN(2)].Load()+"/"+target+"/_bulk", body.String()), "items").Array()
		var again []string
		for i, id := range ids {
			if len(items) == len(ids) && slices.Contains([]int64{200, 201, 409}, items[i].Get("*.status").Int()) {
				h.stored[id] = items[i].Get("*._index").Str
			} else {
				again = append(again, id)
			}
		}
		ids = again
		time.Sleep(20 * time.Millisecond)
	}
}

// postBulk gives an empty reply if the request fails.
func postBulk(ctx context.Context, url, body string) string {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/x-ndjson")
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return ""
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return string(text)
}

// TestSoak runs no command after init. Retention keeps the newest few indices, and one of two proxies is killed at every third rollover.
func TestSoak(t *testing.T) {
	const (
		rollovers, kept = 36, 5
		period          = 2500 * time.Millisecond
		shippers        = 2
		bulk, bulks     = 50, 4 // of new IDs, for each shipper and period
		perIndex        = shippers * bulk * bulks
	)
	needLong(t)
	s := newSiteAt(t, engineURL(t))
	s.rolloverAlias()
	s.command("init", "--indices", "~-*", "--horizon", upkeepHorizon.String()).exits(0)
	generation := func(n int) string { return s.name(fmt.Sprintf("~-%06d", n)) }

	var (
		servers   [2]proxied
		shipments [shippers]*shipment
		newest    atomic.Int64
		shipping  sync.WaitGroup
	)
	for i := range shipments {
		shipments[i] = &shipment{stored: map[string]string{}}
	}
	restart := func(n int) {
		servers[n] = s.serve("--grace", "1s", "--retry-for", "2s")
		for _, h := range shipments {
			h.proxies[n].Store(new(servers[n].url))
		}
	}
	restart(0)
	restart(1)
	newest.Store(1)
	var finishing atomic.Bool
	for number, h := range shipments {
		shipping.Go(func() {
			random := rand.New(rand.NewPCG(uint64(number), 0))
			var sent [][]string
			for pace := time.Tick(period / bulks); !finishing.Load(); <-pace {
				ids := make([]string, bulk)
				for i := range ids {
					ids[i] = fmt.Sprintf("s%d-%d-%d", number, len(sent), i)
				}
				sent = append(sent, ids)
				h.deliver(t.Context(), random, "create", s.name("~-write"), ids)
				earlier := sent[max(len(sent)-1-random.IntN(2*bulks), 0)]
				h.deliver(t.Context(), random, "create", s.name("~-write"), earlier)
				h.deliver(t.Context(), random, "index", generation(int(newest.Load())), earlier[:5]) // which moves them
			}
		})
	}

	var sizes []int
	for n := 2; n <= rollovers+1; n++ {
		time.Sleep(period)
		s.rollOver()
		newest.Store(int64(n))
		if n > kept {
			s.do("DELETE /" + generation(n-kept))
		}
		if n%3 == 0 {
			servers[n/3%2].server.kill()
			restart(n / 3 % 2)
		}
		sizes = append(sizes, s.claimCount())
	}
	finishing.Store(true)
	shipping.Wait()
	t.Logf("claims after each rollover: %v", sizes)

	s.eventually(func() bool {
		time.Sleep(time.Second)
		return s.claimCount() == len(s.documents(false))
	})
	holders, live, all := s.holders(), 0, 0
	for _, h := range shipments {
		for id, index := range h.stored {
			if all++; index > generation(rollovers+1-kept) {
				live++
				assert.Equal(t, []string{index}, holders[id], id)
			}
		}
	}
	require.Len(t, holders, live)
	t.Logf("%d IDs were stored; %d are live, each with one copy and one claim", all, live)
	// An index's claims outlive it by a horizon, and by a leader's lease if that is killed.
	require.Less(t, slices.Max(sizes), (kept+7)*perIndex)
	require.Greater(t, all, 2*slices.Max(sizes))
}
