package proxy

import (
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

const plainJSON = "application/json; charset=UTF-8"

// response is a reply of the proxy's own, or else a request that the engine is to answer.
type response struct {
	status   int
	header   http.Header // the engine's, if the reply is one that was held
	body     []byte
	upstream *http.Request
	failure  *failure // of the request as a whole
}

func (x *exchange) pass() response { return response{upstream: x.r} }

// passTo passes the request on under another address.
func (x *exchange) passTo(escapedPath, query string) response {
	r := x.r.Clone(x.r.Context())
	r.URL.Path, _ = url.PathUnescape(escapedPath) // it was escaped here
	r.URL.RawPath, r.URL.RawQuery = escapedPath, query
	return response{upstream: r}
}

// passAsSent passes on a request whose body has been read, still compressed if it was.
func (x *exchange) passAsSent(escapedPath string) response {
	res := x.passTo(escapedPath, x.r.URL.RawQuery)
	setBody(res.upstream, x.sent)
	return res
}

// withBody returns the client's request with another address and body.
func (x *exchange) withBody(escapedPath, query string, body []byte) *http.Request {
	r := x.passTo(escapedPath, query).upstream
	setBody(r, body)
	r.Header.Del("Content-Encoding")
	return r
}

// asPost is withBody for a request of the proxy's own, whatever the client's method was.
func (x *exchange) asPost(escapedPath, query string, body []byte) *http.Request {
	r := x.withBody(escapedPath, query, body)
	r.Method = http.MethodPost
	r.Header.Set("Content-Type", "application/json")
	if accept := r.Header.Get("Accept"); strings.HasPrefix(accept, "application/vnd.") {
		r.Header.Set("Content-Type", accept) // Elasticsearch wants both or neither to name a version
	}
	return r
}

func setBody(r *http.Request, body []byte) {
	r.Body = io.NopCloser(&net.Buffers{body}) // it lets go of what has been read, although the request lives until its reply is sent
	r.ContentLength = int64(len(body))
	r.TransferEncoding, r.GetBody = nil, nil
}

// fail answers a request as a whole with an error.
func (x *exchange) fail(err error) response {
	f := x.failureOf(err)
	x.noteRefusal(f, 1)
	x.keepRoom(0)
	if f.mayResend() {
		x.discardBody()
	}
	return x.failureResponse(f)
}

func (x *exchange) failureResponse(f *failure) response {
	// Some clients wait for this header before they send credentials.
	if f.status == http.StatusUnauthorized && x.caller != nil {
		x.w.Header()["Www-Authenticate"] = x.caller.transport.challenge()
	}
	if x.tracesErrors() {
		f = f.withTrace()
	}
	return response{status: f.status, body: f.body(), failure: f}
}

func (x *exchange) tracesErrors() bool {
	return x.route.params.Has("error_trace") && x.route.params.Get("error_trace") != "false"
}

// speaksTypes reports whether the engine would read and write mapping types in this request.
func (x *exchange) speaksTypes() (bool, error) {
	if x.asksForVersion7() {
		return true, nil
	}
	return x.engineHasTypes()
}

func (x *exchange) asksForVersion7() bool {
	accept := x.r.Header.Get("Accept")
	return strings.Contains(accept, "vnd.elasticsearch") && strings.Contains(accept, "compatible-with=7")
}

func (x *exchange) engineHasTypes() (hasTypes bool, err error) {
	if x.caller.unusable != nil {
		return false, nil
	}
	ctx := x.r.Context()
	err = x.retry(ctx, func() (err error) {
		hasTypes, err = x.caller.hasTypes.Get(ctx, "")
		return err
	})
	if fault.Classify(err).Transient() {
		return false, err
	}
	return hasTypes, nil // a caller that may not ask will hear of that from its actions
}

func (x *exchange) send(res response) {
	x.sent = nil
	if res.upstream != nil {
		x.w.onReply = func() { x.keepRoom(0) }
		x.upstream.ServeHTTP(x.w, res.upstream)
		return
	}
	if res.failure != nil && res.failure.isAway {
		x.w.hangUp() // as the engine has done, and every client is ready for that
	}
	x.keepRoom(len(res.body))
	if res.header != nil {
		maps.Copy(x.w.Header(), res.header)
	} else {
		x.setHeaders()
		x.w.Header().Set("Content-Length", strconv.Itoa(len(res.body)))
	}
	if x.mustBreakOff(res) {
		_ = fault.Sleep(x.r.Context(), time.Second)                       // rsyslog sends again with no pause of its own
		x.w.Header().Set("Content-Length", strconv.Itoa(len(res.body)+1)) // the server closes the connection when that byte stays out
	}
	x.w.WriteHeader(res.status)
	_, _ = x.w.Write(res.body) // nobody is left to tell
}

// mustBreakOff reports whether the client might take a whole reply for success. rsyslog 8.2302 ignores the status,
// drops the items that have failed, and retries only a broken connection. It is known by sending no User-Agent.
func (x *exchange) mustBreakOff(res response) bool {
	isWrite := x.route.kind == bulk || x.route.kind == write
	return isWrite && res.failure != nil && (res.failure.mayResend() || res.failure.reason == reasonUnknown) && x.r.UserAgent() == ""
}

// setHeaders gives a reply of the proxy's own the headers that the engine's has.
func (x *exchange) setHeaders() {
	header, accept := x.w.Header(), x.r.Header.Get("Accept")
	header.Set("Content-Type", plainJSON)
	if strings.HasPrefix(accept, "application/vnd.") && strings.Contains(accept, "+json") && !strings.Contains(accept, ",") {
		header.Set("Content-Type", accept)
	}
	if id := x.r.Header.Get("X-Opaque-Id"); id != "" {
		header.Set("X-Opaque-Id", id)
	}
	if x.caller == nil {
		return
	}
	for _, name := range []string{"X-Elastic-Product", "X-OpenSearch-Version"} {
		if value := x.caller.transport.last().Get(name); value != "" {
			header.Set(name, value)
		}
	}
}

// replyWriter notes the status, and gives up on a client that stops reading.
type replyWriter struct {
	http.ResponseWriter
	status  int
	onReply func()
	copyTo  io.Writer // if set, it gets the body too
}

func (w *replyWriter) WriteHeader(status int) {
	if status >= http.StatusOK && w.onReply != nil {
		w.onReply()
	}
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(clientTimeout))
	if w.copyTo != nil {
		_, _ = w.copyTo.Write(p)
	}
	return w.ResponseWriter.Write(p)
}

// statusHungUp counts a request that got no reply.
const statusHungUp = 0

// hangUp closes the connection, and does not return.
func (w *replyWriter) hangUp() {
	w.status = statusHungUp
	panic(http.ErrAbortHandler)
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
