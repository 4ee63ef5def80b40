package integration

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

// upkeepHorizon gives upkeep a round each second.
const upkeepHorizon = 4 * time.Second

// upkeeper is a running upkeep.Run.
type upkeeper struct {
	site *site
	stop func()

	mu      sync.Mutex
	reports []upkeep.Report
}

func (s *site) upkeepVia(url string) *upkeeper {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	u := &upkeeper{site: s, stop: func() { cancel(); running.Wait() }}
	s.t.Cleanup(u.stop)
	client := clientFor(s.t, url)
	running.Go(func() {
		assert.NoError(s.t, upkeep.Run(ctx, client, s.prefix, upkeep.Config{OnRound: func(report upkeep.Report) {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.reports = append(u.reports, report)
		}}))
	})
	return u
}

func (u *upkeeper) all() []upkeep.Report {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.reports)
}

// awaits returns the first report from now on that fits.
func (u *upkeeper) awaits(fits func(upkeep.Report) bool) upkeep.Report {
	u.site.t.Helper()
	from := len(u.all())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		all := u.all()
		if at := slices.IndexFunc(all[from:], fits); at >= 0 {
			return all[from+at]
		}
		require.True(u.site.t, time.Now().Before(deadline), "the last reports: %+v", all[max(len(all)-2, 0):])
	}
}

// rounds waits for so many whole rounds that succeed.
func (u *upkeeper) rounds(count int) upkeep.Report {
	u.site.t.Helper()
	u.awaits(func(upkeep.Report) bool { return true }) // it may have begun before
	var last upkeep.Report
	for range count {
		last = u.awaits(func(r upkeep.Report) bool { return r.Leader && r.Err == nil })
	}
	return last
}

func (u *upkeeper) reaches(total upkeep.Work) {
	u.site.t.Helper()
	u.awaits(func(r upkeep.Report) bool { return r.Total == total })
}

// bypass stores id-from and the following IDs without the guard.
func (s *site) bypass(index string, from, count int) {
	var lines []string
	for i := from; i < from+count; i++ {
		lines = append(lines, act("create", numberedID(i)), `{}`)
	}
	s.do("POST /"+index+"/_bulk?filter_path=errors", append(lines, "")...)
}

func (s *site) generate(index string, count int, body string) {
	s.do("POST /"+index+"/_bulk?filter_path=errors", strings.Repeat(`{"create":{}}`+"\n"+body+"\n", count))
}

func (s *site) requireAllLocated(g *guard.Guard, count int) {
	s.t.Helper()
	results, err := g.CreateOrLocateAll(s.t.Context(), s.requests(count, "~-replay"))
	require.NoError(s.t, err)
	require.Equal(s.t, map[guard.Outcome]int{guard.Located: count}, tally(results))
}

func TestScenarioBypass(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":2,"refresh_interval":-1}}`)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	g := s.guard(guard.Config{})
	s.createAll(g, 10, "~-1")
	s.generate("~-generated", 30, `{}`)
	require.Contains(t, s.command("check").exits(0).stdout.String(), "a sample of 40 documents shows none")

	// The bypass is longer than a sample, and is over before anyone looks.
	s.bypass("~-1", 10, 1500)
	reqs := s.requests(1810, "~-1")[1510:]
	_, err := g.CreateOrLocateAll(t.Context(), reqs)
	require.NoError(t, err)
	require.Regexp(t, `unsafe +writes: .* have no claim`, s.command("check").exits(2).stdout.String())

	u := s.upkeepVia(s.url)
	u.reaches(upkeep.Work{Claimed: 1500})
	s.command("check").exits(0)
	s.requireAllLocated(g, 1810)

	s.bypass("~-2", 1808, 5)
	u.reaches(upkeep.Work{Claimed: 1503, Duplicates: 2})
	require.Equal(t, upkeep.Work{Claimed: 1503, Duplicates: 2}, u.rounds(3).Total, "nothing is counted twice")
	require.Len(t, s.documents(false), 30+1810+5, "no document is deleted")
	require.Regexp(t, `unsafe +writes: 2 of .* have another copy`, s.command("check").exits(2).stdout.String())
}

