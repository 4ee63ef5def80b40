package devcluster

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"
)

func startContainer(ctx context.Context, s spec, image string) (*Engine, error) {
	pool, err := dockertest.NewPool("")
	if err == nil {
		ping, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		err = pool.Client.PingWithContext(ping)
	}
	if err != nil {
		return nil, fmt.Errorf("%w from Docker: %w", ErrUnavailable, err)
	}

	repository, tag := docker.ParseRepositoryTag(image)
	const port = "9200/tcp"
	container, err := pool.RunWithOptions(&dockertest.RunOptions{
		Repository:   repository,
		Tag:          tag,
		Env:          containerEnvironment(s),
		PortBindings: map[docker.Port][]docker.PortBinding{port: {{HostIP: "127.0.0.1"}}},
	}, func(host *docker.HostConfig) {
		host.AutoRemove, host.PublishAllPorts = true, false
	})
	if err != nil {
		return nil, fmt.Errorf("run image %s: %w", image, err)
	}
	engine := &Engine{
		URL:    s.url(container.GetPort(port)),
		Origin: "the Docker image " + image,
		stop:   func() { _ = pool.Purge(container) },
	}
	err = awaitHealth(ctx, engine.URL, "wait_for_status=yellow", nil)
	if err == nil && s.secure && !s.elasticsearch {
		// The image gives every user a further role, which would hide a missing privilege.
		_, err = call(ctx, http.MethodDelete, engine.URL+openSearchSecurityAPI+"/rolesmapping/own_index", "")
	}
	if err != nil {
		engine.Stop()
		return nil, err
	}
	return engine, nil
}

func containerEnvironment(s spec) []string {
	env := []string{"discovery.type=single-node", "OPENSEARCH_JAVA_OPTS=" + javaOptions(1), "ES_JAVA_OPTS=" + javaOptions(1)}
	switch {
	case s.elasticsearch && s.secure:
		return append(env, "xpack.security.enabled=true", "ELASTIC_PASSWORD="+superuserPassword)
	case s.elasticsearch:
		return append(env, "xpack.security.enabled=false")
	case s.secure:
		return append(env, "plugins.security.ssl.http.enabled=false", "OPENSEARCH_INITIAL_ADMIN_PASSWORD="+superuserPassword)
	default:
		return append(env, "DISABLE_SECURITY_PLUGIN=true", "DISABLE_INSTALL_DEMO_CONFIG=true")
	}
}
