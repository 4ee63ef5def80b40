package proxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// caller is all that belongs to one set of credentials, so no batch or cached answer crosses to another.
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
	transport *callerTransport
	store     *store.Store // for claims of what was observed
	sightings sightings
	// unusable is why the caller cannot open the registry. It then has no guard, and can use only uncovered indices.
	unusable error
}

// callers keeps the most recent ones. An idle guard holds no goroutine, so an evicted one is just dropped.
type callers struct {
	config  Config
	metrics *metrics
	recent  *lru.Cache[[sha256.Size]byte, *caller]
	// scopes are the registry's, as any caller last read them.
	scopes atomic.Pointer[datedScopes]
}

type datedScopes struct {
	scope.List
	at time.Time
}

func newCallers(config Config, m *metrics) (*callers, error) {
	recent, err := lru.New[[sha256.Size]byte, *caller](config.MaxCallers)
	if err != nil {
		return nil, fmt.Errorf("the number of callers: %w", err)
	}
	options := prometheus.GaugeOpts{Name: "createonce_callers", Help: "Distinct credentials that have a guard."}
	m.registry.MustRegister(prometheus.NewGaugeFunc(options, func() float64 { return float64(recent.Len()) }))
	return &callers{config: config, metrics: m, recent: recent}, nil
}

func (c *callers) noteScopes(scopes scope.List) {
	c.scopes.Store(&datedScopes{scopes, time.Now()})
	c.metrics.noteScopes(scopes)
}

func (c *callers) get(ctx context.Context, id identity) (*caller, error) {
	key := id.key()
	if known, ok := c.recent.Get(key); ok {
		return known, nil
	}
	opened, err := c.open(ctx, &callerTransport{identity: id, next: c.config.Transport})
	if err != nil {
		return nil, err
	}
	opened.key = key
	if opened.unusable != nil {
		return opened, nil // it is not kept, so a new grant or registry counts at once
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

// openOwn opens the registry as the proxy itself.
func (c *callers) openOwn(ctx context.Context) (*caller, error) {
	return c.open(ctx, &callerTransport{next: cmp.Or(c.config.OwnTransport, c.config.Transport)})
}

func (c *callers) open(ctx context.Context, transport *callerTransport) (*caller, error) {
	client, err := c.config.Client(transport)
	if err != nil {
		return nil, err
	}
	reg, err := registry.Open(ctx, client, c.config.Registry)
	if es.HasStatus(err, http.StatusUnauthorized) {
		return nil, challenged{err, transport.challenge()}
	}
	opened := &caller{client: es.New(client), registry: reg, transport: transport}
	opened.pipelines = pipeline.New(opened.client, c.config.Guard.RetryFor, slog.New(slog.DiscardHandler)) // the guard says what the role may not see
	opened.targets = newTargets(func(ctx context.Context, asked []string) (map[string]*target, error) {
		return opened.resolve(ctx, asked, c.coverageFor)
	})
	switch {
	case fault.Classify(err).Transient():
		return nil, registryFault{err}
	case err != nil:
		opened.unusable = registryFault{err}
		return opened, nil
	}
	c.noteScopes(reg.Scopes())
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
	if c.config.Observe {
		opened.store = driver.New(reg, driver.Defaults()).Store()
	}
	opened.guard, err = guard.New(reg, c.config.Guard)
	return opened, err
}

// coverage is what the registry covers.
type coverage struct {
	scopes   scope.List
	unusable error // why no covered index can be served
}

// borrowedLifetime is how long one caller's reading of the scopes serves another, who may not read the registry.
const borrowedLifetime = 10 * time.Second

// coverageFor reads the scopes afresh. While there is no registry to read, those that were last read let
// the uncovered indices work.
func (c *callers) coverageFor(ctx context.Context, asker *caller) (coverage, error) {
	unusable := asker.unusable
	if unusable == nil {
		fresh, err := registry.Open(ctx, asker.registry.Client(), c.config.Registry)
		switch {
		case err == nil && fresh.Alias() == asker.registry.Alias():
			c.noteScopes(fresh.Scopes())
			return coverage{scopes: fresh.Scopes()}, nil
		case err == nil:
			c.noteScopes(fresh.Scopes())
			err = fmt.Errorf("%w: it was replaced", registry.ErrNotReady)
		case fault.Classify(err).Transient(), es.HasStatus(err, http.StatusUnauthorized):
			return coverage{}, registryFault{err}
		}
		unusable = registryFault{err}
		c.forget(asker)
	}
	last := c.lastScopes(ctx)
	if last == nil || es.HasStatus(unusable, http.StatusForbidden) && time.Since(last.at) > borrowedLifetime {
		return coverage{}, unusable
	}
	return coverage{last.List, unusable}, nil
}

// lastScopes is for a caller that cannot read them. The proxy's own credentials may.
func (c *callers) lastScopes(ctx context.Context) *datedScopes {
	if c.config.OwnTransport != nil {
		_, _ = c.openOwn(ctx) // which notes the scopes
	}
	return c.scopes.Load()
}

// derivesIDs reports whether some scope gives an ID to a document that has none.
func (c *callers) derivesIDs(ctx context.Context, asker *caller) (bool, error) {
	if asker.unusable == nil {
		state, err := asker.registry.State(ctx)
		if err == nil {
			return scope.List(state.Scopes).DeriveIDs(), nil
		}
		if fault.Classify(err).Transient() {
			return false, registryFault{err}
		}
	}
	// If nobody may read the scopes, a write with no ID passes, as it does under a scope with no --id-hash.
	last := c.lastScopes(ctx)
	return last != nil && last.DeriveIDs(), nil
}

// probeRegistry returns the engine's answer to a read of the registry, which needs no further privilege.
func (c *caller) probeRegistry(ctx context.Context) (gjson.Result, error) {
	reply, err := c.client.Do(ctx, es.Request{
		Method: http.MethodPost, Path: es.Path(c.registry.Alias(), "_mget"), Params: url.Values{"_source": {"false"}}, Body: `{"ids":["probe"]}`,
		Patience: es.LookUpPatience,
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
