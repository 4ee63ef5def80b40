//go:build goelasticsearch

// The tag spares other runs the minutes that go-elasticsearch takes to compile.

package integration

import (
	"testing"

	"github.com/elastic/go-elasticsearch/v8"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/connect"
)

var _ connect.Performer = (*elasticsearch.TypedClient)(nil)

func TestThroughGoElasticsearch(t *testing.T) {
	needElasticsearch(t, "go-elasticsearch as its client")
	testThroughClient(t, func(t *testing.T, url string, compress bool) connect.Performer {
		client, err := elasticsearch.NewClient(elasticsearch.Config{Addresses: []string{url}, CompressRequestBody: compress})
		require.NoError(t, err)
		return client
	})
}
