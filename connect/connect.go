package connect

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/fault"
)

// Performer sends a request whose URL has only a path and a query, to a node of its own choice.
// *opensearch.Client, *elasticsearch.Client and *elasticsearch.TypedClient are Performers,
// and so is the Client field of an *opensearchapi.Client.
type Performer interface {
	Perform(*http.Request) (*http.Response, error)
}

// Client returns a client for the registry and lock packages that sends every request through p,
// with p's nodes, credentials, signing and instrumentation.
func Client(p Performer) *elastic.Client {
	client, err := newClient("http://client.invalid", func(req *http.Request) (*http.Response, error) {
		req.URL.Scheme, req.URL.Host, req.Host = "", "", ""
		return p.Perform(req)
	})
	if err != nil {
		panic(err) // the options are constant
	}
	return client
}

// Transport returns a client for the registry and lock packages that sends every request to the engine
// at address through transport, or through [http.DefaultTransport] if that is nil.
// A user and password in address are sent as basic auth.
func Transport(address string, transport http.RoundTripper) (*elastic.Client, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		// The text is not repeated, as it may hold a password.
		return nil, fault.Public(errors.New("connect: the address must look like http://host:9200 or https://host:9200"))
	}
	if transport == nil {
		transport = http.DefaultTransport
	}
	return newClient(address, transport.RoundTrip)
}

func newClient(address string, send sendOnce) (*elastic.Client, error) {
	return elastic.NewSimpleClient(elastic.SetURL(address), elastic.SetHttpClient(&http.Client{
		Transport:     send,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // a resend too
	}))
}
