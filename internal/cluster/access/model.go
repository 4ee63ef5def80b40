package access

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// model is one product's way of saying what an identity sees.
type model interface {
	seesIndex(ctx context.Context, c es.Client, index string) error
	seesPattern(ctx context.Context, c es.Client, pattern string) error
}

// unsecured is an engine with security off.
type unsecured struct{}

func (unsecured) seesIndex(context.Context, es.Client, string) error   { return nil }
func (unsecured) seesPattern(context.Context, es.Client, string) error { return nil }

// authInfoPaths are where OpenSearch's security plugin describes the user, and where its forerunner for Elasticsearch 7.10 does.
var authInfoPaths = []string{"/_plugins/_security/authinfo", "/_opendistro/_security/authinfo"}

// discover finds out whose security the engine runs, by routes that any user may call.
func discover(ctx context.Context, c es.Client) (model, error) {
	who, err := es.Get[identity](ctx, c, "/_security/_authenticate", nil)
	switch {
	case err == nil:
		return &who, nil
	case strings.Contains(err.Error(), "Security must be explicitly enabled"): // a 500, from 7.x
		return unsecured{}, nil
	case es.HasType(err, securityException), !isRefusal(err):
		return nil, err
	}
	for _, path := range authInfoPaths {
		user, err := es.Get[plugin](ctx, c, path, nil)
		switch {
		case err == nil:
			return user, nil
		case es.HasStatus(err, http.StatusBadRequest), es.HasStatus(err, http.StatusMethodNotAllowed), fault.Classify(err) == fault.NoIndex:
			// The engine has no such route. Elasticsearch 7 takes the path for an index, a type and an ID.
		case isRefusal(err):
			return plugin{}, nil // a gateway may hide the plugin, and the probe does no harm without one
		default:
			return nil, err
		}
	}
	return unsecured{}, nil
}

func isRefusal(err error) bool {
	_, answered := errors.AsType[*es.Error](err)
	return answered && !fault.Classify(err).Transient()
}

// Engine is a product with a security model of its own.
type Engine string

// The engines.
const (
	Elasticsearch Engine = "elasticsearch"
	OpenSearch    Engine = "opensearch"
)

// Detect asks which product's security the engine runs. The answer is empty if it shows none to this identity.
func Detect(ctx context.Context, c es.Client) (Engine, error) {
	m, err := discover(ctx, c)
	switch m := m.(type) {
	case *identity:
		return Elasticsearch, nil
	case plugin:
		if m.User != "" {
			return OpenSearch, nil
		}
	}
	return "", err
}
