package guard

import (
	"context"
	"errors"
	"sync"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/places"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// Guard writes documents through a registry. It is safe for concurrent use, and the more calls
// share one, the better they batch. Any number of guards, in any processes, may share a registry.
type Guard struct {
	config   Config
	registry *registry.Registry
	resolver *resolver.Resolver
	claims   *claims.Store
	places   *places.Reader
	finder   *places.Finder
	targets  *targets
	writers  map[Refresh]*batch.Writer

	world      world
	window     window
	duplicates duplicateShare
	counts     counters

	// life ends when Close gives up waiting. Writes run under it, not under their caller's context,
	// so that a cancelled call still learns whether it has a claim to release.
	life    context.Context
	endLife context.CancelFunc
	mu      sync.RWMutex
	closed  bool
	working sync.WaitGroup
}

// New returns a guard for a registry. It sends no request.
func New(r *registry.Registry, config Config) (*Guard, error) {
	if r == nil {
		return nil, errors.New("guard: the registry is nil")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	client := es.New(r.Client()).WithTimeout(config.RequestTimeout)
	g := &Guard{
		config:   config,
		registry: r,
		resolver: resolver.New(r),
		claims:   claims.NewStore(client, r.Alias(), batch.DefaultLimits),
		places:   places.NewReader(client, batch.DefaultLimits),
		finder: places.NewFinder(client, func(ctx context.Context) (names.Patterns, error) {
			state, err := r.State(ctx)
			return state.Indices, err
		}),
		targets: newTargets(client, r, config.RequireIndex),
		writers: map[Refresh]*batch.Writer{},
		world:   realWorld(),
		window:  newWindow(config),
	}
	for _, refresh := range []Refresh{RefreshNone, RefreshNow, RefreshWaitFor} {
		g.writers[refresh] = batch.NewWriter(client, es.Bulk{Refresh: string(refresh)}, batch.DefaultLimits)
	}
	g.life, g.endLife = context.WithCancel(context.Background())
	return g, nil
}

// CreateOrLocate stores the request's document if its ID is new, and otherwise says where the ID lives.
// The error is also in Result.Err.
//
// If ctx ends first, the call returns at once with ErrTemporary. A write already sent may still land.
func (g *Guard) CreateOrLocate(ctx context.Context, req Request) (Result, error) {
	s, err := g.openSession(ctx)
	if err != nil {
		result := req.failed(err)
		return result, result.Err
	}
	defer s.close()
	result := s.await(s.submit(req))
	return result, result.Err
}

// CreateOrLocateAll is CreateOrLocate for many requests. It returns one result for each, in order.
//
// The error is nil only if every request succeeded. It matches only the worst class among the
// failures: first those that mean stop, then ErrTemporary, then ErrRejected.
//
// Of requests with one ID the first wins and the rest are Located; if the first fails, the next has
// its turn. With Replace they apply in order, so the last stands.
func (g *Guard) CreateOrLocateAll(ctx context.Context, reqs []Request) ([]Result, error) {
	results := make([]Result, len(reqs))
	s, err := g.openSession(ctx)
	if err != nil {
		for i, req := range reqs {
			results[i] = req.failed(err)
		}
		return results, err
	}
	defer s.close()
	jobs := make([]*job, len(reqs))
	for i, req := range reqs {
		jobs[i] = s.submit(req)
	}
	for i, j := range jobs {
		results[i] = s.await(j)
	}
	return results, batchError(results)
}

// Close refuses new calls and waits for those under way. If ctx ends first, it cancels them and
// returns the context's error. It leaves the client open, and may be called more than once.
func (g *Guard) Close(ctx context.Context) error {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()

	defer g.endLife()
	drained := make(chan struct{})
	go func() {
		g.working.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// enter admits a call. Its context also ends with the guard's life.
func (g *Guard) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.closed {
		return nil, nil, ErrClosed
	}
	g.working.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(g.life, cancel)
	return ctx, func() {
		unlink()
		cancel()
		g.working.Done()
	}, nil
}

func (g *Guard) isClosed() bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.closed
}
