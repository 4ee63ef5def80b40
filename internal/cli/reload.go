package cli

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// lookInterval paces the reading of the files. Polling also sees a Kubernetes secret change, which swaps a link above them.
	lookInterval = 500 * time.Millisecond
	// retryInterval paces the attempts with a replacement that has failed, so that a wrong password locks no account.
	retryInterval = time.Minute
)

// reloader keeps something up to date with the files that it was loaded from.
type reloader struct {
	what   string
	files  []string
	reload func(context.Context) error // it changes nothing if it fails
	// failing says that what is in use has stopped working, so a replacement that has failed is worth another try.
	failing atomic.Bool

	inUse, seen, tried fingerprint
	triedAt            time.Time
}

type fingerprint [sha256.Size]byte

// newReloader must be called before the files are first loaded, or it could miss a change.
func newReloader(what string, reload func(context.Context) error, files ...string) *reloader {
	r := &reloader{what: what, files: files, reload: reload}
	r.inUse = r.fingerprint()
	r.seen = r.inUse
	return r
}

func (r *reloader) fingerprint() fingerprint {
	var sums []byte
	for _, name := range r.files {
		var content []byte
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() { // a pipe can be read only once
			content, _ = os.ReadFile(name) // the reload reports a file that cannot be read
		}
		sum := sha256.Sum256(content)
		sums = append(sums, sum[:]...)
	}
	return sha256.Sum256(sums)
}

// look reloads the files if they have changed. Unless it is asked to, it waits until two looks agree, as a writer may be under way.
func (r *reloader) look(ctx context.Context, logger *slog.Logger, asked bool) {
	before := r.seen
	r.seen = r.fingerprint()
	failing := r.failing.Swap(false)
	isDue := r.seen != r.tried || failing || time.Since(r.triedAt) > retryInterval
	if r.seen == r.inUse || !asked && (r.seen != before || !isDue) {
		return
	}
	switch err := r.reload(ctx); {
	case err == nil:
		r.inUse = r.seen
		logger.Info("reloaded " + r.what)
	case asked || r.seen != r.tried || !failing:
		logger.Error("could not reload "+r.what+", so nothing has changed", "error", err.Error())
	}
	r.tried, r.triedAt = r.seen, time.Now()
}

// catchHangUps keeps SIGHUP from ending the process. The signals go to the channel until stop is called.
func catchHangUps() (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	return caught, func() { signal.Stop(caught) }
}

// watch looks at the files until ctx ends, and at once after each hang-up.
func watch(ctx context.Context, logger *slog.Logger, hangUps <-chan os.Signal, reloaders ...*reloader) {
	ticks := time.Tick(lookInterval)
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-hangUps:
			asked = true
			logger.Info("looking for new certificates and credentials after SIGHUP; a change of flags needs a restart")
		}
		for _, r := range reloaders {
			r.look(ctx, logger, asked)
		}
	}
}
