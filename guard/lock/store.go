package lock

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/es"
)

// record is a lock's document. It is a stored format.
type record struct {
	Owner       string `json:"owner"`
	LeaseMillis int64  `json:"lease_ms"`
	version     es.Version
}

func (r *record) lease() time.Duration { return time.Duration(r.LeaseMillis) * time.Millisecond }

// store sends a request for each step, so one that hangs holds up no other lock.
type store struct {
	client es.Client
	alias  string
}

func (s store) write(ctx context.Context, write es.Write) es.Written {
	return es.Bulk{Alias: s.alias}.SendAll(ctx, s.client, []es.Write{write})[0]
}

// read returns nil if the lock is free.
func (s store) read(ctx context.Context, name string) (*record, error) {
	doc := es.MultiGet{Alias: s.alias, Source: true}.SendAll(ctx, s.client, []es.Ref{{ID: name}})[0]
	if doc.Err != nil || !doc.Found {
		return nil, doc.Err
	}
	found := &record{version: doc.Version}
	if err := json.Unmarshal([]byte(doc.Source), found); err != nil || found.LeaseMillis <= 0 {
		return nil, fmt.Errorf("the document of lock %q has no lease, so createonce did not write it", name)
	}
	return found, nil
}

// put creates the lock's document, or with a version writes over that.
func (s store) put(ctx context.Context, name, owner string, lease time.Duration, over es.Version) (es.Version, error) {
	body, err := json.Marshal(record{Owner: owner, LeaseMillis: lease.Milliseconds()})
	if err != nil {
		return es.Version{}, err
	}
	write := es.Write{Action: es.Replace, ID: name, If: over, Body: body}
	if over == (es.Version{}) {
		write.Action = es.Create
	}
	answer := s.write(ctx, write)
	return answer.Version, answer.Err
}

func (s store) remove(ctx context.Context, name string, version es.Version) error {
	return s.write(ctx, es.Write{Action: es.Delete, ID: name, If: version}).Err
}

// watches remembers since when each lock has been seen unchanged.
type watches struct {
	mu   sync.Mutex
	seen map[string]watch
}

type watch struct {
	version     es.Version
	since, last time.Time
}

func (w *watches) unchangedFor(name string, held *record) time.Duration {
	const sweepAbove, forgetAfter = 1024, time.Hour
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil {
		w.seen = map[string]watch{}
	}
	current, known := w.seen[name]
	if !known && len(w.seen) >= sweepAbove && len(w.seen)%sweepAbove == 0 {
		maps.DeleteFunc(w.seen, func(_ string, old watch) bool { return now.Sub(old.last) > forgetAfter })
	}
	if current.version != held.version {
		current = watch{version: held.version, since: now}
	}
	current.last = now
	w.seen[name] = current
	return now.Sub(current.since)
}
