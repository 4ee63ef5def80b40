package guard_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/connect"
	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/guard/lock"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
	"github.com/createonce/createonce/upkeep"
)

func classesOf(err error) (classes []error) {
	for _, class := range []error{guard.ErrRejected, guard.ErrTemporary, guard.ErrUnknown, guard.ErrStop} {
		if errors.Is(err, class) {
			classes = append(classes, class)
		}
	}
	return classes
}

// unreliable answers one request in four with some fault, before or after the engine has had it.
func unreliable(engine *memengine.Engine, seed uint64) memengine.Transport {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	statuses := []int{400, 401, 403, 404, 409, 413, 429, 500, 503, 504}
	return func(raw *http.Request, req memengine.Request) (memengine.Reply, error) {
		mu.Lock()
		roll, status := random.IntN(16), statuses[random.IntN(len(statuses))]
		mu.Unlock()
		if roll == 0 {
			return memengine.Reply{Status: status}, nil
		}
		switch reply := engine.Handle(req); roll {
		case 1:
			return memengine.Reply{Status: status}, nil
		case 2:
			return reply, errors.New("connection reset")
		case 3:
			<-raw.Context().Done()
			return reply, raw.Context().Err()
		default:
			return reply, nil
		}
	}
}

// publicCalls makes each call of each public package, with good input and with bad.
func publicCalls(t *testing.T, seed uint64, heard func(call string, err error)) {
	engine := memengine.New()
	client, spec := unreliable(engine, seed).Client(), registry.Spec{Indices: []string{"d-*"}}
	_, err := registry.Init(t.Context(), engine.Client(), "registry", spec)
	require.NoError(t, err)
	try := func(name string, call func(ctx context.Context) error) {
		ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Second, time.Hour}[seed%2])
		defer cancel()
		heard(name, call(ctx))
	}
	var reg *registry.Registry
	for reg == nil {
		try("Open", func(ctx context.Context) (err error) { reg, err = registry.Open(ctx, client, "registry"); return err })
	}
	g, err := guard.New(reg, guard.Config{RetryFor: 10 * time.Second})
	require.NoError(t, err)
	requests := []guard.Request{
		{ID: "a", Index: "d-000001", Body: `{}`}, {ID: "a", Index: "d-000002", Body: `{"v":1}`, Replace: true},
		{ID: "a", Index: "d-other", Body: `{}`, Replace: true}, {ID: "a", Index: "d-000002", Body: `{"doc":{"v":2}}`, Update: true},
		{ID: "b", Index: "d-000001", Body: refusedBody}, {ID: "b", Index: "uncovered", Body: `{}`}, {},
	}
	for _, req := range requests {
		try("CreateOrLocate", func(ctx context.Context) error { _, err := g.CreateOrLocate(ctx, req); return err })
	}
	try("CreateOrLocateAll", func(ctx context.Context) error { _, err := g.CreateOrLocateAll(ctx, requests); return err })
	try("Import", func(ctx context.Context) error { return g.Import(ctx, sourceOf(requests...), nil) })
	for _, id := range []string{"a", "missing", ""} {
		try("Update", func(ctx context.Context) error {
			_, err := g.Update(ctx, id, func(resolver.Document) (any, error) { return `{"v":3}`, nil })
			return err
		})
		try("Move", func(ctx context.Context) error {
			_, err := g.Move(ctx, resolver.Location{ID: id, Index: "d-moved"})
			return err
		})
		try("Get", func(ctx context.Context) error { _, err := resolver.New(reg).Get(ctx, id); return err })
		try("Release", func(ctx context.Context) error { return g.Release(ctx, id) })
		try("Delete", func(ctx context.Context) error { return g.Delete(ctx, id) })
	}
	try("State", func(ctx context.Context) error { time.Sleep(time.Second); _, err := reg.State(ctx); return err })
	try("Init", func(ctx context.Context) error { _, err := registry.Init(ctx, client, "registry", spec); return err })
	try("Audit", func(ctx context.Context) error { _, err := upkeep.Audit(ctx, reg, upkeep.AuditOptions{}); return err })
	try("Prune", func(ctx context.Context) error { _, err := upkeep.Prune(ctx, reg, upkeep.PruneOptions{}); return err })
	try("Check", func(ctx context.Context) error {
		_, err := upkeep.Check(ctx, client, "registry", upkeep.CheckOptions{})
		return err
	})
	try("Lock", func(ctx context.Context) error {
		locker, err := lock.New(ctx, client, lock.Config{})
		if err != nil {
			return err
		}
		held, err := locker.Lock(ctx, "job")
		if err != nil {
			return err
		}
		_, err = locker.TryLock(ctx, "job")
		heard("TryLock", err)
		return held.Unlock(ctx)
	})
	try("Close", g.Close)
	try("closed", func(ctx context.Context) error { return g.Delete(ctx, "a") })
}

func TestEveryErrorMatchesExactlyOneClass(t *testing.T) {
	met := map[error]bool{}
	heard := func(call string, err error) {
		if err != nil {
			require.Len(t, classesOf(err), 1, "%s: %v", call, err)
			met[classesOf(err)[0]] = true
		}
	}
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			publicCalls(t, seed, func(call string, err error) { heard(fmt.Sprint("seed ", seed, ": ", call), err) })
			time.Sleep(time.Hour) // for the calls that were left to tidy up
		})
	}
	require.Len(t, met, 4)

	_, newErr := guard.New(nil, guard.Config{})
	_, openErr := registry.Open(t.Context(), nil, "")
	_, lockErr := lock.New(t.Context(), nil, lock.Config{})
	_, checkErr := upkeep.Check(t.Context(), nil, "", upkeep.CheckOptions{})
	_, connectErr := connect.Transport("nowhere", nil)
	for _, err := range []error{newErr, openErr, lockErr, checkErr, connectErr} {
		require.Equal(t, []error{guard.ErrStop}, classesOf(err), err)
	}
}

func TestDeadlineDuringAnUpdateAfterAPassingFaultIsOnlyUnknown(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.mustStore(t, request("a", `{}`))
		time.Sleep(time.Minute) // so that the registry's state is read again
		refused := false
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			if req.Method == http.MethodGet && len(req.Path) == 1 && !refused {
				refused = true
				return memengine.Reply{Status: http.StatusServiceUnavailable}, true
			}
			if items := req.Items(); len(items) > 0 && items[0].Action == "index" {
				time.Sleep(time.Minute)
			}
			return memengine.Reply{}, false
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err := r.Update(ctx, "a", func(resolver.Document) (any, error) { return `{"v":1}`, nil })
		require.True(t, refused)
		require.Equal(t, []error{guard.ErrUnknown}, classesOf(err), err)
		time.Sleep(time.Hour)
	})
}

func TestImportReturnsNilOnlyIfEveryRequestSucceeded(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		var results []guard.Result
		err := r.Import(t.Context(), sourceOf(request("a", refusedBody), request("b", `{}`)), func(result guard.Result) error {
			results = append(results, result)
			return nil
		})
		require.Equal(t, []string{"failed", "created"}, outcomes(results))
		require.ErrorIs(t, err, guard.ErrRejected)
		require.ErrorContains(t, err, "1 of 2 requests failed")
	})
}
