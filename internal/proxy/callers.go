package proxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/memo"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/pipeline"
	"github.com/createonce/createonce/internal/scope"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// caller is all that belongs to one Authorization value, so no batch or cached answer crosses to another.
type caller struct {
	key       [sha256.Size]byte
	client    es.Client
	registry  *registry.Registry
	guard     *guard.Guard
	resolver  *resolver.Resolver
	targets   *targets
	pipelines *pipeline.Resolver
	hasTypes  memo.Memo[bool]
	aliasUse  memo.Memo[names.AliasUse]
	headers   *headerSpy
	// denied is why the caller may not read the registry. It then has no guard, and can use only uncovered indices.
	denied error
}

// callers keeps the most recent ones. An idle guard holds no goroutine, so an evicted one is just dropped.
type callers struct {
	config Config
	recent *lru.Cache[[sha256.Size]byte, *caller]
	// state is the registry's, as any caller last read it.
	state atomic.Pointer[datedState]
}

type datedState struct {
	registry.State
	at time.Time
}

func newCallers(config Config) (*callers, error) {
	recent, err := lru.New[[sha256.Size]byte, *caller](config.MaxCallers)
	if err != nil {
		return nil, fmt.Errorf("the number of callers: %w", err)
	}
	return &callers{config: config, recent: recent}, nil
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
	if opened.denied != nil {
		return opened, nil // it is not kept, so a new grant counts at once
	}
	if raced, ok, _ := c.recent.PeekOrAdd(key, opened); ok {
		return raced, nil
	}
	return opened, nil
}

// forget makes the caller's next request open the registry again.
func (c *callers) forget(stale *caller) {
	if stale != nil {
		c.recent.Remove(stale.key)
	}
}

func (c *callers) open(ctx context.Context, authorization string) (*caller, error) {
	spy := &headerSpy{next: c.config.Transport}
	client, err := c.config.Client(authorization, spy)
	if err != nil {
		return nil, err
	}
	reg, err := registry.Open(ctx, client, c.config.Registry)
	if es.HasStatus(err, http.StatusUnauthorized) {
		return nil, challenged{err, spy.challenge()}
	}
	opened := &caller{client: es.New(client), registry: reg, headers: spy}
	opened.pipelines = pipeline.New(opened.client, c.config.Guard.RetryFor)
	opened.targets = newTargets(func(ctx context.Context, asked []string) (map[string]*target, error) {
		return opened.resolve(ctx, asked, c.stateFor)
	})
	if es.HasStatus(err, http.StatusForbidden) {
		opened.denied = registryFault{err}
		return opened, nil
	}
	if err != nil {
		return nil, registryFault{err}
	}
	opened.resolver = resolver.New(reg)
	opened.aliasUse.Lifetime = targetLifetime
	opened.aliasUse.Load = func(ctx context.Context, _ string) (names.AliasUse, error) {
		return names.ReadAliasUse(ctx, opened.client, scope.List(reg.Scopes()).Patterns())
	}
	opened.hasTypes.Lifetime = time.Minute
	opened.hasTypes.Load = func(ctx context.Context, _ string) (bool, error) {
		doc, err := opened.probeRegistry(ctx)
		return doc.Get("_type").Exists(), err
	}
	opened.guard, err = guard.New(reg, c.config.Guard)
	return opened, err
}

// borrowedStateLifetime is how long one caller's reading of the registry's state serves another, who may not read it.
const borrowedStateLifetime = 10 * time.Second

// stateFor returns what the registry covers now.
func (c *callers) stateFor(ctx context.Context, asker *caller) (registry.State, error) {
	if asker.denied != nil {
		last := c.state.Load()
		if last == nil || time.Since(last.at) > borrowedStateLifetime {
			return registry.State{}, asker.denied
		}
		return last.State, nil
	}
	asked := time.Now()
	state, err := asker.registry.ReadState(ctx)
	if err != nil {
		return state, registryFault{err}
	}
	c.state.Store(&datedState{state, asked})
	return state, nil
}

// lastState returns the registry's state as any caller last read it, however long ago.
func (c *callers) lastState() registry.State {
	if last := c.state.Load(); last != nil {
		return last.State
	}
	return registry.State{}
}

// probeRegistry returns the engine's answer to a read of the registry, which needs no further privilege.
func (c *caller) probeRegistry(ctx context.Context) (gjson.Result, error) {
	reply, err := c.client.Do(ctx, es.Request{
		Method: http.MethodPost, Path: es.Path(c.registry.Alias(), "_mget"), Params: url.Values{"_source": {"false"}}, Body: `{"ids":["probe"]}`,
	})
	return gjson.Get(reply, "docs.0"), err
}

func (c *callers) close(ctx context.Context) error {
	var errs []error
	for _, open := range c.recent.Values() {
		errs = append(errs, open.guard.Close(ctx))
	}
	return errors.Join(errs...)
}

// challenged is a 401 with its WWW-Authenticate header.
type challenged struct {
	error
	header []string
}

func (c challenged) Unwrap() error { return c.error }

// headerSpy remembers the engine's last reply headers, as official clients check some of them.
type headerSpy struct {
	next         http.RoundTripper
	header       atomic.Pointer[http.Header]
	unauthorized atomic.Pointer[http.Header]
}

func (s *headerSpy) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := s.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	header := res.Header
	if res.StatusCode < http.StatusMultipleChoices || s.header.Load() == nil {
		s.header.Store(&header)
	}
	if res.StatusCode == http.StatusUnauthorized {
		s.unauthorized.Store(&header)
	}
	return res, nil
}

func (s *headerSpy) last() http.Header {
	if header := s.header.Load(); header != nil {
		return *header
	}
	return nil
}

func (s *headerSpy) challenge() []string {
	if header := s.unauthorized.Load(); header != nil {
		return header.Values("WWW-Authenticate")
	}
	return nil
}
