package proxy

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/createonce/createonce/internal/es"
)

// Monitor serves /metrics, /healthz and /readyz. The proxy is not ready once draining has ended.
func (p *Proxy) Monitor(draining context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if draining.Err() != nil {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
			return
		}
		if err := p.ready(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return mux
}

// ready returns why writes would fail. Where the engine wants credentials and the proxy has none,
// it goes by what its clients' requests have met. An observer fails no write, whatever becomes of the registry.
func (p *Proxy) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if p.config.Observe {
		return nil
	}
	own, err := p.callers.openOwn(ctx)
	if err == nil {
		err = own.checkRegistry(ctx)
	}
	if es.HasStatus(err, http.StatusUnauthorized) || es.HasStatus(err, http.StatusForbidden) {
		return p.alarms.recentRegistryFault()
	}
	return err
}

// checkRegistry finds what opening a registry does not: that it is blocked, closed or without its shard.
func (c *caller) checkRegistry(ctx context.Context) error {
	if c.unusable != nil {
		return c.unusable
	}
	name := c.registry.Name()
	indices, err := es.Get[map[string]struct {
		Settings map[string]string `json:"settings"`
	}](ctx, c.client, es.Path(c.registry.Alias(), "_settings", "index.blocks.*"), url.Values{"flat_settings": {"true"}})
	if err != nil {
		return err
	}
	for _, index := range indices {
		for block, value := range index.Settings {
			if value == "true" {
				return fmt.Errorf("registry %q has %s set", name, block)
			}
		}
	}
	doc, err := c.probeRegistry(ctx)
	if refusal := doc.Get("error"); refusal.Exists() {
		return fmt.Errorf("registry %q cannot be read: %s: %s", name, refusal.Get("type").Str, refusal.Get("reason").Str)
	}
	return err
}
