package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

// What a request and each of its actions weigh against the limit on work in flight, besides the body.
const (
	requestWeight = 64 << 10
	actionWeight  = 1 << 10
)

// clientTimeout is how long a client has to send a body that the proxy reads, and to take a reply.
const clientTimeout = time.Minute

// holdRoom sets the request's share of the limit on work in flight. Lowering it cannot fail.
func (x *exchange) holdRoom(bytes int64) error {
	more := bytes - x.room
	switch {
	case more <= 0:
		x.budget.Release(-more)
	case bytes > x.config.MaxInFlightBytes:
		return refuse(reasonTooLarge, http.StatusRequestEntityTooLarge, "the request has more actions than the proxy works on at once; send smaller bulks")
	case !x.budget.TryAcquire(more):
		return busy("the proxy is at its limit of work in flight")
	}
	x.room = bytes
	x.metrics.inFlight.Add(float64(more))
	return nil
}

// holdWork takes room for working on a body.
func (x *exchange) holdWork(body []byte, actions int) error {
	return x.holdRoom(requestWeight + int64(x.compressedBytes+len(body)) + int64(actions)*actionWeight)
}

// keepRoom gives back all but some bytes.
func (x *exchange) keepRoom(bytes int) { _ = x.holdRoom(min(x.room, int64(bytes))) }

func isJSON(r *http.Request) bool {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return strings.HasSuffix(media, "json")
}

// readBody returns the decompressed body, having taken room for it and for the request.
// Until all of it has arrived, the client holds only what it has sent.
func (x *exchange) readBody() ([]byte, error) {
	if x.r.ContentLength != 0 && !isJSON(x.r) {
		return nil, refuse(reasonUnsupported, http.StatusNotAcceptable, fmt.Sprintf("Content-Type [%s] is not supported; send JSON", x.r.Header.Get("Content-Type")))
	}
	body, err := x.receive()
	if err != nil {
		return nil, err
	}
	x.sent = body
	if x.r.Header.Get("Content-Encoding") != "" {
		x.compressedBytes = len(body)
	}
	if body, err = x.decompress(x.r.Header.Get("Content-Encoding"), body); err != nil {
		return nil, err
	}
	return body, x.holdWork(body, 0)
}

func (x *exchange) decompress(encoding string, body []byte) ([]byte, error) {
	source, err := decompressor(encoding, body)
	if source == nil {
		return body, err
	}
	return x.collect(source)
}

// receive returns the body as it was sent.
func (x *exchange) receive() ([]byte, error) {
	if x.r.ContentLength > x.config.MaxBodyBytes {
		return nil, x.tooLarge()
	}
	// Only these bodies get a deadline: one that is streamed may take long.
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(clientTimeout))
	x.hasDeadline = true
	body, err := x.collect(x.r.Body)
	if err != nil {
		return nil, err
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

// holdPassingBody reads a body that the transport would otherwise hold uncounted, for as long as the client likes.
func (x *exchange) holdPassingBody(res response) (response, error) {
	if res.upstream == nil || x.r.ContentLength == 0 || x.hasDeadline {
		return res, nil
	}
	body, err := x.receive()
	if err != nil {
		return response{}, err
	}
	res.upstream = res.upstream.Clone(x.r.Context())
	setBody(res.upstream, body)
	return res, x.holdWork(body, 0)
}

// collect reads to the end, and takes room for each chunk once it has arrived.
func (x *exchange) collect(source io.Reader) ([]byte, error) {
	var parts [][]byte
	defer func() {
		for _, part := range parts {
			chunkPool{}.Put(part)
		}
	}()
	for size := int64(0); ; {
		part := chunkPool{}.Get()
		n, readErr := readUpTo(source, part)
		parts = append(parts, part[:n])
		size += int64(n)
		if size > x.config.MaxBodyBytes {
			return nil, x.tooLarge()
		}
		if err := x.holdRoom(max(x.room, int64(x.compressedBytes)+size)); err != nil {
			return nil, err
		}
		if errors.Is(readErr, io.EOF) {
			return bytes.Join(parts, nil), nil
		}
		if readErr != nil {
			return nil, unreadable(readErr)
		}
	}
}

// discardBody lets a client finish sending. Many would otherwise see a broken connection instead of the reply.
func (x *exchange) discardBody() {
	if !x.hasDeadline {
		_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(clientTimeout))
	}
	_, _ = io.CopyN(io.Discard, x.r.Body, x.config.MaxBodyBytes)
}

func (x *exchange) tooLarge() *failure {
	return refuse(reasonTooLarge, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", x.config.MaxBodyBytes))
}

func unreadable(err error) *failure {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return busy(fmt.Sprint("the body did not arrive within ", clientTimeout))
	}
	return refuse(reasonMalformed, http.StatusBadRequest, "the body cannot be read or decompressed: "+err.Error())
}

// readUpTo is io.ReadFull, but tells the end of a body from a truncated one.
func readUpTo(source io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var got int
		got, err = source.Read(buffer[n:])
		n += got
	}
	return n, err
}

// decompressor returns nil for a body that is not compressed.
func decompressor(encoding string, body []byte) (source io.Reader, err error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		source, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate", "x-deflate":
		source, err = zlib.NewReader(bytes.NewReader(body))
		if errors.Is(err, zlib.ErrHeader) { // clients disagree on what the name means, and the engine takes both
			return flate.NewReader(bytes.NewReader(body)), nil
		}
	default:
		return nil, refuse(reasonUnsupported, http.StatusUnsupportedMediaType, fmt.Sprintf("Content-Encoding [%s] is not supported", encoding))
	}
	if err != nil {
		return nil, unreadable(err)
	}
	return source, nil
}
