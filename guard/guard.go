package guard

import (
	"context"
	"errors"

	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/registry"
)

// Guard writes documents through a registry. It is safe for concurrent use, and the more calls
// share one, the better they batch. Any number of guards, in any processes, may share a registry.
type Guard struct {
	driver  *driver.Driver
	config  driver.Config
	scope   string
	refresh Refresh
}

// New returns a guard for a registry. It sends no request.
func New(r *registry.Registry, config Config) (*Guard, error) {
	if r == nil {
		return nil, fault.Public(errors.New("guard: the registry is nil"))
	}
	if err := config.validate(); err != nil {
		return nil, fault.Public(err)
	}
	settings := config.forDriver()
	return &Guard{driver: driver.New(r, settings), config: settings}, nil
}

// In returns the same guard, with the scope in which Update, Delete and Release look for an ID.
// A registry with one scope needs none. For a scope with EachSeries, add a slash and any index of the
// series, as in "orders/orders-acme-2025.01". Other calls take their scope from the index that they name.
func (g *Guard) In(scope string) *Guard {
	in := *g
	in.scope = scope
	return &in
}

// CreateOrLocate stores the request's document if its ID is new, and otherwise says where the ID lives.
// The error is also in Result.Err.
//
// If ctx ends first, the call returns at once with ErrTemporary. A write already sent may still land.
func (g *Guard) CreateOrLocate(ctx context.Context, req Request) (Result, error) {
	s, err := g.driver.Open(ctx)
	if err != nil {
		result := req.failed(err)
		return result, result.Err
	}
	defer s.Close()
	j := driver.NewJob()
	defer j.Recycle()
	req.submit(s, j)
	s.Flush()
	result := newResult(j, s.Await(j))
	return result, result.Err
}

// CreateOrLocateAll is CreateOrLocate for many requests. It returns one result for each, in order.
//
// The error is nil only if every request succeeded. It matches only the worst class among the
// failures: first ErrStop, then ErrUnknown, then ErrTemporary, then ErrRejected.
//
// Requests with one ID apply in order. Of several creates the first wins and the rest are Located;
// if the first fails, the next has its turn. No other request overtakes one that must be sent again,
// and none changes a document whose move has just been refused.
func (g *Guard) CreateOrLocateAll(ctx context.Context, reqs []Request) ([]Result, error) {
	results := make([]Result, len(reqs))
	s, err := g.driver.Open(ctx)
	if err != nil {
		for i := range reqs {
			results[i] = reqs[i].failed(err)
		}
		return results, err
	}
	defer s.Close()
	submit := func(i int, j *driver.Job) { reqs[i].submit(s, j) }
	collect := func(i int, j *driver.Job, result *protocol.Result) { results[i] = newResult(j, result) }
	s.Each(len(reqs), submit, collect)
	return results, batchError(results)
}

// Close refuses new calls and waits for those under way. If ctx ends first, it cancels them and
// returns the context's error. It leaves the client open, and may be called more than once.
func (g *Guard) Close(ctx context.Context) error { return g.driver.Close(ctx) }
