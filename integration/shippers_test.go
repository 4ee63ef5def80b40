package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"
	"github.com/opensearch-project/opensearch-go/v4/opensearchutil"
	"github.com/stretchr/testify/require"
)

// shipper sends documents to an index with a real client, and returns how many it was told were created.
type shipper func(s *site, index string, docs []document) (created int)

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

func documentCount(s *site) int {
	s.do("POST /~-*/_refresh")
	return int(s.do("GET /~-*/_count").Get("count").Int())
}

func elasticdump(s *site, index string, docs []document) int {
	var lines []string
	for _, doc := range docs {
		lines = append(lines, fmt.Sprintf(`{"_id":%q,"_source":%s}`, doc.id, doc.body))
	}
	before := documentCount(s)
	out, err := exec.CommandContext(s.t.Context(), "elasticdump", "--input", s.file("dump.json", lines...), "--output", s.url+"/"+s.name(index), "--type", "data").CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	require.Contains(s.t, string(out), fmt.Sprint("Total Writes: ", len(docs)))
	return documentCount(s) - before
}

func rsyslog(s *site, index string, docs []document) int {
	address, err := url.Parse(s.url)
	require.NoError(s.t, err)
	var lines []string
	for _, doc := range docs {
		lines = append(lines, doc.id)
	}
	before := documentCount(s)
	config := s.file("rsyslog.conf", fmt.Sprintf(`
		global(workDirectory=%q)
		module(load="imfile")
		module(load="omelasticsearch")
		template(name="id" type="string" string="%%msg%%")
		template(name="doc" type="string" string="{\"message\":\"%%msg:::json%%\"}")
		ruleset(name="ship") {
			action(type="omelasticsearch" server=%q serverport=%q searchIndex=%q searchType="" esVersion.major="8"
				bulkmode="on" template="doc" dynbulkid="on" bulkid="id" writeoperation="create")
		}
		input(type="imfile" file=%q tag="test" ruleset="ship")`,
		s.t.TempDir(), address.Hostname(), address.Port(), index, s.file("log", lines...)))
	ctx, stop := context.WithCancel(s.t.Context())
	daemon := exec.CommandContext(ctx, "rsyslogd", "-n", "-f", config, "-i", s.path("pid"))
	daemon.Stderr = os.Stderr
	require.NoError(s.t, daemon.Start())
	defer func() {
		stop()
		_ = daemon.Wait()
	}()
	s.eventually(func() bool { return s.hasClaim(docs[len(docs)-1].id) && documentCount(s) >= len(docs) })
	return documentCount(s) - before
}

func TestShippersReplayAfterARollover(t *testing.T) {
	for name, ship := range map[string]shipper{"BulkIndexer": bulkIndexer, "BulkProcessor": bulkProcessor, "elasticdump": elasticdump, "rsyslogd": rsyslog} {
		t.Run(name, func(t *testing.T) {
			if !strings.HasPrefix(name, "Bulk") && os.Getenv("CREATEONCE_TEST_SHIPPERS") != "1" {
				t.Skipf("install %s and set CREATEONCE_TEST_SHIPPERS=1 to run this", name)
			}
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
