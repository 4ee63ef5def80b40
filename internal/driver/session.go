package driver

import (
	"context"
	"errors"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/internal/store/scope"
)

// Session runs the jobs of one public call: side by side, but those with one ID in order.
// One goroutine may submit jobs while another awaits them.
type Session struct {
	driver    *Driver
	ctx       context.Context
	wake      chan struct{}
	pending   []*Job
	isBulk    bool // its jobs are the requests of one slice
	hasSpaces bool // the registry has several ID spaces

	// Guarded by the driver's mutex.
	err        error // why the caller has gone
	unfinished int
	only       *Job               // the one unfinished job, until newest is needed
	newest     map[store.Key]*Job // the newest unfinished job for each ID
	storedIn   map[string]bool    // the names under which a job has ended with a document
	setbacks   setbacks
	isWaking   bool

	// See prepare.go.
	isPreparing bool
	unprepared  []*Job
	unsent      map[string]unsentJob // by ID
}

// Open begins a session. Its jobs are abandoned when ctx ends.
func (d *Driver) Open(ctx context.Context) (*Session, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Closed() {
		return nil, ErrClosed
	}
	d.active++
	hasSpaces := !scope.List(d.registry.Scopes()).IsOneSpace()
	return &Session{driver: d, ctx: ctx, wake: make(chan struct{}, 1), hasSpaces: hasSpaces}, nil
}

func (s *Session) noteStored(name string) {
	if s.storedIn == nil {
		s.storedIn = map[string]bool{}
	}
	if !s.storedIn[name] {
		s.storedIn[strings.Clone(name)] = true // the name may be part of a large buffer
	}
}

// Close abandons the jobs that are not done.
func (s *Session) Close() {
	s.Flush()
	d := s.driver
	d.mu.Lock()
	now := d.now()
	hasJobs := s.unfinished > 0 || len(s.unprepared) > 0
	if hasJobs {
		d.cancel(s, context.Canceled, now)
	}
	d.leave()
	d.unlock(now)
	if hasJobs && s.ctx.Value(lingerKey{}) != nil {
		s.linger()
	}
}

// Submit adds a job that has no body. It starts with the next Flush.
func (s *Session) Submit(j *Job) {
	if err := es.CheckID(j.ID); err != nil {
		s.Refuse(j, err)
		return
	}
	s.add(j)
}

func (s *Session) add(j *Job) {
	s.pending = append(s.pending, j)
	if len(s.pending) >= s.driver.config.BatchSize {
		s.Flush()
	}
}

// SubmitBody is Submit for a job with a JSON body, which it checks and copies once the driver has room.
func (s *Session) SubmitBody(j *Job, body []byte) {
	window := s.driver.window
	weight := window.Weight(len(body))
	var err error
	if j.ID != "" || !j.storesBody() {
		err = es.CheckID(j.ID)
	}
	if err == nil && !window.TryAcquire(weight) {
		s.Flush()
		err = s.Acquire(window, weight)
	}
	if err != nil {
		s.Refuse(j, err)
		return
	}
	j.Body, err = es.AppendDocumentLine(j.Body[:0], body)
	if err == nil && j.Kind == protocol.Patch {
		err = j.parseUpdate()
	}
	if err != nil {
		window.Release(weight)
		s.Refuse(j, err)
		return
	}
	if j.Kind == protocol.Create || j.Kind == protocol.Replace {
		j.Content = j
	}
	j.weight = weight
	s.add(j)
}

// Acquire waits for room in a window, until the caller goes or the driver gives up.
func (s *Session) Acquire(window Window, weight int64) error {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(s.driver.life, cancel)()
	if err := window.Acquire(ctx, weight); err != nil {
		return fault.Unsent(s.Err())
	}
	return nil
}

// Err says why the session's jobs are abandoned, if they are.
func (s *Session) Err() error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	return s.driver.life.Err()
}

