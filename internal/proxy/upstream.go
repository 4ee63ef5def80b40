package proxy

// This file sends a client's own request to the engine.

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"sync"

	"github.com/createonce/createonce/internal/es"
)

func (p *Proxy) newReverseProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			r.SetURL(p.config.Upstream)
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values := r.In.Header[name]; values != nil {
					r.Out.Header[name] = values
				}
			}
		},
		Transport:     p.config.Transport,
		FlushInterval: -1,
		BufferPool:    chunkPool{},
		ErrorLog:      slog.NewLogLogger(p.config.Logger.Handler(), slog.LevelWarn),
		ErrorHandler:  p.answerUnanswered,
	}
}

// answerUnanswered is for a request that the engine has not answered.
func (p *Proxy) answerUnanswered(w http.ResponseWriter, r *http.Request, err error) {
	err = es.TransportError(r.Context(), err)
	client, isClient := w.(*replyWriter)
	if !isClient {
		w.(*heldReply).err = err
		return
	}
	f := refuse(reasonAway, http.StatusBadGateway, err.Error())
	if r.Context().Err() == nil {
		p.noteRefusal(f, 1)
	}
	if errors.Is(err, es.ErrNoConnection) {
		client.hangUp()
	}
	w.Header().Set("Content-Type", plainJSON)
	w.WriteHeader(f.status)
	_, _ = w.Write(refuse(reasonAway, f.status, "the engine did not answer").body())
}

// fetch holds the engine's reply to a request, where pass would stream it.
func (x *exchange) fetch(r *http.Request) (_ response, err error) {
	// ReverseProxy panics if a reply breaks off, to break the client's too. This one is not the client's yet.
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // it panics with that very value
			err = es.TransportError(r.Context(), io.ErrUnexpectedEOF)
		} else if cause != nil {
			panic(cause)
		}
	}()
	r.Header.Del("Accept-Encoding")
	r.Header.Del("Expect")
	held := &heldReply{header: http.Header{}}
	x.upstream.ServeHTTP(held, r)
	return response{status: held.status, header: held.header, body: held.Bytes()}, held.err
}

type heldReply struct {
	bytes.Buffer
	header http.Header
	status int
	err    error
}

func (h *heldReply) Header() http.Header { return h.header }

func (h *heldReply) WriteHeader(status int) { h.status = status }

type chunk [32 << 10]byte

var spareChunks = sync.Pool{New: func() any { return new(chunk) }}

type chunkPool struct{}

func (chunkPool) Get() []byte { return spareChunks.Get().(*chunk)[:] }

func (chunkPool) Put(part []byte) { spareChunks.Put((*chunk)(part[:cap(part)])) }
