package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard/lock"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
	"github.com/createonce/createonce/internal/store/split"
	"github.com/createonce/createonce/registry"
)

// Config adjusts Run. Its zero value is ready for use.
type Config struct {
	// Logger, if set, hears of what upkeep has done, and of what keeps it from working.
	Logger *slog.Logger
	// OnRound, if set, is called after each round, also in a process that leaves the work to another.
	OnRound   func(Report)
	TrustRole bool // as in [registry.Spec]
}

// Work counts what upkeep has done.
type Work struct {
	Released   int64 `json:"released"`   // claims of indices that are gone
	Followed   int64 `json:"followed"`   // claims that were pointed at a shrunk or archived document
	Settled    int64 `json:"settled"`    // moves that were finished or abandoned
	Claimed    int64 `json:"claimed"`    // documents that were written around the guard
	Duplicates int64 `json:"duplicates"` // documents among such writes whose ID has another. They stay until a repair.
}

func (w Work) plus(more Work) Work {
	return Work{
		w.Released + more.Released, w.Followed + more.Followed, w.Settled + more.Settled,
		w.Claimed + more.Claimed, w.Duplicates + more.Duplicates,
	}
}

// Report is what a process knows after a round. Each field is zero if it could not be read.
type Report struct {
	// Err is what kept this round from doing all that it should.
	Err error
	// Leader is true if this process held the lock, and so has done Round.
	Leader bool
	Round  Work
	// Total is the work of all processes so far, and LastSuccess the end of the last round that any of them finished with no error.
	Total       Work
	LastSuccess time.Time

	// These describe the registry.
	Health string // green, yellow or red
	Claims int64  // as of its last refresh
	Bytes  int64  // of its primary shards
	Shards int
}

// Interval returns the time between two rounds for a registry with this horizon.
func Interval(horizon time.Duration) time.Duration { return min(time.Minute, horizon/4) }

// Run looks after the registry of this name until ctx ends, and then returns nil. It rides out every failure, a missing
// registry included, and returns an error only if its arguments are wrong.
//
// Each round claims writes that went around the guard, finishes abandoned moves, undoes an interrupted split, and releases
// the claims of indices that have been gone for a horizon. It deletes no document but the spare copy of a move.
//
// Any number of processes may call Run. One works at a time, under a lock, and nothing is unsafe if two do.
func Run(ctx context.Context, client *elastic.Client, name string, config Config) error {
	if client == nil {
		return public(errNoClient)
	}
	if err := ownindex.Registry.CheckName(name); err != nil {
		return public(err)
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	const untilKnown = 10 * time.Second // the interval, before the registry has been read
	l := &loop{Config: config, client: client, name: name, interval: untilKnown}
	defer l.unlock(ctx)
	for ctx.Err() == nil {
		began := time.Now()
		var report Report
		report.Err = public(l.round(ctx, &report))
		if report.Err != nil {
			l.unlock(ctx) // another process may have a better role, or a better connection
		}
		if ctx.Err() == nil && config.OnRound != nil {
			config.OnRound(report)
		}
		if ctx.Err() == nil {
			l.log(report)
		}
		_ = fault.Sleep(ctx, l.interval-time.Since(began)) // its error is the loop's condition
	}
	return nil
}

// loop is what one process keeps between rounds.
type loop struct {
	Config
	client   *elastic.Client
	name     string
	interval time.Duration

	locks     string // the alias of the lock index
	locker    *lock.Locker
	held      *lock.Lock
	lastError string
}

func (l *loop) round(ctx context.Context, report *Report) error {
	r, err := registry.Open(ctx, l.client, l.name)
	if err != nil {
		return err
	}
	l.interval = Interval(r.Horizon())
	c := es.New(l.client)
	own, err := ownindex.Registry.Read(ctx, c, r.Alias())
	if err != nil {
		return err
	}
	if err := report.measure(ctx, c, own); err != nil {
		return err
	}
	locks, err := ownindex.Locks.Open(ctx, c, own.LockIndex())
	if err != nil {
		return err
	}
	report.Leader, err = l.lead(ctx, locks)
	if err != nil {
		return err
	}
	kept := notebook{c, locks.Alias}
	notes, err := kept.read(ctx, own)
	if err != nil {
		return err
	}
	report.Total, report.LastSuccess = notes.Total, notes.LastSuccess
	if !report.Leader {
		return nil
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(l.held.Context(), stop)()
	switch undone, err := split.UndoInterrupted(ctx, l.client, own); {
	case errors.Is(err, split.ErrUnderWay):
		return nil // no claim can be written meanwhile
	case err != nil:
		return err
	case undone:
		l.Logger.Warn("upkeep has undone a split of the registry that was interrupted; run init --shards again")
	}
	report.Round, err = runRound(ctx, r, notes, l.TrustRole)
	notes.Total = notes.Total.plus(report.Round)
	if err == nil {
		notes.LastSuccess = time.Now()
	}
	// What a failed round has done is worth keeping too.
	if saveErr := kept.write(ctx, notes); saveErr != nil {
		return firstOf(err, saveErr)
	}
	report.Total, report.LastSuccess = notes.Total, notes.LastSuccess
	return err
}

// measure leaves out what the role may not ask.
func (r *Report) measure(ctx context.Context, c es.Client, own ownindex.Index) error {
	r.Shards = own.Shards()
	health, err := c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path("_cluster", "health", own.Name)})
	if fault.Classify(err).Transient() {
		return err
	}
	r.Health = gjson.Get(health, "status").Str
	heads, err := es.ReadHeads(ctx, c, []string{own.Name})
	if fault.Classify(err).Transient() {
		return err
	}
	for _, head := range heads[own.Name] {
		r.Claims, r.Bytes = r.Claims+head.Documents, r.Bytes+head.Bytes
	}
	return nil
}

