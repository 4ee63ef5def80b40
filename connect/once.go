package connect

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

var errResend = errors.New("the request was sent, and then the client tried to send it again")

// marker tells our request from others that a transport makes with its context, such as one for a token.
const marker = "X-Createonce-Once"

// sendOnce is a transport that fails a request if the function beneath it resends that request.
// It hands the function a copy, which the function may change.
type sendOnce func(*http.Request) (*http.Response, error)

func (send sendOnce) RoundTrip(req *http.Request) (*http.Response, error) {
	// Other reads are not exempt: a repeated scroll would skip a page.
	if req.Method == http.MethodGet || req.Method == http.MethodHead {
		return send(req.Clone(req.Context()))
	}
	body, err := readBody(req)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(req.Context())
	w := &watch{cancel: cancel}
	res, err := send(w.attach(ctx, req, body))
	if w.resent.Load() {
		err = errResend // whatever the last attempt says, the first may have taken effect
	}
	if err != nil {
		if res != nil && res.Body != nil {
			_ = res.Body.Close()
		}
		cancel()
		return nil, err
	}
	res.Body = cancelOnClose{res.Body, cancel}
	return res, nil
}

// watch follows the attempts to send one request. An attempt that wrote nothing, as after a refused
// connection, may be repeated.
//
// It has two defences. The request's body cannot be had again once it has left, which stops a resend for
// certain. A transport that keeps its own copy, to compress it for example, is seen asking for another
// connection: that is cancelled, but may have left by then.
type watch struct {
	cancel context.CancelFunc

	traced   atomic.Bool // net/http lies beneath, so written can be trusted
	written  atomic.Bool
	bodyRead atomic.Bool
	resent   atomic.Bool
}

// attach returns a copy of the request that reports to w. It has a GetBody, or the client would supply its own.
func (w *watch) attach(ctx context.Context, original *http.Request, body []byte) *http.Request {
	req := original.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: w.connecting, WroteHeaderField: w.wroteHeader}))
	req.Header.Set(marker, "1")
	if len(body) == 0 {
		req.Body = http.NoBody
		return req
	}
	req.Body = watchedBody{bytes.NewReader(body), w}
	req.GetBody = func() (io.ReadCloser, error) {
		if w.mayHaveLeft() {
			// Loggers ask for the body too and ignore the error, so this is not yet a resend.
			return spentBody{}, errResend
		}
		return watchedBody{bytes.NewReader(body), w}, nil
	}
	return req
}

func readBody(req *http.Request) ([]byte, error) {
	if req.Body == nil {
		return nil, nil
	}
	defer req.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(req.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(req.Body)
	return body.Bytes(), err
}

func (w *watch) connecting(string) {
	w.traced.Store(true)
	if w.written.Load() {
		w.stop()
	}
}

func (w *watch) wroteHeader(name string, _ []string) {
	if strings.EqualFold(name, marker) && w.written.Swap(true) {
		w.stop()
	}
}

func (w *watch) stop() {
	w.resent.Store(true)
	w.cancel()
}

func (w *watch) mayHaveLeft() bool {
	if w.traced.Load() {
		return w.written.Load()
	}
	return w.bodyRead.Load()
}

type watchedBody struct {
	reader io.Reader
	watch  *watch
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watch.bodyRead.Store(true)
	return b.reader.Read(p)
}

func (watchedBody) Close() error { return nil }

type spentBody struct{}

func (spentBody) Read([]byte) (int, error) { return 0, errResend }
func (spentBody) Close() error             { return nil }

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
