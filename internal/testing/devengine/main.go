// Devengine starts a throwaway engine, prints its URL, and keeps it up until it is interrupted.
// Package devcluster says where the engine comes from.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/internal/testing/memengine"
)

var (
	port     = flag.Int("port", 9200, "the port to serve on loopback; 0 takes a free one")
	untilEOF = flag.Bool("until-eof", false, "also stop when standard input ends")
	standIn  = flag.Bool("or-stand-in", false, "serve an in-memory stand-in if no real engine is available")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	err := run()
	if err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if *untilEOF {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}

	// Listening first reports a taken port before the slow start.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()
	handler, stopEngine, err := start(ctx)
	if err != nil {
		return err
	}
	defer stopEngine()

	fmt.Printf("http://%s\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	err = server.Serve(listener)
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// start returns a handler that forwards to a new engine, whose own port is a random one.
func start(ctx context.Context) (_ http.Handler, stop func(), _ error) {
	log.Print("Looking for an engine. Starting one takes about 20 s, and the first time a download.")
	engine, err := devcluster.Start(ctx)
	if *standIn && errors.Is(err, devcluster.ErrUnavailable) {
		log.Printf("Using an in-memory stand-in, NOT a real engine, because: %v", err)
		forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "stand-in"})
		forward.Transport = memengine.New().Transport()
		return forward, func() {}, nil
	}
	if err != nil {
		return nil, nil, err
	}
	target, err := url.Parse(engine.URL)
	if err != nil {
		engine.Stop()
		return nil, nil, err
	}
	log.Printf("Using a real engine: %s.", engine.Origin)
	return httputil.NewSingleHostReverseProxy(target), engine.Stop, nil
}
