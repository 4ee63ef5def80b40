package cli

import (
	"errors"
	"net/http"

	"github.com/olivere/elastic/v7"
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

// upstreams loads serve's two connections. It lends its credentials to the callers' only when told to.
func (f identityFlags) upstreams(c connection) (callers upstream, own ownClient, err error) {
	up, err := c.load()
	if err != nil {
		return callers, own, err
	}
	own.anonymous = up.authorization == "" && c.CertFile == "" && !c.AWSSigV4
	if !own.anonymous {
		own.transport = asOneIdentity{up.transport, up.authorization}
	}
	own.Client, err = up.client(up.authorization, up.transport)
	switch {
	case err != nil:
		return callers, own, err
	case f.OwnIdentity && own.anonymous:
		return callers, own, errors.New("--own-identity needs a user, an API key, a client certificate or --aws-sigv4")
	case f.OwnIdentity:
		up.transport = own.transport
		return up, own, nil
	}
	// A certificate and a signature belong to a transport, so the callers get one of their own, which shares no connection.
	c.CertFile, c.KeyFile = "", ""
	callers = upstream{urls: up.urls}
	callers.transport, err = c.transport(up.urls[0])
	return callers, own, err
}

// asOneIdentity gives each request serve's own credentials. The proxy has dropped the caller's.
type asOneIdentity struct {
	next          http.RoundTripper
	authorization string // empty if a certificate or a signature is the identity
}

func (a asOneIdentity) RoundTrip(original *http.Request) (*http.Response, error) {
	req := original.Clone(original.Context())
	if a.authorization != "" {
		req.Header.Set("Authorization", a.authorization)
	}
	return a.next.RoundTrip(req)
}
