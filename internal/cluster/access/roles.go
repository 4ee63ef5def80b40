package access

import (
	"slices"
	"strings"
)

// Duty is what a role is for.
type Duty string

// The duties.
const (
	Reader Duty = "reader" // locates and reads
	Writer Duty = "writer" // also creates, replaces, updates, deletes and releases
	Upkeep Duty = "upkeep" // sets up, checks, audits and repairs, but stores no document
)

// Duties lists them all.
var Duties = []Duty{Reader, Writer, Upkeep}

// needs are privileges, by where they are granted.
type needs struct{ cluster, registry, covered []string }

// least holds a reader's needs, and what each other duty adds to them.
var least = map[Engine]map[Duty]needs{
	Elasticsearch: {
		Reader: {
			registry: []string{"read", "view_index_metadata"},
			covered:  []string{"read", "view_index_metadata"},
		},
		Writer: {
			cluster:  []string{"read_pipeline", "indices:admin/index_template/simulate_index", "indices:admin/template/get"},
			registry: []string{"write"},
			covered:  []string{"write", "create_index", "auto_configure"},
		},
		Upkeep: {
			cluster:  []string{"monitor", "read_pipeline", "indices:admin/index_template/simulate_index", "indices:admin/template/get"},
			registry: []string{"write", "manage"},
			covered:  []string{"maintenance", "monitor", "delete"},
		},
	},
	OpenSearch: {
		Reader: {
			// The bulk is the probe. It writes nothing without a grant on an index.
			cluster:  []string{"indices:data/read/mget", "indices:data/read/scroll*", "indices:data/write/bulk"},
			registry: []string{"read", "indices:admin/get", "indices:monitor/settings/get"},
			covered: []string{
				"read", "indices:admin/get", "indices:admin/aliases/get", "indices:admin/mappings/get",
				"indices:admin/data_stream/get", "indices:monitor/settings/get",
			},
		},
		Writer: {
			cluster: []string{
				"cluster:admin/ingest/pipeline/get", "cluster:admin/ingest/pipeline/simulate",
				"indices:admin/index_template/simulate_index", "indices:admin/template/get",
			},
			registry: []string{"write"},
			covered:  []string{"write", "indices:admin/create", "indices:admin/data_stream/create"},
		},
		Upkeep: {
			cluster: []string{
				"cluster:monitor/main", "cluster:monitor/health", "cluster:admin/ingest/pipeline/get",
				"indices:admin/index_template/simulate_index", "indices:admin/template/get",
			},
			registry: []string{"write", "manage"},
			covered:  []string{"indices:admin/refresh*", "indices:monitor/stats", "delete", "indices:data/write/bulk*"},
		},
	},
}

// Role is the body of a request to an engine's role API. Only that engine's fields are set.
type Role struct {
	Cluster []string             `json:"cluster,omitempty"`
	Indices []elasticsearchEntry `json:"indices,omitempty"`

	ClusterPermissions []string          `json:"cluster_permissions,omitempty"`
	IndexPermissions   []openSearchEntry `json:"index_permissions,omitempty"`
}

type elasticsearchEntry struct {
	Names      []string `json:"names"`
	Privileges []string `json:"privileges"`
}

type openSearchEntry struct {
	Patterns []string `json:"index_patterns"`
	Actions  []string `json:"allowed_actions"`
}

// LeastRole returns the role that a duty needs on a registry that covers these patterns.
func LeastRole(engine Engine, duty Duty, registry string, patterns []string) Role {
	n := least[engine][Reader]
	if duty != Reader {
		more := least[engine][duty]
		n = needs{slices.Concat(n.cluster, more.cluster), slices.Concat(n.registry, more.registry), slices.Concat(n.covered, more.covered)}
	}
	own := []string{registry, registry + "-claims-*"}
	covered := withBackingIndices(engine, patterns)
	if engine == Elasticsearch {
		return Role{Cluster: n.cluster, Indices: []elasticsearchEntry{{own, n.registry}, {covered, n.covered}}}
	}
	return Role{ClusterPermissions: n.cluster, IndexPermissions: []openSearchEntry{{own, n.registry}, {covered, n.covered}}}
}

// withBackingIndices adds the names of data streams' backing indices. A grant on a stream
// does not reach one that has been deleted, and claims go on naming it.
func withBackingIndices(engine Engine, patterns []string) []string {
	generation := "-??????"
	if engine == Elasticsearch {
		generation = "-????.??.??" + generation
	}
	all := slices.Clone(patterns)
	for _, pattern := range patterns {
		if !strings.HasSuffix(pattern, "*") {
			pattern += generation // a * would reach the streams whose names only begin like this one
		}
		all = append(all, ".ds-"+pattern)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
