package integration

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/registry"
)

// ownCluster is for a test that changes cluster settings, or would crowd the others out.
func ownCluster(t *testing.T, nodes int) (*site, *devcluster.Cluster) {
	needLong(t)
	cluster, err := devcluster.StartCluster(t.Context(), nodes)
	requireEngine(t, err)
	t.Cleanup(cluster.Stop)
	return newSiteAt(t, cluster.Nodes[0].URL), cluster
}

func TestScenarioLaggingReplica(t *testing.T) {
	const count = 12_000
	needOpenSearch(t, "segment replication")
	s, cluster := ownCluster(t, 2)
	s.do("PUT /~-1", `{"settings":{"replication.type":"SEGMENT","number_of_shards":4,"number_of_replicas":1}}`)
	require.NoError(t, cluster.AwaitGreen(t.Context()))
	s.do("PUT /_cluster/settings", `{"persistent":{"indices.recovery.max_bytes_per_sec":"1kb","indices.replication.max_bytes_per_sec":"1kb"}}`)
	s.load("~-1", count, `{"text":"enough to take a while"}`)

	require.Equal(t, map[string]int{"scanned": count, "claimed": count}, s.command("init", "--json", "--indices", "~-*").exits(0).counts())
	require.Less(t, s.do("GET /~-1/_count?preference=_replica").Get("count").Int(), int64(count), "the replicas still lag")
}

func TestRegistryOnAClusterThatBalancesThreeZones(t *testing.T) {
	needOpenSearch(t, "balanced zones")
	s, _ := ownCluster(t, 1)
	// Every node has this attribute, so it can stand for the zone.
	s.do("PUT /_cluster/settings", `{"persistent":{"cluster.routing.allocation.awareness":{"balance":true,
		"attributes":"shard_indexing_pressure_enabled","force.shard_indexing_pressure_enabled.values":"true,b,c"}}}`)
	s.init(registry.Spec{})
	s.init(registry.Spec{Shards: 2})
	require.Equal(t, "0-2", s.registrySetting("auto_expand_replicas"))
	s.init(registry.Spec{Replicas: new(2)})
	s.init(registry.Spec{Shards: 4})
	require.Equal(t, "2", s.registrySetting("number_of_replicas"))
}

func TestScenarioManyShards(t *testing.T) {
	s, _ := ownCluster(t, 1)
	s.do("PUT /~-wide?wait_for_active_shards=0", `{"settings":{"number_of_shards":550,"number_of_replicas":0}}`)
	s.eventually(func() bool {
		status, _ := s.try(http.MethodGet, "/_cluster/health?wait_for_status=green", "")
		return status == http.StatusOK
	})
	s.load("~-wide", 2000, `{}`)
	s.load("~-copy", 10, `{}`)
	s.do("PUT /~-old/_doc/expired", `{}`)
	require.Equal(t, 10, s.command("scan", "--json", "--indices", "~-*").exits(3).counts()["duplicates"])

	g, duringBackfill := (*guard.Guard)(nil), 0
	s.init(registry.Spec{OnProgress: func(registry.Progress) {
		if g == nil {
			g = s.guardVia(s.url, guard.Config{})
			s.expect(g, s.request(numberedID(1999), "~-copy"), guard.Located, "~-wide")
		}
		duringBackfill++
		s.expect(g, s.request(fmt.Sprint("new-", duringBackfill), "~-copy"), guard.Created, "~-copy")
	}})
	s.do("DELETE /~-old")
	require.Equal(t, 1, s.command("prune", "--apply", "--json").exits(0).counts()["released"])
	require.Equal(t, 10, s.command("repair", "--keep", "claimed", "--apply", "--confirm", "--json", "--backup", s.path("backup")).exits(0).counts()["deleted"])
	require.Equal(t, 2000+duringBackfill, s.command("audit", "--json").exits(0).counts()["documents"])
}
