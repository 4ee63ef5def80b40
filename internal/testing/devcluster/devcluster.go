// Package devcluster provides a real engine for tests and examples. It tries, in order:
//
//  1. the URL in CREATEONCE_TEST_URL;
//  2. a container, if Docker answers, of the image in CREATEONCE_TEST_IMAGE or else of the official one;
//  3. OpenSearch from conda-forge, or Elasticsearch's test distribution from Maven Central.
//
// CREATEONCE_TEST_VERSION chooses the version, and with it the product: 7 and above are Elasticsearch.
// CREATEONCE_TEST_SECURE=1 turns security on. Whatever it starts listens on loopback only.
package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/olivere/elastic/v7"
)

// ErrUnavailable means that this machine has no way to provide an engine.
var ErrUnavailable = errors.New("no engine is available")

const startTimeout = 3 * time.Minute

// Engine is a running engine.
type Engine struct {
	URL    string // with a superuser's credentials, if security is on
	Origin string // where it came from, for people
	stop   func()
	users  *fileUsers // nil if the engine's API can add users

	changingUsers sync.Mutex // spares the engine most conflicts
}

// Start provides an engine. The first start without Docker downloads up to 400 MB.
func Start(ctx context.Context) (*Engine, error) {
	url := os.Getenv("CREATEONCE_TEST_URL")
	if url != "" {
		return &Engine{URL: url, Origin: "CREATEONCE_TEST_URL", stop: func() {}}, nil
	}
	s := specFromEnvironment()
	image := os.Getenv("CREATEONCE_TEST_IMAGE")
	if image != "" { // another engine must not pass for the one asked for
		s.elasticsearch = strings.Contains(image, "elasticsearch")
		return startContainer(ctx, s, image)
	}
	engine, dockerErr := startContainer(ctx, s, s.image())
	if dockerErr == nil {
		return engine, nil
	}
	cluster, err := startCluster(ctx, s, 1)
	if errors.Is(err, ErrUnavailable) {
		return nil, fmt.Errorf("CREATEONCE_TEST_URL is not set; %w; %w", dockerErr, err)
	}
	if err != nil {
		return nil, err
	}
	node := cluster.Nodes[0]
	return &Engine{URL: node.URL, Origin: s.localOrigin(), stop: cluster.Stop, users: node.users}, nil
}

// Stop ends an engine that Start started, and deletes its data.
func (e *Engine) Stop() { e.stop() }

// Client returns a client for url that neither sniffs nor runs in the background.
func Client(url string) (*elastic.Client, error) {
	const idleConnections = 128
	transport := &http.Transport{MaxIdleConnsPerHost: idleConnections, DisableCompression: true}
	return elastic.NewSimpleClient(elastic.SetURL(url), elastic.SetHttpClient(&http.Client{Transport: transport}))
}

// call sends one request, and returns the body of a successful reply.
func call(ctx context.Context, method, url, body string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	reply, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s: %s: %s", method, req.URL.Path, res.Status, reply)
	}
	return string(reply), err
}

// await repeats a step until it succeeds, or exited is closed.
func await(ctx context.Context, exited <-chan struct{}, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := step(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return errors.New("the engine exited")
		case <-ctx.Done():
			return fmt.Errorf("the engine did not become ready: %w", err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func awaitHealth(ctx context.Context, url, query string, exited <-chan struct{}) error {
	return await(ctx, exited, func(ctx context.Context) error {
		_, err := call(ctx, http.MethodGet, url+"/_cluster/health?timeout=2s&"+query, "")
		return err
	})
}