// lead reports whether this process holds the lock. It keeps it between rounds, so that the rounds are an interval apart.
func (l *loop) lead(ctx context.Context, locks ownindex.Index) (_ bool, err error) {
	if l.held != nil && (l.held.Context().Err() != nil || l.locks != locks.Alias) {
		l.unlock(ctx)
	}
	if l.held != nil {
		return true, nil
	}
	if l.locks != locks.Alias {
		const shortestLease = 3 * time.Second
		l.locker, err = lock.New(ctx, l.client, lock.Config{Index: locks.Name, Lease: max(l.interval/2, shortestLease)})
		if err != nil {
			return false, err
		}
		l.locks = locks.Alias
	}
	l.held, err = l.locker.TryLock(ctx, "upkeep")
	if errors.Is(err, lock.ErrHeld) {
		return false, nil
	}
	return err == nil, err
}

// unlock does not wait long, since a lock that stays frees itself.
func (l *loop) unlock(ctx context.Context) {
	if l.held == nil {
		return
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer stop()
	_ = l.held.Unlock(ctx)
	l.held = nil
}

// log is silent about a round that found nothing, or that failed as the last one did.
func (l *loop) log(report Report) {
	work := report.Round
	if work.Claimed+work.Duplicates > 0 {
		l.Logger.Warn("upkeep has found writes that went around the guard", "claimed", work.Claimed, "duplicates", work.Duplicates)
	}
	if work.Released+work.Followed+work.Settled > 0 {
		l.Logger.Info("upkeep has tidied the registry", "released", work.Released, "followed", work.Followed, "settled", work.Settled)
	}
	var failure string
	if report.Err != nil {
		failure = report.Err.Error()
	}
	switch failure {
	case l.lastError:
	case "":
		l.Logger.Info("upkeep works again")
	default:
		l.Logger.Warn("upkeep has not finished its round", "error", failure)
	}
	l.lastError = failure
}
