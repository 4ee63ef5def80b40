// Package driver carries out the protocol's actions for many calls at once.
//
// A call is a [Job], and has no goroutine. Between requests it waits in a lane or in the timer heap.
// A lane's worker takes a batch, makes one exchange with the engine, steps each call, and routes it on.
// Nothing lingers for a batch to fill, and an idle driver holds no goroutine.
//
// One mutex guards all queues. A job belongs to the queue that it is in, or else to the worker that took it.
package driver

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// ErrClosed means that the driver takes no more calls.
var ErrClosed = fault.Only(fault.ErrStop, errors.New("the guard is closed"))

// Config says how a Driver works. Start from Defaults. The registry supplies Horizon.
type Config struct {
	protocol.Rules
	Concurrency      int // requests under way in one lane
	BatchSize        int
	MaxInFlight      int
	MaxInFlightBytes int
	RequireIndex     bool
	TrustRole        bool
	CreateIndex      func(ctx context.Context, index string) error
	Logger           *slog.Logger
	World            World
}

// Defaults returns the settings that suit most programs.
func Defaults() Config {
	return Config{
		Rules:       protocol.Rules{Grace: 5 * time.Second, RetryFor: time.Minute, RequestTimeout: es.DefaultTimeout},
		Concurrency: 4, BatchSize: es.BatchItems,
		MaxInFlight: 8192, MaxInFlightBytes: 32 << 20,
		Logger: slog.New(slog.DiscardHandler),
		World:  realWorld(),
	}
}

// Driver is safe for concurrent use.
type Driver struct {
	config   Config
	registry *registry.Registry
	store    *store.Store
	epoch    time.Time
	window   Window

	spaces    knownSpaces
	pipelines *pipeline.Resolver
	renamers  renamers

	// life ends when Close gives up waiting.
	life    context.Context
	endLife context.CancelFunc

	mu        sync.Mutex
	lanes     map[laneKey]*lane
	ownLanes  [stageCount]int             // how many lanes of each kind serve a single index
	ranks     int                         // given to lanes and turns
	answering map[string]protocol.Instant // until when each name counts as healthy; see laneFor
	timers    timers
	sweep     sweep
	changing  map[store.Key]*Job // the newest job that is changing each ID
	history   history
	stats     stats
	started   uint64 // calls
	refused   sizeLimit
	// startedAtSilence is how many calls had started when a write of a document last got no answer.
	startedAtSilence uint64

	active  int         // open sessions and unfinished jobs
	closed  atomic.Bool // set under the mutex
	drained chan struct{}

	// What unlock has to do.
	touched []*lane
	waking  []*Session
	freed   int64
}

// forEver is short enough that no sum of such times overflows.
const forEver = 10 * 365 * 24 * time.Hour

// New returns a driver. It sends no request.
func New(r *registry.Registry, config Config) *Driver {
	config.Horizon = r.Horizon()
	for _, limit := range []*time.Duration{&config.Grace, &config.RetryFor, &config.RequestTimeout} {
		*limit = min(*limit, forEver)
	}
	d := &Driver{
		config: config, registry: r, store: newStore(r, config), epoch: time.Now(),
		window:    NewWindow(config.MaxInFlight, config.MaxInFlightBytes),
		lanes:     map[laneKey]*lane{},
		answering: map[string]protocol.Instant{},
		changing:  map[store.Key]*Job{},
		history:   newHistory(),
		drained:   make(chan struct{}),
	}
	d.pipelines = pipeline.New(es.New(r.Client()).WithTimeout(config.RequestTimeout), config.RetryFor, config.Logger)
	d.timers.ring = d.wakeTimers
	d.life, d.endLife = context.WithCancel(context.Background())
	return d
}

func newStore(r *registry.Registry, config Config) *store.Store {
	client := es.New(r.Client()).WithTimeout(config.RequestTimeout)
	settings := store.Config{Name: r.Name(), Alias: r.Alias(), TrustRole: config.TrustRole}
	settings.State = func(ctx context.Context) (store.State, error) {
		state, err := r.State(ctx)
		return store.State{Scopes: state.Scopes, Removed: state.Removed, OldFormat: state.Format == 1, MovesFrom: state.MovesFrom}, err
	}
	switch {
	case config.RequireIndex:
	case config.CreateIndex != nil:
		settings.CreateIndex = func(ctx context.Context, index string) error {
			return Protect(func() error { return config.CreateIndex(ctx, index) })
		}
	default:
		settings.CreateIndex = func(ctx context.Context, index string) error { return names.Create(ctx, client, index) }
	}
	return store.New(client, settings)
}

// Store returns the driver's store.
func (d *Driver) Store() *store.Store { return d.store }

func (d *Driver) now() protocol.Instant { return time.Since(d.epoch) }

// unlock first acts on all that was routed under the lock, so a batch costs one wake-up of each party.
func (d *Driver) unlock(now protocol.Instant) {
	for _, l := range d.touched {
		d.dispatch(l, now)
	}
	d.timers.arm(now)
	for _, s := range d.waking {
		s.wakeUp()
	}
	if d.freed > 0 {
		d.window.Release(d.freed)
	}
	clear(d.touched)
	clear(d.waking)
	d.touched, d.waking, d.freed = d.touched[:0], d.waking[:0], 0
	d.mu.Unlock()
}

// Close refuses new calls and waits for those under way. If ctx ends first, it cancels them and
// returns the context's error.
func (d *Driver) Close(ctx context.Context) error {
	d.mu.Lock()
	if !d.closed.Swap(true) && d.active == 0 {
		close(d.drained)
	}
	idle := d.active == 0
	d.mu.Unlock()
	if idle {
		return nil
	}
	select {
	case <-d.drained:
		return nil
	case <-ctx.Done():
		d.abort()
		return fault.Public(ctx.Err())
	}
}

// Closed reports whether Close has been called.
func (d *Driver) Closed() bool { return d.closed.Load() }

// leave counts off a session or a job.
func (d *Driver) leave() {
	d.active--
	if d.active == 0 && d.Closed() {
		close(d.drained)
	}
}

// abort ends every call where it is, with no tidying up.
func (d *Driver) abort() {
	d.endLife()
	d.mu.Lock()
	now := d.now()
	defer d.unlock(now)
	d.recall(now, func(*Job) bool { return true })
}
