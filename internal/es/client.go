// Package es speaks the engine's wire format and classifies its errors.
// It is the only caller of olivere's PerformRequest, and it never resends a write.
package es

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/fault"
)

// DefaultTimeout bounds one request, because olivere's default HTTP client would wait for ever.
const DefaultTimeout = 30 * time.Second

// Client sends single requests.
type Client struct {
	elastic *elastic.Client
	timeout time.Duration
}

// New wraps a user's client.
func New(client *elastic.Client) Client {
	return Client{elastic: client, timeout: DefaultTimeout}
}

// WithTimeout returns a client whose requests end after timeout.
func (c Client) WithTimeout(timeout time.Duration) Client {
	c.timeout = timeout
	return c
}

// Timeout returns how long one request may take.
func (c Client) Timeout() time.Duration { return c.timeout }

// ErrTimeout does not match context.DeadlineExceeded, which callers would take for the end of their own context.
var ErrTimeout = fault.Uncertain(errors.New("the engine did not answer in time"))

// ErrNoConnection means that the engine could not be reached, or that the connection broke.
var ErrNoConnection = errors.New("no connection to the engine")

// Request is one HTTP request. Build its path with Path.
type Request struct {
	Method string
	Path   string
	Params url.Values
	Body   string
	Lines  bool // the body is NDJSON
	// Patience, if set, says that the request changes nothing, and after how long it is sent again beside itself. A GET has some by default.
	Patience time.Duration
}

// Path joins segments, escaping each so that users' text stays one segment.
func Path(segments ...string) string {
	var path strings.Builder
	for _, segment := range segments {
		path.WriteByte('/')
		// Some gateways decode a plus sign in a path as a space.
		path.WriteString(strings.ReplaceAll(url.PathEscape(segment), "+", "%2B"))
	}
	return path.String()
}

// Do returns the body of a successful reply. Any other reply is an *Error.
func (c Client) Do(ctx context.Context, req Request) (string, error) {
	reply, err := c.exchange(ctx, req)
	return asString(reply), err
}

func (c Client) exchange(ctx context.Context, req Request) ([]byte, error) {
	switch {
	case req.Patience > 0:
		return c.hedge(ctx, req, req.Patience)
	case req.Method == http.MethodGet:
		return c.hedge(ctx, req, LookUpPatience)
	default:
		return c.send(ctx, req)
	}
}

func (c Client) send(ctx context.Context, req Request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, fault.Unsent(err)
	}
	// olivere marks a node dead when a context ends with a cause, so it gets one that has none.
	plain, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	res, err := c.elastic.PerformRequest(plain, req.options())
	if errors.Is(err, elastic.ErrNoClient) {
		// Nothing was sent, and this failure is what revives olivere's dead nodes.
		res, err = c.elastic.PerformRequest(plain, req.options())
	}
	if err != nil {
		return nil, TransportError(ctx, err)
	}
	defer res.BodyReader.Close()

	const largestExpected = 16 << 20
	size, _ := strconv.Atoi(res.Header.Get("Content-Length")) // only a hint
	body := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), largestExpected)+bytes.MinRead))
	if _, err := body.ReadFrom(res.BodyReader); err != nil {
		return nil, TransportError(ctx, err)
	}
	if res.StatusCode >= http.StatusMultipleChoices {
		return nil, ReplyError(res.StatusCode, body.String())
	}
	return body.Bytes(), nil
}

// asString saves copying a buffer that is not written while the string is in use.
func asString(finished []byte) string {
	return unsafe.String(unsafe.SliceData(finished), len(finished))
}

// Decode sends req and unmarshals the reply as a T.
func Decode[T any](ctx context.Context, c Client, req Request) (T, error) {
	var reply T
	body, err := c.Do(ctx, req)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal([]byte(body), &reply); err != nil {
		return reply, fault.Uncertain(fmt.Errorf("unreadable reply to %s %s: %w", req.Method, req.Path, err))
	}
	return reply, nil
}

// Get is Decode for a plain GET.
func Get[T any](ctx context.Context, c Client, path string, params url.Values) (T, error) {
	return Decode[T](ctx, c, Request{Method: http.MethodGet, Path: path, Params: params})
}

// everyFailure makes olivere hand over the body of any reply, so that ReplyError sees all of it.
var everyFailure = func() (statuses []int) {
	for status := 300; status < 600; status++ {
		statuses = append(statuses, status)
	}
	return statuses
}()

func (r Request) options() elastic.PerformRequestOptions {
	options := elastic.PerformRequestOptions{
		Method:           r.Method,
		Path:             r.Path,
		Params:           r.Params,
		IgnoreErrors:     everyFailure,
		Retrier:          elastic.NewStopRetrier(),
		RetryStatusCodes: []int{}, // nil would select the user's own list
		Stream:           true,
	}
	if r.Body != "" {
		options.Body = r.Body
	}
	if r.Lines {
		options.ContentType = "application/x-ndjson"
	}
	return options
}

// TransportError classifies the failure of a request that got no reply.
func TransportError(ctx context.Context, err error) error {
	var op *net.OpError
	switch {
	case ctx.Err() != nil:
		return fault.Uncertain(ctx.Err())
	case errors.Is(err, context.DeadlineExceeded):
		return ErrTimeout
	case isTLSFailure(err):
		return fmt.Errorf("TLS: %w", err)
	case errors.Is(err, elastic.ErrNoClient), errors.As(err, &op) && op.Op == "dial":
		return fault.Unsent(fmt.Errorf("%w: %w", ErrNoConnection, err))
	default:
		return fault.Uncertain(fmt.Errorf("%w: %w", ErrNoConnection, err))
	}
}
