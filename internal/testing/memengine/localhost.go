package memengine

import "net/http"

// Transport returns a transport whose requests go straight to the engine.
func (e *Engine) Transport() Transport {
	return func(_ *http.Request, req Request) (Reply, error) { return e.Handle(req), nil }
}

// PlayLocalhost makes a new engine answer what http.DefaultClient sends to localhost:9200.
// A package's examples can then be written as a user would write them, and still run in its tests.
func PlayLocalhost() {
	http.DefaultClient.Transport = localhost{New().Transport()}
}

type localhost struct{ engine Transport }

func (l localhost) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host == "localhost:9200" {
		return l.engine.RoundTrip(req)
	}
	return http.DefaultTransport.RoundTrip(req)
}