// Refuse ends a job that is not to be sent.
func (s *Session) Refuse(j *Job, why error) {
	if s.isBulk && j.ID != "" && j.Offers() {
		// It keeps its place in the order, since a later delete must not take the document that it was to move.
		j.unprepared = why
		s.add(j)
		return
	}
	d := s.driver
	d.mu.Lock()
	defer d.unlock(d.now())
	s.refuse(j, why)
}

func (s *Session) refuse(j *Job, why error) {
	*j.result() = protocol.Result{Err: why}
	switch class := fault.Classify(why); {
	case class == fault.Rejected:
		j.result().Failure = protocol.Rejected
	case class.Transient():
		j.result().Failure = protocol.Temporary
	}
	s.driver.stats.record(j)
	j.state.Store(done)
	s.driver.wake(s) // its caller may be waiting already
}

// Await returns the result of a job that has been flushed, or a failure as soon as the caller has gone.
func (s *Session) Await(j *Job) *protocol.Result {
	for {
		switch j.state.Load() {
		case done:
			if j.result().Err != nil {
				Repanic(j.result().Err)
			}
			return j.result()
		case parked:
			s.change(j)
			continue
		}
		select {
		case <-s.wake:
		case <-s.ctx.Done():
			return s.abandon(j)
		case <-s.driver.life.Done():
			return s.abandon(j)
		}
	}
}

func (s *Session) abandon(j *Job) *protocol.Result {
	d := s.driver
	d.mu.Lock()
	now := d.now()
	defer d.unlock(now)
	d.cancel(s, s.Err(), now)
	if j.state.CompareAndSwap(parked, running) {
		d.route(j, now)
	}
	if j.Done() {
		return j.result()
	}
	return new(j.unfinished(s.err))
}

var errChangeEnded = errors.New("the function that changes the document did not return")

// change runs the user's function, and resumes the job even if that panics.
func (s *Session) change(j *Job) {
	answer := protocol.Answer{Class: fault.Refused, Err: errChangeEnded}
	defer func() {
		d := s.driver
		d.mu.Lock()
		now := d.now()
		defer d.unlock(now)
		j.state.Store(running)
		j.call.Step(&answer, now)
		d.route(j, now)
	}()
	body, err := j.Change(j.call.Found())
	if err == nil && body != nil {
		j.Body, err = es.AppendDocumentLine(j.Body[:0], body)
	}
	answer = protocol.Answer{Class: fault.Classify(err), Err: err, Noop: body == nil}
}

func (s *Session) wakeUp() {
	s.isWaking = false
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run is a session of one job without a body.
func (d *Driver) Run(ctx context.Context, j *Job) *protocol.Result {
	s, err := d.Open(ctx)
	if err != nil {
		return &protocol.Result{Err: err}
	}
	defer s.Close()
	s.Submit(j)
	s.Flush()
	return s.Await(j)
}

// RunAll makes count calls without bodies, and returns their results in order.
func (d *Driver) RunAll(ctx context.Context, count int, request func(i int) protocol.Request) []protocol.Result {
	results := make([]protocol.Result, count)
	s, err := d.Open(ctx)
	if err != nil {
		for i := range results {
			results[i].Err = err
		}
		return results
	}
	defer s.Close()
	submit := func(i int, j *Job) {
		j.Request = request(i)
		s.Submit(j)
	}
	s.Each(count, submit, func(i int, _ *Job, result *protocol.Result) { results[i] = *result })
	return results
}

// Each has submit hand in count jobs, and gives their results to collect, in order.
// It holds no more jobs than the driver works on at once.
func (s *Session) Each(count int, submit func(i int, j *Job), collect func(i int, j *Job, result *protocol.Result)) {
	if count == 0 {
		return
	}
	s.isBulk = true
	ring := make([]*Job, min(count, s.driver.config.MaxInFlight))
	for i := range count + len(ring) {
		slot := &ring[i%len(ring)]
		if j := *slot; j != nil {
			if !j.Done() {
				s.Flush()
			}
			collect(i-len(ring), j, s.Await(j))
			j.Recycle()
		}
		if i < count {
			*slot = NewJob()
			submit(i, *slot)
		}
	}
}
