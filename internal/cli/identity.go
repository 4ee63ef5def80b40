package cli

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/es"
)

// identityFlags says whose credentials serve sends to the engine.
type identityFlags struct {
	OwnIdentity bool `help:"Send every request with serve's own credentials, and ignore the callers'. Whoever can reach --listen then has those privileges. Without this, they serve upkeep and readiness only."`
}

// ownClient is how serve reaches the engine for its own ends: upkeep and readiness.
type ownClient struct {
	*elastic.Client
	transport http.RoundTripper // it adds the credentials; nil if there are none
	anonymous bool              // serve was given no credentials
}

// links are serve's two connections, as the files were at one time.
type links struct {
	own, callers upstream
	anonymous    bool
}

// upstreams returns serve's two connections, which follow the files for as long as the reloader is watched.
func (f identityFlags) upstreams(c connection) (callers upstream, own ownClient, files *reloader, err error) {
	var current atomic.Pointer[links]
	files = newReloader("the credentials and certificates for the engine", func(ctx context.Context) error {
		next, err := f.load(c)
		if err != nil {
			return err
		}
		if err := next.checkAgainst(ctx, *current.Load()); err != nil {
			return err
		}
		current.Store(&next)
		return nil
	}, c.PasswordFile, c.APIKeyFile, c.CAFile, c.CertFile, c.KeyFile)
	first, err := f.load(c)
	if err != nil {
		return callers, own, nil, err
	}
	current.Store(&first)

	callers = upstream{urls: first.callers.urls, transport: following{func() upstream { return current.Load().callers }, files, f.OwnIdentity}}
	ownTransport := following{func() upstream { return current.Load().own }, files, !first.anonymous}
	own.anonymous = first.anonymous
	if !own.anonymous {
		own.transport = ownTransport
	}
	own.Client, err = first.own.client("", ownTransport)
	return callers, own, files, err
}

// load lends serve's credentials to the callers' connection only when told to.
func (f identityFlags) load(c connection) (l links, err error) {
	l.own, err = c.load()
	l.anonymous = l.own.authorization == "" && c.CertFile == "" && !c.AWSSigV4
	switch {
	case err != nil:
		return l, err
	case f.OwnIdentity && l.anonymous:
		return l, errors.New("--own-identity needs a user, an API key, a client certificate or --aws-sigv4")
	case f.OwnIdentity:
		l.callers = l.own
		return l, nil
	}
	// A certificate and a signature belong to a transport, so the callers get one of their own, which shares no connection.
	c.CertFile, c.KeyFile = "", ""
	l.callers.urls = l.own.urls
	l.callers.transport, err = c.transport(l.own.urls[0])
	return l, err
}

// checkAgainst returns why l should not replace old. It asks the engine, because nothing else can tell half of a password from a whole one.
func (l links) checkAgainst(ctx context.Context, old links) error {
	if l.anonymous && !old.anonymous {
		return errors.New("the file of credentials is empty")
	}
	err := l.ping(ctx)
	switch {
	case l.anonymous && wantsCredentials(err):
		return nil
	case es.HasStatus(err, http.StatusForbidden) && old.ping(ctx) != nil: // the role need not allow this request
		return nil
	default:
		return err
	}
}

func (l links) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := l.own.client(l.own.authorization, l.own.transport)
	if err != nil {
		return err
	}
	// Some distributions have no GET /, and refuse it before they look at the credentials.
	_, err = es.New(client).Do(ctx, es.Request{Method: http.MethodGet, Path: "/_cluster/health"})
	return err
}

// following sends each request over the connection that is current, with that connection's credentials.
type following struct {
	current func() upstream
	files   *reloader
	isOwn   bool // the credentials are serve's, so a 401 concerns its files
}

func (f following) RoundTrip(req *http.Request) (*http.Response, error) {
	up := f.current()
	if up.authorization != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", up.authorization)
	}
	res, err := up.transport.RoundTrip(req)
	if err != nil && req.Context().Err() == nil || err == nil && f.isOwn && res.StatusCode == http.StatusUnauthorized {
		f.files.failing.Store(true)
	}
	return res, err
}
