package guard

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/createonce/createonce/internal/canonical"
	"github.com/createonce/createonce/internal/es"
)

// session runs the requests of one public call: side by side, but those with one ID in order.
type session struct {
	guard *Guard
	ctx   context.Context
	close func()

	mu      sync.Mutex
	running map[string]*job // the newest unfinished job for each ID
}

// job is one request on its way to a result.
type job struct {
	req    Request // without its Body
	size   int
	done   chan struct{}
	result Result
}

func (g *Guard) openSession(ctx context.Context) (*session, error) {
	ctx, leave, err := g.enter(ctx)
	if err != nil {
		return nil, err
	}
	return &session{guard: g, ctx: ctx, close: leave, running: map[string]*job{}}, nil
}

// submit starts a request as soon as the guard has room for it.
func (s *session) submit(req Request) *job {
	j := &job{req: req, done: make(chan struct{})}
	j.req.Body = nil
	body, err := s.admit(j, req)
	if err != nil {
		s.finish(j, req.failed(err))
		return j
	}

	s.mu.Lock()
	earlier := s.running[req.ID]
	s.running[req.ID] = j
	s.mu.Unlock()

	s.guard.counts.inFlight.Add(1)
	s.guard.working.Add(1)
	if earlier == nil {
		s.start(j, body)
	} else {
		go s.follow(earlier, j, body)
	}
	return j
}

// admit takes room in the window, and only then copies the body.
func (s *session) admit(j *job, req Request) ([]byte, error) {
	raw, err := encodeBody(req.Body)
	j.size = len(raw)
	if err = cmp.Or(req.check(), err); err != nil {
		return nil, err
	}
	if err := s.guard.window.acquire(s.ctx, j.size); err != nil {
		return nil, err
	}
	body, err := es.DocumentLine(raw)
	if err != nil {
		s.guard.window.release(j.size)
	}
	return body, err
}

func (s *session) start(j *job, body []byte) {
	s.guard.startCall(s.ctx, &j.req, body, func(result Result) { s.retire(j, result) })
}

// follow gives j its turn after an earlier job with the same ID, whose result often answers it too.
func (s *session) follow(earlier, j *job, body []byte) {
	<-earlier.done
	first := earlier.result
	if first.Err != nil || j.req.Replace || j.req.Fetch && first.Source == nil {
		s.start(j, body)
		return
	}
	result := Result{Location: first.Location, Outcome: Located, Tag: j.req.Tag}
	if j.req.Fetch {
		result.Version, result.Source, result.Differs = first.Version, first.Source, !canonical.Equal(first.Source, body)
	}
	s.retire(j, result)
}

// retire finishes a job that was admitted.
func (s *session) retire(j *job, result Result) {
	s.mu.Lock()
	if s.running[j.req.ID] == j {
		delete(s.running, j.req.ID)
	}
	s.mu.Unlock()
	g := s.guard
	g.counts.inFlight.Add(-1)
	g.window.release(j.size)
	s.finish(j, result)
	g.working.Done()
}

func (s *session) finish(j *job, result Result) {
	s.guard.counts.record(&result)
	j.result = result
	close(j.done)
}

// await returns the job's result, or a failure as soon as the caller's context ends.
func (s *session) await(j *job) Result {
	select {
	case <-j.done:
	case <-s.ctx.Done():
	}
	select {
	case <-j.done:
		return j.result
	default:
		return j.req.failed(s.ctx.Err())
	}
}

// window bounds both items and bytes: every item weighs at least its share of the bytes.
type window struct {
	room               *semaphore.Weighted
	lightest, heaviest int64
}

func newWindow(config Config) window {
	lightest := max(int64(config.MaxInFlightBytes/config.MaxInFlight), 1)
	heaviest := min(lightest*int64(config.MaxInFlight), int64(config.MaxInFlightBytes))
	return window{semaphore.NewWeighted(heaviest), lightest, heaviest}
}

func (w window) weight(size int) int64 { return min(max(int64(size), w.lightest), w.heaviest) }

func (w window) acquire(ctx context.Context, size int) error {
	return w.room.Acquire(ctx, w.weight(size))
}

func (w window) release(size int) { w.room.Release(w.weight(size)) }