// A clone that takes over the registry's names is what a restore leaves: another index, with the claims of an earlier time.
func TestScenarioOlderRegistryIsRestored(t *testing.T) {
	s := newSite(t)
	alias := s.init(registry.Spec{Horizon: upkeepHorizon}).Alias()
	g := s.guard(guard.Config{})
	s.createAll(g, 5, "~-1")
	s.block("~")
	s.do("POST /~/_clone/~older", `{"settings":{"index.blocks.write":null}}`)
	s.do("PUT /~/_settings", `{"index.blocks.write":null}`)
	_, err := g.CreateOrLocateAll(t.Context(), s.requests(25, "~-1"))
	require.NoError(t, err)
	s.block("~-1")
	u := s.upkeepVia(s.url)
	require.Zero(t, u.rounds(1).Total)
	u.stop()

	s.do("POST /_aliases", `{"actions":[{"remove_index":{"index":"~"}},
		{"add":{"index":"~older","alias":"~","is_hidden":true}},{"add":{"index":"~older","alias":"`+alias+`","is_hidden":true}}]}`)
	require.Contains(t, s.command("check").exits(2).stdout.String(), "20 of 25 sampled documents")
	s.upkeepVia(s.url).reaches(upkeep.Work{Claimed: 20})
	s.requireAllLocated(g, 25)
}

func TestUpkeepFollowsRetention(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	g := s.guard(guard.Config{})
	s.createAll(g, 20, "~-old")
	for id, index := range map[string]string{"live": "~-live", "archived": "~-live", "remade": "~-day"} {
		s.expect(g, s.request(id, index), guard.Created, index)
	}
	deletion := guard.Request{ID: "row", Index: s.name("~-old"), Delete: true, Version: 7, VersionType: guard.VersionExternal}
	_, err := g.CreateOrLocate(t.Context(), deletion)
	require.NoError(t, err)

	var scans atomic.Int64
	u := s.upkeepVia(s.gateway(func(x *exchange) {
		if strings.Contains(x.request.URL.Path, "-claims-") && strings.Contains(x.body, `"_source":true`) {
			scans.Add(1)
		}
		x.pass()
	}))
	u.rounds(1)
	scans.Store(0)
	s.expect(g, s.request("later", "~-live"), guard.Created, "~-live")
	require.Zero(t, u.rounds(2).Total)
	require.Zero(t, scans.Load(), "no claim is read while no index has gone, and none is rewritten")

	for _, id := range []string{"id-3", "archived"} {
		s.do("PUT /~-archive/_doc/"+id, `{}`)
	}
	u.rounds(1)
	s.do("DELETE /~-live/_doc/archived")
	gone := time.Now()
	s.do("DELETE /~-old")
	s.do("DELETE /~-day")
	s.expect(g, s.request("new", "~-day"), guard.Created, "~-day")
	u.awaits(func(r upkeep.Report) bool { return r.Total.Released > 0 })
	require.GreaterOrEqual(t, time.Since(gone), upkeepHorizon)
	u.awaits(func(r upkeep.Report) bool { return r.Total.Released == 20 && r.Total.Followed == 2 })

	for _, id := range []string{"id-3", "archived"} {
		require.Equal(t, s.name("~-archive"), s.do("GET /~/_doc/"+id).Get("_source.index").Str)
	}
	require.False(t, s.hasClaim("remade"))
	older := s.request("row", "~-live")
	older.Replace, older.Version, older.VersionType = true, 6, guard.VersionExternal
	result, err := g.CreateOrLocate(t.Context(), older)
	require.NoError(t, err)
	require.Equal(t, guard.Stale, result.Outcome, "pruning changes no answer")
	s.requireUnique(5)
	s.command("audit").exits(0)
}

