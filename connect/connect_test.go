package connect_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"
	"github.com/olivere/elastic/v7"
	"github.com/opensearch-project/opensearch-go/v4/opensearchtransport"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/connect"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

var write = es.Request{Method: http.MethodPost, Path: "/_bulk", Body: "{}\n", Lines: true}

// flaky fails the first request that reaches it, and counts those that arrive whole.
func flaky(t *testing.T, fail http.HandlerFunc) (*url.URL, *atomic.Int32) {
	var arrived atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := io.ReadAll(r.Body)
		if err == nil && r.URL.Path == write.Path && arrived.Add(1) == 1 {
			fail(w, r)
		}
	}))
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	return address, &arrived
}

func badGateway(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func throughElastic(t *testing.T, urls []*url.URL, options ...elastictransport.Option) *elastic.Client {
	transport, err := elastictransport.NewClient(append(options, elastictransport.WithURLs(urls...))...)
	require.NoError(t, err)
	return connect.Client(transport)
}

func throughOpenSearch(t *testing.T, config opensearchtransport.Config) *elastic.Client {
	transport, err := opensearchtransport.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	return connect.Client(transport)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// twice sends each request a second time, from a copy of its own.
func twice(req *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(req.Body)
	send := func() (*http.Response, error) {
		attempt := req.Clone(req.Context())
		attempt.Body = io.NopCloser(bytes.NewReader(body))
		return http.DefaultTransport.RoundTrip(attempt)
	}
	first, err := send()
	if err == nil {
		_ = first.Body.Close()
	}
	return send()
}

// untraced hides net/http, as a transport that is built on another library does.
func untraced(req *http.Request) (*http.Response, error) {
	return http.DefaultTransport.RoundTrip(req.WithContext(context.Background()))
}

func TestAResendIsAnUnknownOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		client    func(*testing.T, []*url.URL) *elastic.Client
		prevented bool
	}{
		"go-elasticsearch": {prevented: true, client: func(t *testing.T, urls []*url.URL) *elastic.Client {
			return throughElastic(t, urls)
		}},
		"go-elasticsearch, logging": {prevented: true, client: func(t *testing.T, urls []*url.URL) *elastic.Client {
			//nolint:staticcheck // This is the logger that reads bodies.
			return throughElastic(t, urls, elastictransport.WithLogger(&elastictransport.TextLogger{Output: io.Discard, EnableRequestBody: true}))
		}},
		"go-elasticsearch, without net/http": {prevented: true, client: func(t *testing.T, urls []*url.URL) *elastic.Client {
			return throughElastic(t, urls, elastictransport.WithTransport(roundTripper(untraced)))
		}},
		"go-elasticsearch, compressing": {client: func(t *testing.T, urls []*url.URL) *elastic.Client {
			return throughElastic(t, urls, elastictransport.WithCompression())
		}},
		"opensearch-go": {prevented: true, client: func(t *testing.T, urls []*url.URL) *elastic.Client {
			return throughOpenSearch(t, opensearchtransport.Config{URLs: urls})
		}},
		"opensearch-go, compressing": {client: func(t *testing.T, urls []*url.URL) *elastic.Client {
			return throughOpenSearch(t, opensearchtransport.Config{URLs: urls, CompressRequestBody: true})
		}},
		"a transport that repeats": {client: func(t *testing.T, urls []*url.URL) *elastic.Client {
			client, err := connect.Transport(urls[0].String(), roundTripper(twice))
			require.NoError(t, err)
			return client
		}},
	} {
		for failure, fail := range map[string]http.HandlerFunc{"502": badGateway, "hang-up": hangUp} {
			t.Run(name+"/"+failure, func(t *testing.T) {
				address, arrived := flaky(t, fail)
				_, err := es.New(c.client(t, []*url.URL{address})).Do(t.Context(), write)
				require.Equal(t, fault.Unknown, fault.Classify(err), err)
				if c.prevented {
					require.EqualValues(t, 1, arrived.Load())
				}
			})
		}
	}
}

func TestARequestThatNeverLeftGoesToTheNextNode(t *testing.T) {
	down := httptest.NewServer(nil)
	defer down.Close()
	up, arrived := flaky(t, func(http.ResponseWriter, *http.Request) {})
	refused, err := url.Parse(down.URL)
	require.NoError(t, err)
	down.Close()
	client := es.New(throughElastic(t, []*url.URL{refused, up}))
	for range 2 { // whichever node comes first
		_, err = client.Do(t.Context(), write)
		require.NoError(t, err)
	}
	require.EqualValues(t, 2, arrived.Load())
}

func TestFetchingATokenIsNoResend(t *testing.T) {
	address, arrived := flaky(t, func(http.ResponseWriter, *http.Request) {})
	client, err := connect.Transport(address.String(), roundTripper(func(req *http.Request) (*http.Response, error) {
		ask, _ := http.NewRequestWithContext(req.Context(), http.MethodPost, address.String()+"/token", nil)
		token, err := http.DefaultClient.Do(ask)
		if err != nil {
			return nil, err
		}
		_ = token.Body.Close()
		return http.DefaultTransport.RoundTrip(req)
	}))
	require.NoError(t, err)
	_, err = es.New(client).Do(t.Context(), write)
	require.NoError(t, err)
	require.EqualValues(t, 1, arrived.Load())
}

func TestTransportTakesCredentialsAndFollowsNoRedirect(t *testing.T) {
	address, arrived := flaky(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		assert.Equal(t, "s3cr3t", password)
		http.Redirect(w, r, write.Path, http.StatusSeeOther)
	})
	address.User = url.UserPassword("user", "s3cr3t")
	client, err := connect.Transport(address.String(), nil)
	require.NoError(t, err)
	_, err = es.New(client).Do(t.Context(), write)
	require.True(t, es.HasStatus(err, http.StatusSeeOther), err)
	require.EqualValues(t, 1, arrived.Load())

	_, err = connect.Transport("user:s3cr3t@host:9200", nil)
	require.ErrorContains(t, err, "must look like")
	require.NotContains(t, err.Error(), "s3cr3t")
}

func TestTheLibraryLinksNoVendorsModule(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../guard/...", "../registry", "../resolver").Output()
	require.NoError(t, err)
	for pkg := range strings.Lines(string(out)) {
		require.NotRegexp(t, `^github.com/(elastic|opensearch-project|aws)/`, pkg)
	}
}
