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
	anonymous bool // serve was given no credentials
}

// upstreams loads serve's two connections. It lends its credentials to the callers' only when told to.
func (f identityFlags) upstreams(c connection) (callers upstream, own ownClient, err error) {
	up, err := c.load()
	if err != nil {
		return callers, own, err
	}
	own.anonymous = up.authorization == "" && c.CertFile == "" && !c.AWSSigV4
	own.Client, err = up.client(up.authorization, up.transport)
	switch {
	case err != nil:
		return callers, own, err
	case f.OwnIdentity && own.anonymous:
		return callers, own, errors.New("--own-identity needs a user, an API key, a client certificate or --aws-sigv4")
	case f.OwnIdentity:
		up.transport = asOneIdentity{up.transport, up.authorization}
		return up, own, nil
	}
	// A certificate and a signature belong to a transport, so the callers get one of their own, which shares no connection.
	c.CertFile, c.KeyFile = "", ""
	callers = upstream{urls: up.urls}
	callers.transport, err = c.transport(up.urls[0])
	return callers, own, err
}

// asOneIdentity replaces the caller's credentials.
type asOneIdentity struct {
	next          http.RoundTripper
	authorization string // empty if a certificate or a signature is the identity
}

// callerCredentials are the headers by which a request names its user, or another to act as.
var callerCredentials = []string{
	"Authorization", "Es-Secondary-Authorization", "Es-Security-Runas-User", "Opendistro_security_impersonate_as",
}

func (a asOneIdentity) RoundTrip(original *http.Request) (*http.Response, error) {
	req := original.Clone(original.Context())
	for _, header := range callerCredentials {
		req.Header.Del(header)
	}
	if a.authorization != "" {
		req.Header.Set("Authorization", a.authorization)
	}
	return a.next.RoundTrip(req)
}
