package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/proxy"
	"github.com/createonce/createonce/upkeep"
)

type serveCommand struct {
	Listen        string `default:"127.0.0.1:9280" placeholder:"ADDR" help:"Address for clients (default ${default})."`
	MetricsListen string `placeholder:"ADDR" help:"Address for /metrics, /healthz and /readyz."`
	TLSCertFile   string `name:"tls-cert-file" and:"tls" placeholder:"FILE" help:"PEM certificate with which to serve TLS."`
	TLSKeyFile    string `name:"tls-key-file" and:"tls" placeholder:"FILE" help:"PEM key of that certificate."`

	Identity identityFlags `embed:""`

	Observe     bool          `help:"Change no request and no reply. Claim what is written, and count and log what would have been stopped, moved or refused."`
	OnDuplicate string        `enum:"conflict,skip,verify" default:"conflict" help:"Answer a duplicate create with the engine's 409 (conflict), with success (skip), or with 409 if its content is the same and 400 if not (verify)."`
	RetryFor    time.Duration `default:"10s" help:"How long a pending or throttled item is retried before it is answered with 429."`
	Guard       guardFlags    `embed:"" group:"Guard"`

	MaxBodyBytes     int64 `group:"Limits" default:"104857600" help:"Answer a larger write, after decompression, with 413."`
	MaxInFlightBytes int64 `group:"Limits" default:"536870912" help:"Answer with 429 while this much work is under way. An action counts as 1 KiB more than its text."`
	MaxCallers       int   `group:"Limits" default:"256" help:"How many distinct credentials keep a guard and its caches."`
	Concurrency      int   `group:"Limits" placeholder:"N" help:"Batches under way at once for each index and caller (4)."`
	BatchSize        int   `group:"Limits" placeholder:"N" help:"Documents in a batch (2000)."`
}

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
	idleTimeout    = 5 * time.Minute
)

func (c *serveCommand) Run(ctx context.Context, env *environment) error {
	logger := env.logger()
	callers, own, err := c.Identity.upstreams(env.connection)
	if err != nil {
		return err
	}
	p, err := c.proxy(env, callers, own, logger)
	if err != nil {
		return err
	}
	limitMemory(c.MaxInFlightBytes)
	var secure *tls.Config
	if c.TLSCertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCertFile, c.TLSKeyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	go p.Start(ctx)
	defer startUpkeep(ctx, own, env.registry, upkeep.Config{Logger: logger, OnRound: p.NoteUpkeep, TrustRole: c.Guard.Role.TrustRole})()
	failed := make(chan error, 2)
	start := func(what, address string, handler http.Handler, secure *tls.Config) (*http.Server, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		if secure != nil {
			listener = tls.NewListener(listener, secure)
		}
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes, IdleTimeout: idleTimeout,
			ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		}
		go func() { failed <- server.Serve(listener) }()
		logger.Info("serving "+what, "address", listener.Addr().String())
		return server, nil
	}
	if c.MetricsListen != "" {
		observer, err := start("metrics", c.MetricsListen, p.Monitor(ctx), nil)
		if err != nil {
			return err
		}
		defer func() { _ = observer.Close() }()
	}
	server, err := start("clients", c.Listen, p, secure)
	if err != nil {
		return err
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	logger.Info("finishing the requests under way")
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*c.RetryFor)
	defer cancel()
	if err := errors.Join(server.Shutdown(draining), p.Close(draining)); err != nil {
		return exit{exitUnfinished, fmt.Errorf("some requests were cut off: %w", err)}
	}
	return nil
}

// limitMemory makes the collector work harder before garbage takes the process past its stated bound,
// unless the operator has set a limit.
func limitMemory(inFlightBytes int64) {
	const base = 24 << 20
	if os.Getenv("GOMEMLIMIT") == "" && inFlightBytes < math.MaxInt64/5 {
		debug.SetMemoryLimit(base + inFlightBytes*5/2)
	}
}

func (c *serveCommand) proxy(env *environment, up upstream, own ownClient, logger *slog.Logger) (*proxy.Proxy, error) {
	switch {
	case len(up.urls) > 1:
		return nil, errors.New("serve takes one --url; name a load balancer, or run a proxy for each node")
	case c.Concurrency < 0 || c.BatchSize < 0:
		return nil, errors.New("--concurrency and --batch-size must be positive")
	case c.RetryFor <= c.Guard.Grace || c.Guard.Grace < 0:
		return nil, errors.New("--retry-for must be longer than --grace, which must be positive")
	}
	config := c.Guard.config(c.RetryFor)
	config.Concurrency, config.BatchSize = c.Concurrency, c.BatchSize
	return proxy.New(proxy.Config{
		Upstream: up.urls[0], Transport: up.transport, TransportHoldsBodies: env.connection.AWSSigV4 && c.Identity.OwnIdentity,
		OwnTransport: own.transport, Observe: c.Observe,
		Client: func(transport http.RoundTripper) (*elastic.Client, error) { return up.client("", transport) }, Registry: env.registry, Guard: config,
		Duplicates: proxy.Duplicates(c.OnDuplicate), OwnIdentity: c.Identity.OwnIdentity,
		MaxBodyBytes: c.MaxBodyBytes, MaxInFlightBytes: c.MaxInFlightBytes, MaxCallers: c.MaxCallers, Logger: logger,
	})
}
