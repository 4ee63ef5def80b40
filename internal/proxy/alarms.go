package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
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

// alarm is a message that has just been logged, and what has come since.
type alarm struct {
	unsaid  int
	level   slog.Level
	example []slog.Attr
}

type datedError struct {
	error
	at time.Time
}

func newAlarms(logger *slog.Logger) *alarms {
	return &alarms{logger: logger, kinds: map[string]*alarm{}}
}

// say logs a message that stands for count events. Those that follow within the interval are summed in one line at its end.
func (a *alarms) say(level slog.Level, message string, count int, example ...slog.Attr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if recent := a.kinds[message]; recent != nil {
		recent.unsaid, recent.level, recent.example = recent.unsaid+count, level, example
		return
	}
	a.kinds[message] = &alarm{}
	a.logger.LogAttrs(context.Background(), level, message, append(example, slog.Int("count", count))...)
	time.AfterFunc(alarmInterval, func() { a.sayUnsaid(message) })
}

func (a *alarms) sayUnsaid(message string) {
	a.mu.Lock()
	recent := a.kinds[message]
	delete(a.kinds, message)
	a.mu.Unlock()
	if recent != nil && recent.unsaid > 0 {
		a.say(recent.level, message, recent.unsaid, recent.example...)
	}
}

// flush logs what has not been said yet.
func (a *alarms) flush() {
	a.mu.Lock()
	messages := slices.Sorted(maps.Keys(a.kinds))
	a.mu.Unlock()
	for _, message := range messages {
		a.sayUnsaid(message)
	}
}

// summing is a log handler for the guards, which report each ID that they mend.
type summing struct {
	slog.Handler
	alarms *alarms
}

func (s summing) Handle(_ context.Context, record slog.Record) error {
	s.alarms.say(record.Level, record.Message, 1, slices.Collect(record.Attrs)...)
	return nil
}

// refused logs a refusal of createonce's own.
func (a *alarms) refused(f *failure, count int) {
	a.say(f.reason.level, f.reason.message, count, slog.Int("status", f.status), slog.String("cause", f.text()))
}

// text returns the failure's words for a log, which quotes no document.
func (f *failure) text() string {
	if gjson.Get(f.object, "type").Str == "x_content_parse_exception" {
		return "the request cannot be parsed"
	}
	return fmt.Sprintf("%.1000s", gjson.Get(f.object, "reason").Str)
}

// recentRegistryFault returns what a request has lately met, or nil.
func (a *alarms) recentRegistryFault() error {
	last := a.lastRegistryFault.Load()
	if last == nil || time.Since(last.at) > alarmInterval {
		return nil
	}
	return last.error
}
