package cli

import (
	"errors"
	"net/http"
)

// identityFlags says whose credentials serve sends to the engine.
type identityFlags struct {
	OwnIdentity bool `help:"Send every request with serve's own credentials, and ignore the callers'. Whoever can reach --listen then has those privileges."`
}

// upstream loads a connection for serve, which lends its credentials only when told to.
func (f identityFlags) upstream(c connection) (upstream, error) {
	up, err := c.load()
	if err != nil {
		return up, err
	}
	hasIdentity := up.authorization != "" || c.CertFile != "" || c.AWSSigV4
	switch {
	case hasIdentity && !f.OwnIdentity:
		return up, errors.New("serve takes no user, API key, client certificate or AWS signing without --own-identity: " +
			"each request carries its own caller's credentials")
	case f.OwnIdentity && !hasIdentity:
		return up, errors.New("--own-identity needs a user, an API key, a client certificate or --aws-sigv4")
	case f.OwnIdentity:
		up.transport = asOneIdentity{up.transport, up.authorization}
	}
	return up, nil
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
