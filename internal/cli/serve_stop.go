package cli

import (
	"context"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// usualUnreadyFor outlasts HAProxy's default checks (6 s), and ends before docker stop kills (10 s).
const usualUnreadyFor = 7 * time.Second

// unreadyFor is how long serve goes on after SIGTERM. With no /readyz to look at, a load balancer has nothing to notice.
func (c *serveCommand) unreadyFor() time.Duration {
	switch {
	case c.UnreadyFor != nil:
		return *c.UnreadyFor
	case c.MetricsListen != "":
		return usualUnreadyFor
	default:
		return 0
	}
}

// noteTermination returns a function that tells whether SIGTERM has come, as opposed to Ctrl-C.
// That call also stops the noting, so that a second signal ends the process.
func noteTermination() (wasTerminated func() bool) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGTERM)
	return func() bool {
		signal.Stop(caught) // it waits for a delivery that is under way
		return len(caught) > 0
	}
}

// closingAfter asks each client to reconnect once ctx has ended, which takes it to another instance.
// Closing its idle connection instead would race with its next request.
func closingAfter(ctx context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}
