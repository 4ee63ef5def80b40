package proxy

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// alarmInterval paces each kind of log line, and is how long a fault of the registry ends readiness.
const alarmInterval = 10 * time.Second

// alarms logs what an operator must hear of, but not once for each document.
type alarms struct {
	logger *slog.Logger

	registry, grant, forbidden, writes, content, hashField rate.Sometimes

	lastRegistryFault atomic.Pointer[datedError]
}

type datedError struct {
	error
	at time.Time
}

func newAlarms(logger *slog.Logger) *alarms {
	a := &alarms{logger: logger}
	for _, pace := range []*rate.Sometimes{&a.registry, &a.grant, &a.forbidden, &a.writes, &a.content, &a.hashField} {
		pace.Interval = alarmInterval
	}
	return a
}

func (a *alarms) sickRegistry(err error) {
	a.lastRegistryFault.Store(&datedError{err, time.Now()})
	a.registry.Do(func() { a.logger.Error("the registry cannot be used, and a person must act", "cause", err) })
}

// recentRegistryFault returns what a request has lately met, or nil.
func (a *alarms) recentRegistryFault() error {
	last := a.lastRegistryFault.Load()
	if last == nil || time.Since(last.at) > alarmInterval {
		return nil
	}
	return last.error
}

func (a *alarms) missingGrant(err error) {
	a.grant.Do(func() { a.logger.Error("a client lacks a grant on the registry", "cause", err) })
}

func (a *alarms) forbiddenWrite(err error) {
	a.forbidden.Do(func() {
		a.logger.Warn("a client lacks a grant on an index, and its shipper may drop the document", "cause", err)
	})
}

func (a *alarms) failingWrites(err error) {
	a.writes.Do(func() { a.logger.Error("writes are failing, and a person must act", "cause", err) })
}

func (a *alarms) otherContent(write *action) {
	a.content.Do(func() {
		a.logger.Warn("a document was refused, because one with its ID exists and has other content", "id", write.id, "index", write.answer.index)
	})
}

func (a *alarms) missingHashField(field string) {
	a.hashField.Do(func() {
		a.logger.Warn("documents lack a field of --id-hash, so each is hashed whole, and only an exact replay is a duplicate", "field", field)
	})
}
