package proxy

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

// What a request and each of its actions weigh against the limit on work in flight, besides the body.
const (
	requestWeight = 64 << 10
	actionWeight  = 1 << 10
)

const bodyTimeout = time.Minute

func (x *exchange) takeRoom(bytes int64) error {
	switch {
	case x.room+bytes > x.config.MaxInFlightBytes:
		return refuse(http.StatusRequestEntityTooLarge, "the request has more actions than the proxy works on at once; send smaller bulks")
	case !x.inFlight.TryAcquire(bytes):
		return busy("the proxy is at its limit of work in flight")
	}
	x.room += bytes
	x.metrics.inFlight.Add(float64(bytes))
	return nil
}

func (x *exchange) releaseRoom() {
	x.inFlight.Release(x.room)
	x.metrics.inFlight.Sub(float64(x.room))
}

// readBody returns the decompressed body, having taken room for all of it.
func (x *exchange) readBody() ([]byte, error) {
	media, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type"))
	if x.r.ContentLength != 0 && !strings.HasSuffix(media, "json") {
		return nil, refuse(http.StatusNotAcceptable, fmt.Sprintf("Content-Type [%s] is not supported; send JSON", media))
	}
	limit := x.config.MaxBodyBytes
	tooLarge := refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", limit))
	if x.r.ContentLength > limit {
		return nil, tooLarge
	}
	// Only writes get a deadline: a body that passes through may stream for long.
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	source, err := decompressed(x.r)
	if err != nil {
		return nil, err
	}
	var body []byte
	for more := max(x.r.ContentLength, 4<<10) + 1; ; more = int64(len(body)) {
		more = min(more, limit+1-int64(len(body)))
		if err := x.takeRoom(more - 1); err != nil { // the last byte only shows that the body goes on
			return nil, err
		}
		body = slices.Grow(body, int(more))
		n, err := readUpTo(source, body[len(body):len(body)+int(more)])
		switch body = body[:len(body)+n]; {
		case int64(len(body)) > limit:
			return nil, tooLarge
		case errors.Is(err, io.EOF):
			_ = control.SetReadDeadline(time.Time{})
			return body, nil
		case err != nil:
			return nil, unreadable(err)
		}
	}
}

func unreadable(err error) *failure {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return busy(fmt.Sprint("the body did not arrive within ", bodyTimeout))
	}
	return refuse(http.StatusBadRequest, "the body cannot be read or decompressed: "+err.Error())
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

func decompressed(r *http.Request) (source io.Reader, err error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip", "x-gzip":
		source, err = gzip.NewReader(r.Body)
	case "deflate":
		source, err = zlib.NewReader(r.Body)
	default:
		return nil, refuse(http.StatusUnsupportedMediaType, fmt.Sprintf("Content-Encoding [%s] is not supported", encoding))
	}
	if err != nil {
		return nil, unreadable(err)
	}
	return source, nil
}
