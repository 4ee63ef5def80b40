package integration

import (
	"bytes"
	"encoding/json"
	"sync/atomic"
	"testing"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"
	"github.com/opensearch-project/opensearch-go/v4/opensearchutil"
	"github.com/stretchr/testify/require"
)

// bulkHelper sends documents to an index with a real client, and returns how many it was told were created.
type bulkHelper func(s *site, index string, docs []document) (created int)

func bulkIndexer(s *site, index string, docs []document) int {
	client, err := opensearchapi.NewClient(opensearchapi.Config{Client: opensearch.Config{Addresses: []string{s.url}}})
	require.NoError(s.t, err)
	indexer, err := opensearchutil.NewBulkIndexer(opensearchutil.BulkIndexerConfig{Client: client, Index: s.name(index)})
	require.NoError(s.t, err)
	for _, doc := range docs {
		require.NoError(s.t, indexer.Add(s.t.Context(), opensearchutil.BulkIndexerItem{Action: "create", DocumentID: doc.id, Body: bytes.NewReader(doc.body)}))
	}
	require.NoError(s.t, indexer.Close(s.t.Context()))
	stats := indexer.Stats()
	require.EqualValues(s.t, len(docs), stats.NumCreated+stats.NumFailed)
	return int(stats.NumCreated)
}

func bulkProcessor(s *site, index string, docs []document) int {
	needRoot(s.t)
	client, err := elastic.NewClient(elastic.SetURL(s.url), elastic.SetSniff(false))
	require.NoError(s.t, err)
	defer client.Stop()
	var created atomic.Int64
	processor, err := client.BulkProcessor().After(func(_ int64, _ []elastic.BulkableRequest, reply *elastic.BulkResponse, err error) {
		if err == nil {
			created.Add(int64(len(reply.Succeeded())))
		}
	}).Do(s.t.Context())
	require.NoError(s.t, err)
	for _, doc := range docs {
		processor.Add(elastic.NewBulkCreateRequest().Index(s.name(index)).Id(doc.id).Doc(json.RawMessage(doc.body)))
	}
	require.NoError(s.t, processor.Close())
	return int(created.Load())
}

func TestBulkHelpersReplayAfterARollover(t *testing.T) {
	for name, ship := range map[string]bulkHelper{"BulkIndexer": bulkIndexer, "BulkProcessor": bulkProcessor} {
		t.Run(name, func(t *testing.T) {
			s := importing(t)
			s.rolloverAlias()
			p, docs := s.serve(), newCorpus(smallDocuments).take(1500)
			require.Equal(t, 1200, ship(p.site, "~-write", docs[:1200]))
			s.rollOver()
			time.Sleep(1100 * time.Millisecond) // the lifetime of a resolved name
			require.Equal(t, 300, ship(p.site, "~-write", docs))
			require.Equal(t, s.name("~-000002"), s.requireUnique(1500)[docs[1499].id])
		})
	}
}

func TestSniffingClientCannotGoAroundTheProxy(t *testing.T) {
	p := importing(t).serve()
	_, err := elastic.NewClient(elastic.SetURL(p.url), elastic.SetSnifferTimeoutStartup(time.Second))
	require.Error(t, err, "the client must not learn the nodes' addresses")
}