func TestUpkeepReleasesNothingThatAClosedIndexMayHold(t *testing.T) {
	s := newSite(t)
	s.load("~-old", 3, `{}`)
	s.do("PUT /~-other/_doc/other", `{}`)
	s.do("PUT /~-archive")
	s.init(registry.Spec{Horizon: upkeepHorizon})
	u := s.upkeepVia(s.url)
	u.rounds(1)
	u.stop() // so that no round sees the copy
	s.do("PUT /~-archive/_doc/id-0", `{}`)
	s.do("POST /~-archive,~-other/_close")
	s.do("DELETE /~-old")
	u = s.upkeepVia(s.url)
	refused := u.awaits(func(r upkeep.Report) bool { return strings.Contains(fmt.Sprint(r.Err), "no claim is released") })
	require.ErrorContains(t, refused.Err, s.name("~-archive"))
	require.Zero(t, refused.Total.Released)

	s.do("POST /~-archive/_open")
	u.awaits(func(r upkeep.Report) bool { return r.Total.Released == 2 })
	require.Equal(t, s.name("~-archive"), s.do("GET /~/_doc/id-0").Get("_source.index").Str)
}

func TestUpkeepSettlesAbandonedMoves(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Horizon: 2 * upkeepHorizon})
	s.do("PUT /" + february)
	reqs := s.requests(2, january)
	s.storeAll(s.guard(guard.Config{}), reqs)
	s.crashMover(reqs[0], `"stage":"ready"`)
	u := s.upkeepVia(s.url)
	u.reaches(upkeep.Work{Settled: 1})
	u.stop() // or it could finish the next move before the test has seen both copies
	s.crashMover(reqs[1], `{"delete"`)
	s.upkeepVia(s.url).reaches(upkeep.Work{Settled: 2})
	s.requireOnly("id-0", january, fmt.Sprint(reqs[0].Body))
	s.requireOnly("id-1", february, `{"v":2}`)
	s.command("audit").exits(0)
}

func TestUpkeepHasOneLeaderAndOutlivesIt(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 3, `{}`)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	command := s.command("upkeep").start()
	t.Cleanup(command.kill)
	s.bypass("~-1", 3, 2)
	command.prints(`around the guard" claimed=2 `)

	u := s.upkeepVia(s.url)
	follower := u.awaits(func(r upkeep.Report) bool { return r.Claims == 5 })
	require.False(t, follower.Leader)
	require.Equal(t, upkeep.Work{Claimed: 2}, follower.Total)
	require.WithinDuration(t, time.Now(), follower.LastSuccess, 30*time.Second)
	require.Contains(t, []string{"green", "yellow"}, follower.Health)
	require.Positive(t, follower.Bytes)

	command.kill()
	s.do("DELETE /~-1")
	u.reaches(upkeep.Work{Claimed: 2, Released: 5})
	s.command("upkeep", "--registry", "~missing").refuses("init creates it")
}

func TestServeChecksAndKeepsUpByItself(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	s.bypass("~-1", 0, 3)
	s.block("~") // its 403 is no want of credentials
	p := s.serve()
	p.server.prints(`level=ERROR msg=check unsafe="writes: 3 of 3`)
	p.server.prints(`upkeep has not finished its round`)
	s.do("PUT /~/_settings", `{"index.blocks.write":null}`)
	p.server.prints(`around the guard" claimed=3 `)
	require.Equal(t, []int{409}, statuses(p.bulk("/~-2/_bulk", act("create", "id-0"), `{}`)))
	require.NoError(t, p.server.Process.Signal(syscall.SIGTERM))
	p.server.exits(0)
}

func TestServeSaysOnceThatItLacksCredentialsForUpkeep(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Horizon: time.Second})
	var refused atomic.Int64
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if x.request.Header.Get("Authorization") == "" {
			refused.Add(1)
			x.WriteHeader(http.StatusUnauthorized)
			return
		}
		x.pass()
	}))
	p.server.prints("no checks and no upkeep")
	time.Sleep(time.Second) // four intervals
	require.Equal(t, 1, strings.Count(p.server.stderr.String(), "upkeep are done"))
	require.EqualValues(t, 2, refused.Load(), "once for upkeep, and once for the scopes that label the metrics")
}
