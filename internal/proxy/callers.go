package proxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/memo"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// caller is all that belongs to one Authorization value, so no batch or cached answer crosses to another.
type caller struct {
	key      [sha256.Size]byte
	client   es.Client
	guard    *guard.Guard
	resolver *resolver.Resolver
	claims   *claims.Store
	targets  memo.Memo[target]
	settings memo.Memo[names.Settings]
	headers  *headerSpy
}

type target struct{ covered, isAlias bool }

// callers keeps the most recent ones. An idle guard holds no goroutine, so an evicted one is just dropped.
type callers struct {
	config Config
	recent *lru.Cache[[sha256.Size]byte, *caller]
}

func newCallers(config Config) (*callers, error) {
	recent, err := lru.New[[sha256.Size]byte, *caller](config.MaxCallers)
	if err != nil {
		return nil, fmt.Errorf("the number of callers: %w", err)
	}
	return &callers{config, recent}, nil
}

func (c *callers) get(ctx context.Context, authorization string) (*caller, error) {
	key := sha256.Sum256([]byte(authorization))
	if known, ok := c.recent.Get(key); ok {
		return known, nil
	}
	opened, err := c.open(ctx, authorization)
	if err != nil {
		return nil, err
	}
	opened.key = key
	if raced, ok, _ := c.recent.PeekOrAdd(key, opened); ok {
		return raced, nil
	}
	return opened, nil
}

// forget makes the caller's next request open the registry again.
func (c *callers) forget(stale *caller) { c.recent.Remove(stale.key) }

func (c *callers) open(ctx context.Context, authorization string) (*caller, error) {
	spy := &headerSpy{next: c.config.Transport}
	client, err := c.config.Client(authorization, spy)
	if err != nil {
		return nil, err
	}
	reg, err := registry.Open(ctx, client, c.config.Registry)
	if es.HasStatus(err, http.StatusUnauthorized) {
		return nil, challenged{err, spy.last().Values("WWW-Authenticate")}
	}
	if err != nil {
		return nil, err
	}
	opened := &caller{client: es.New(client), resolver: resolver.New(reg), headers: spy}
	opened.claims = claims.NewStore(opened.client, reg.Alias(), batch.DefaultLimits)
	opened.targets.Lifetime = time.Second
	opened.targets.Load = func(ctx context.Context, name string) (target, error) {
		state, err := reg.State(ctx)
		if err != nil {
			return target{}, err
		}
		found, err := names.Resolve(ctx, opened.client, name)
		if fault.Classify(err) == fault.Rejected {
			return target{}, nil // no create can succeed there, and the engine will say why
		}
		return target{found.CoveredBy(state.Indices), found.IsAlias}, err
	}
	opened.settings.Lifetime = time.Second
	opened.settings.Load = func(ctx context.Context, name string) (names.Settings, error) {
		return names.WriteSettings(ctx, opened.client, name)
	}
	opened.guard, err = guard.New(reg, c.config.Guard)
	return opened, err
}

func (c *callers) close(ctx context.Context) error {
	var errs []error
	for _, open := range c.recent.Values() {
		errs = append(errs, open.guard.Close(ctx))
	}
	return errors.Join(errs...)
}

func (c *caller) target(ctx context.Context, name string) (target, error) {
	return c.targets.Get(ctx, name)
}

// challenged is a 401 with the header that some clients wait for before they send credentials.
type challenged struct {
	error
	header []string
}

func (c challenged) Unwrap() error { return c.error }

// headerSpy remembers the engine's last reply headers, as official clients check some of them.
type headerSpy struct {
	next   http.RoundTripper
	header atomic.Pointer[http.Header]
}

func (s *headerSpy) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := s.next.RoundTrip(req)
	if err == nil && (res.StatusCode < http.StatusMultipleChoices || s.header.Load() == nil) {
		s.header.Store(&res.Header)
	}
	return res, err
}

func (s *headerSpy) last() http.Header {
	if header := s.header.Load(); header != nil {
		return *header
	}
	return nil
}
