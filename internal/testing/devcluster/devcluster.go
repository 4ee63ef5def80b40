// Package devcluster provides a real engine for tests and examples. It tries, in order:
//
//  1. the URL in CREATEONCE_TEST_URL;
//  2. a container, if Docker answers, of the image in CREATEONCE_TEST_IMAGE or else of OpenSearch;
//  3. OpenSearch from conda-forge, through micromamba, mamba or conda.
//
// CREATEONCE_TEST_VERSION chooses the version of OpenSearch. Whatever it starts listens on loopback only.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/fault"
)

// ErrUnavailable means that this machine has no way to provide an engine.
var ErrUnavailable = errors.New("no engine is available")

const startTimeout = 3 * time.Minute

// Engine is a running engine.
type Engine struct {
	URL    string
	Origin string // where it came from, for people
	stop   func()
}

// Start provides an engine. The first start from conda-forge downloads about 400 MB.
func Start(ctx context.Context) (*Engine, error) {
	if url := os.Getenv("CREATEONCE_TEST_URL"); url != "" {
		return &Engine{URL: url, Origin: "CREATEONCE_TEST_URL", stop: func() {}}, nil
	}
	image := os.Getenv("CREATEONCE_TEST_IMAGE")
	engine, dockerErr := startContainer(ctx, cmp.Or(image, "opensearchproject/opensearch:"+version()))
	if dockerErr == nil || image != "" { // another engine must not pass for the one asked for
		return engine, dockerErr
	}
	cluster, err := StartCluster(ctx, 1)
	if errors.Is(err, ErrUnavailable) {
		return nil, fmt.Errorf("CREATEONCE_TEST_URL is not set; %w; %w", dockerErr, err)
	}
	if err != nil {
		return nil, err
	}
	return &Engine{URL: cluster.Nodes[0].URL, Origin: "OpenSearch " + version() + " from conda-forge", stop: cluster.Stop}, nil
}

// Stop ends an engine that Start started, and deletes its data.
func (e *Engine) Stop() { e.stop() }

// Client returns a client for url that neither sniffs nor runs in the background.
func Client(url string) (*elastic.Client, error) {
	const idleConnections = 128
	transport := &http.Transport{MaxIdleConnsPerHost: idleConnections, DisableCompression: true}
	return elastic.NewSimpleClient(elastic.SetURL(url), elastic.SetHttpClient(&http.Client{Transport: transport}))
}

func version() string { return cmp.Or(os.Getenv("CREATEONCE_TEST_VERSION"), "2.19.1") }

// awaitHealth polls until the cluster's health meets the query, or exited is closed.
func awaitHealth(ctx context.Context, url, query string, exited <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/_cluster/health?timeout=2s&"+query, nil)
	if err != nil {
		return err
	}
	req.Close = true
	for {
		if res, err := http.DefaultClient.Do(req); err == nil {
			_ = res.Body.Close()
			if res.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-exited:
			return fmt.Errorf("the engine at %s exited", url)
		default:
		}
		if err := fault.Sleep(ctx, 250*time.Millisecond); err != nil {
			return fmt.Errorf("the engine at %s did not become healthy: %w", url, err)
		}
	}
}
