package proxy

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// alarmInterval paces each kind of log line, and is how long a fault of the registry ends readiness.
const alarmInterval = 10 * time.Second

// alarms logs what an operator must hear of, but not once for each document.
type alarms struct {
	logger *slog.Logger

	mu    sync.Mutex
	kinds map[string]*alarm // by message

	lastRegistryFault atomic.Pointer[datedError]
}

type alarm struct {
	said   time.Time
	unsaid int
}

type datedError struct {
	error
	at time.Time
}

func newAlarms(logger *slog.Logger) *alarms {
	return &alarms{logger: logger, kinds: map[string]*alarm{}}
}

// say logs a message that stands for count events, unless it has just done so. The next line counts those between.
func (a *alarms) say(level slog.Level, message string, count int, details ...slog.Attr) {
	a.mu.Lock()
	kind := a.kinds[message]
	if kind == nil {
		kind = &alarm{}
		a.kinds[message] = kind
	}
	kind.unsaid += count
	count = kind.unsaid
	isDue := time.Since(kind.said) >= alarmInterval
	if isDue {
		kind.said, kind.unsaid = time.Now(), 0
	}
	a.mu.Unlock()
	if isDue {
		a.logger.LogAttrs(context.Background(), level, message, append(details, slog.Int("count", count))...)
	}
}

// refused logs a refusal of createonce's own.
func (a *alarms) refused(f *failure, count int) {
	cause := gjson.Get(f.object, "reason").Str
	if f.reason == reasonMalformed && gjson.Get(f.object, "type").Str == "x_content_parse_exception" {
		cause = "the body of an update cannot be parsed" // the engine's words can quote it
	}
	const longest = 1000
	a.say(f.reason.level, f.reason.message, count, slog.Int("status", f.status), slog.String("cause", cause[:min(len(cause), longest)]))
}

// recentRegistryFault returns what a request has lately met, or nil.
func (a *alarms) recentRegistryFault() error {
	last := a.lastRegistryFault.Load()
	if last == nil || time.Since(last.at) > alarmInterval {
		return nil
	}
	return last.error
}
