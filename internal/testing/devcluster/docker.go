package devcluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"
)

func startContainer(ctx context.Context, image string) (*Engine, error) {
	pool, err := dockertest.NewPool("")
	if err == nil {
		ping, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		err = pool.Client.PingWithContext(ping)
	}
	if err != nil {
		return nil, fmt.Errorf("%w from Docker: %w", ErrUnavailable, err)
	}

	env := []string{"discovery.type=single-node", "OPENSEARCH_JAVA_OPTS=" + heap(1), "ES_JAVA_OPTS=" + heap(1)}
	if strings.Contains(image, "elasticsearch") {
		env = append(env, "xpack.security.enabled=false")
	} else {
		env = append(env, "DISABLE_SECURITY_PLUGIN=true", "DISABLE_INSTALL_DEMO_CONFIG=true")
	}
	repository, tag := docker.ParseRepositoryTag(image)
	const port = "9200/tcp"
	container, err := pool.RunWithOptions(&dockertest.RunOptions{
		Repository:   repository,
		Tag:          tag,
		Env:          env,
		PortBindings: map[docker.Port][]docker.PortBinding{port: {{HostIP: "127.0.0.1"}}},
	}, func(host *docker.HostConfig) {
		host.AutoRemove, host.PublishAllPorts = true, false
	})
	if err != nil {
		return nil, fmt.Errorf("run image %s: %w", image, err)
	}
	engine := &Engine{
		URL:    "http://127.0.0.1:" + container.GetPort(port),
		Origin: "the Docker image " + image,
		stop:   func() { _ = pool.Purge(container) },
	}
	if err := awaitHealth(ctx, engine.URL, "wait_for_status=yellow", nil); err != nil {
		engine.Stop()
		return nil, err
	}
	return engine, nil
}
