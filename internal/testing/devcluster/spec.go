package devcluster

import (
	"cmp"
	"os"
	"strconv"
	"strings"
)

// spec says which engine to run.
type spec struct {
	version       string
	elasticsearch bool
	secure        bool
}

func specFromEnvironment() spec {
	version := cmp.Or(os.Getenv("CREATEONCE_TEST_VERSION"), "2.19.1")
	prefix, _, _ := strings.Cut(version, ".")
	major, _ := strconv.Atoi(prefix)
	const oldestElasticsearch = 7 // the products' major versions do not overlap
	return spec{version: version, elasticsearch: major >= oldestElasticsearch, secure: os.Getenv("CREATEONCE_TEST_SECURE") == "1"}
}

func (s spec) url(port string) string {
	if s.secure {
		return "http://" + s.superuser() + ":" + superuserPassword + "@127.0.0.1:" + port
	}
	return "http://127.0.0.1:" + port
}

func (s spec) superuser() string {
	if s.elasticsearch {
		return "elastic"
	}
	return "admin"
}

// product is also the name of the engine's program and of its settings file.
func (s spec) product() string {
	if s.elasticsearch {
		return "elasticsearch"
	}
	return "opensearch"
}

func (s spec) image() string {
	if s.elasticsearch {
		return "elasticsearch:" + s.version
	}
	return "opensearchproject/opensearch:" + s.version
}

func (s spec) localOrigin() string {
	if s.elasticsearch {
		return "Elasticsearch " + s.version + ", the test distribution from Maven Central"
	}
	return "OpenSearch " + s.version + " from conda-forge"
}
