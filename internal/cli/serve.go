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
	Listen        string `default:"${listen}" placeholder:"ADDR" help:"Address for clients (default ${default})."`
	MetricsListen string `default:"${metrics_listen}" placeholder:"ADDR" help:"Address for /metrics, /healthz and /readyz."`
	TLSCertFile   string `name:"tls-cert-file" and:"tls" placeholder:"FILE" help:"PEM certificate with which to serve TLS."`
	TLSKeyFile    string `name:"tls-key-file" and:"tls" placeholder:"FILE" help:"PEM key of that certificate."`

	UnreadyFor *time.Duration `placeholder:"7s" help:"How long to go on serving after SIGTERM, while /readyz fails. The default is 7s with --metrics-listen, and else 0s."`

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

// The default addresses. The Dockerfile sets others at link time, because a variable would override --config.
var (
	defaultListen        = "127.0.0.1:9280"
	defaultMetricsListen = ""
)

func (c *serveCommand) Run(ctx context.Context, env *environment) error {
	hangUps, stopCatching := catchHangUps()
	defer stopCatching()
	wasTerminated := noteTermination()
	defer wasTerminated()

	logger := env.logger()
	callers, own, engineFiles, err := c.Identity.upstreams(env.connection)
	if err != nil {
		return err
	}
	p, err := c.proxy(env, callers, own, logger)
	if err != nil {
		return err
	}
	limitMemory(c.MaxInFlightBytes)
	reloaders := []*reloader{engineFiles}
	var secure *tls.Config
	if c.TLSCertFile != "" {
		var certificateFiles *reloader
		secure, certificateFiles, err = serverTLS(c.TLSCertFile, c.TLSKeyFile)
		if err != nil {
			return err
		}
		reloaders = append(reloaders, certificateFiles)
	}
	go watch(ctx, logger, hangUps, reloaders...)
	go p.Start(ctx)
	defer startUpkeep(ctx, own, env.registry, upkeep.Config{Logger: logger, OnRound: p.NoteUpkeep, TrustRole: c.Guard.Role.TrustRole})()

	// The clients' port is bound first, so that /readyz never speaks for one that is closed.
	clients, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer clients.Close()
	failed := make(chan error, 2)
	start := func(what string, listener net.Listener, handler http.Handler) *http.Server {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes, IdleTimeout: idleTimeout,
			ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		}
		go func() { failed <- server.Serve(listener) }()
		logger.Info("serving "+what, "address", listener.Addr().String())
		return server
	}
	if c.MetricsListen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.MetricsListen)
		if err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
		monitor := start("metrics", listener, p.Monitor(ctx))
		defer func() { _ = monitor.Close() }()
	}
	if secure != nil {
		clients = tls.NewListener(clients, secure)
	}
	server := start("clients", clients, closingAfter(ctx, p))
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	if wait := c.unreadyFor(); wasTerminated() && wait > 0 {
		logger.Info("unready, and serving until load balancers have noticed", "for", wait.String())
		time.Sleep(wait)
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
	case c.unreadyFor() < 0:
		return nil, errors.New("--unready-for must not be negative")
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
