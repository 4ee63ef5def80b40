package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/resolver"
)

func (s *site) versioned(id, index string, version int64) guard.Request {
	return guard.Request{ID: id, Index: s.name(index), Body: map[string]int64{"v": version}, Version: version, VersionType: guard.VersionExternal}
}

func (s *site) versionedDelete(id, index string, version int64) guard.Request {
	return guard.Request{ID: id, Index: s.name(index), Delete: true, Version: version, VersionType: guard.VersionExternal}
}

func TestShuffledVersionsLeaveTheNewest(t *testing.T) {
	const ids, versions, workers = 200, 5, 32
	s := newSite(t)
	guards := []*guard.Guard{s.guard(guard.Config{}), s.guard(guard.Config{}), s.guard(guard.Config{})}
	random := rand.New(rand.NewPCG(1, 2))
	endsInDelete := func(i int) bool { return i%4 == 0 }
	var reqs []guard.Request
	for i := range ids {
		for version := int64(1); version <= versions; version++ {
			req := s.versioned(numberedID(i), fmt.Sprint("~-2025.0", 1+random.IntN(3)), version)
			if version == versions && endsInDelete(i) || version == 2 && i%3 == 0 {
				req = s.versionedDelete(numberedID(i), "~-*", version)
			}
			reqs = append(reqs, req)
		}
	}
	random.Shuffle(len(reqs), func(a, b int) { reqs[a], reqs[b] = reqs[b], reqs[a] })
	inParallel(workers, reqs, func(req guard.Request) {
		_, err := guards[req.Version%3].CreateOrLocate(t.Context(), req)
		assert.NoError(t, err)
	})

	where := s.requireUnique(ids - ids/4)
	for i := range ids {
		require.Equal(t, endsInDelete(i), where[numberedID(i)] == "", numberedID(i))
	}
	for _, doc := range s.documents(true) {
		require.EqualValues(t, versions, gjson.Get(doc.Source, "v").Int(), doc.ID)
	}
	s.command("audit").exits(0)
}

func TestDeleteIsRememberedLongerThanTheEngineDoes(t *testing.T) {
	s := newSite(t)
	s.do("PUT /"+january, `{"settings":{"index.gc_deletes":"1ms"}}`)
	g := s.guard(guard.Config{})
	s.expect(g, s.versioned("stored", january, 1), guard.Created, january)
	s.expect(g, s.versionedDelete("stored", "~-*", 5), guard.Deleted, january)
	s.expect(g, s.versionedDelete("unseen", january, 5), guard.NotFound, january)
	s.do("POST /" + january + "/_refresh")
	time.Sleep(500 * time.Millisecond) // the engine's clock is coarse

	for _, id := range []string{"stored", "unseen"} {
		s.expect(g, s.versioned(id, february, 4), guard.Stale, "")
		s.expect(g, s.versioned(id, january, 5), guard.Stale, "")
	}
	s.requireUnique(0)
	s.expect(g, s.versioned("stored", february, 6), guard.Created, february)
	again := s.versioned("stored", february, 6)
	s.expect(g, again, guard.Stale, february)
	again.VersionType = guard.VersionExternalGTE
	require.EqualValues(t, 6, s.expect(g, again, guard.Replaced, february).Version.Number)
	require.EqualValues(t, 5, g.Stats().Stale)
}

func TestOneImportCarriesAChangeStream(t *testing.T) {
	s := newSite(t)
	s.makeStream("~-logs")
	g := s.guard(guard.Config{})
	replace := s.request("a", february)
	replace.Replace = true
	remove := guard.Request{ID: "a", Index: s.name(february), Delete: true}
	changes := []guard.Request{s.request("a", january), replace, remove, remove, s.request("a", january), s.versioned("b", "~-logs", 1)}
	var (
		outcomes []string
		refusal  error
	)
	err := g.Import(t.Context(), func(yield func(guard.Request, error) bool) {
		for _, req := range changes {
			yield(req, nil)
		}
	}, func(result guard.Result) error {
		outcomes = append(outcomes, result.Outcome.String())
		if result.Err != nil {
			refusal = result.Err
		}
		return nil
	})
	require.ErrorIs(t, err, guard.ErrRejected)
	require.Equal(t, []string{"created", "replaced", "deleted", "not_found", "created", "failed"}, outcomes)
	require.ErrorIs(t, refusal, guard.ErrRejected)
	require.ErrorContains(t, refusal, "data stream")
	require.False(t, s.hasClaim("b"))
}

func TestUpdateAndDeleteCanRefresh(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"refresh_interval":-1}}`)
	g := s.guard(guard.Config{})
	s.expect(g, s.request("a", "~-1"), guard.Created, "~-1")
	now := g.Refreshing(guard.RefreshNow)
	_, err := now.Update(t.Context(), "a", increment)
	require.NoError(t, err)
	require.EqualValues(t, 1, s.do("GET /~-1/_count?q=v:2").Get("count").Int())
	require.NoError(t, now.Delete(t.Context(), "a"))
	require.Zero(t, s.do("GET /~-1/_count").Get("count").Int())
	require.ErrorIs(t, now.Delete(t.Context(), "a"), resolver.ErrNotFound)
	require.Equal(t, guard.Stats{Created: 1, Updated: 1, Deleted: 1}, g.Stats())
}
