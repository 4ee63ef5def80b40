package proxy

// This file carries a client's headers to the requests that the proxy makes for it.

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
)

var (
	// framing headers describe one HTTP message, and mean nothing in another. The OpenTelemetry Collector sends the last two with each bulk.
	framing = regexp.MustCompile(`^(Accept|Content-|Proxy-|(Connection|Keep-Alive|Expect|Te|Trailer|Transfer-Encoding|Upgrade)$|` +
		`X-Elastic-(Event-Count|Uncompressed-Request-Length)$)`)
	// labels describe a request for logs and traces. Requests that differ only in these share batches.
	labels = regexp.MustCompile(`(?i)trace|request-?id|correlation|opaque|baggage|` +
		`^(x-b3-|sec-|x-forwarded-(host|port|proto)$|x-elastic-(client-meta|product-origin)$|(b3|date|via|user-agent)$)`)
	// addresses say where a request comes from. An engine can go by them only together with a header such as X-Proxy-User.
	addresses = regexp.MustCompile(`^(X-Forwarded-For|X-Real-Ip|Forwarded)$`)
)

// isCredential takes any header that it does not know for one, as the engine's ways to authenticate can be configured.
func isCredential(name string) bool { return !framing.MatchString(name) && !labels.MatchString(name) }

// identity is what all requests of one caller have in common.
type identity struct {
	credentials http.Header
	// compresses keeps bulks as small on the wire as the client's own, since a gateway may limit that size.
	compresses bool
}

func identityOf(header http.Header) identity {
	id := identity{credentials: http.Header{}, compresses: header.Get("Content-Encoding") != ""}
	for name, values := range header {
		if isCredential(name) {
			id.credentials[name] = values
		}
	}
	// Otherwise each host behind a load balancer would be a caller of its own, and share no batch.
	isUnusual := func(name string) bool { return name != "Authorization" && !addresses.MatchString(name) }
	if !slices.ContainsFunc(slices.Collect(maps.Keys(id.credentials)), isUnusual) {
		maps.DeleteFunc(id.credentials, func(name string, _ []string) bool { return addresses.MatchString(name) })
	}
	return id
}

func (id identity) key() [sha256.Size]byte {
	var text bytes.Buffer
	_ = id.credentials.Write(&text) // in order of their names
	if id.compresses {
		text.WriteByte(0)
	}
	return sha256.Sum256(text.Bytes())
}

// noteForwarding adds the client's address to a list of forwarders, as any proxy in such a chain does.
func noteForwarding(r *http.Request) {
	earlier := r.Header.Values("X-Forwarded-For")
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil && len(earlier) > 0 {
		r.Header.Set("X-Forwarded-For", strings.Join(earlier, ", ")+", "+host)
	}
}

type clientHeaderKey struct{}

// withLabels makes the requests that are sent under ctx carry the client's labels. A shared batch has those of its first client.
func withLabels(ctx context.Context, header http.Header) context.Context {
	return context.WithValue(ctx, clientHeaderKey{}, header)
}

// callerTransport sends requests as one caller. It remembers the engine's last reply headers, as official clients check some of them.
type callerTransport struct {
	identity
	next         http.RoundTripper
	header       atomic.Pointer[http.Header]
	unauthorized atomic.Pointer[http.Header]
}

func (t *callerTransport) RoundTrip(original *http.Request) (*http.Response, error) {
	req := original.Clone(original.Context())
	maps.Copy(req.Header, t.credentials)
	clientHeader, _ := req.Context().Value(clientHeaderKey{}).(http.Header)
	for name, values := range clientHeader {
		if labels.MatchString(name) {
			req.Header[name] = values
		}
	}
	const worthCompressing = 4 << 10
	if t.compresses && req.ContentLength > worthCompressing {
		compress(req)
	}
	res, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	header := res.Header
	if res.StatusCode < http.StatusMultipleChoices || t.header.Load() == nil {
		t.header.Store(&header)
	}
	if res.StatusCode == http.StatusUnauthorized {
		t.unauthorized.Store(&header)
	}
	return res, nil
}

// compress is for a body that is in memory, so nothing here can fail.
func compress(req *http.Request) {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.DefaultCompression)
	_, _ = io.Copy(writer, req.Body)
	_ = writer.Close()
	setBody(req, compressed.Bytes())
	req.Header.Set("Content-Encoding", "gzip")
}

func (t *callerTransport) last() http.Header {
	if header := t.header.Load(); header != nil {
		return *header
	}
	return nil
}

func (t *callerTransport) challenge() []string {
	if header := t.unauthorized.Load(); header != nil {
		return header.Values("WWW-Authenticate")
	}
	return nil
}
