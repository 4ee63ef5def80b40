package devcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// Cluster is a set of local processes that a test may kill.
type Cluster struct {
	Nodes []*Node
	dir   string
}

// StartCluster starts size nodes without Docker or security, and waits until they have formed a cluster.
func StartCluster(ctx context.Context, size int) (*Cluster, error) {
	s := specFromEnvironment()
	s.secure = false
	return startCluster(ctx, s, size)
}

func startCluster(ctx context.Context, s spec, size int) (_ *Cluster, err error) {
	in, err := install(ctx, s)
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	if c.dir, err = os.MkdirTemp("", "createonce-engine-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	ports, err := freePorts(ctx, 2*size)
	if err != nil {
		return nil, err
	}
	web, transport := ports[:size], ports[size:]
	for i := range size {
		node := &Node{URL: s.url(web[i]), installation: in, dir: filepath.Join(c.dir, transport[i]), javaOptions: javaOptions(size)}
		if err := node.configure(web[i], transport[i], transport); err != nil {
			return nil, err
		}
		c.Nodes = append(c.Nodes, node)
	}
	if err := handOver(c.dir); err != nil {
		return nil, err
	}
	for _, node := range c.Nodes {
		if err := node.Start(); err != nil {
			return nil, err
		}
	}
	return c, c.AwaitGreen(ctx)
}

// AwaitGreen waits until every node has joined and every shard has all its copies.
func (c *Cluster) AwaitGreen(ctx context.Context) error {
	query := fmt.Sprintf("wait_for_status=green&wait_for_nodes=%d", len(c.Nodes))
	for _, node := range c.Nodes {
		if err := awaitHealth(ctx, node.URL, query, node.exited); err != nil {
			out, _ := os.ReadFile(filepath.Join(node.dir, "output"))
			const tail = 2000
			return fmt.Errorf("%w\n%s", err, out[max(len(out)-tail, 0):])
		}
	}
	return nil
}

// Stop kills every node and deletes the data.
func (c *Cluster) Stop() {
	for _, node := range c.Nodes {
		node.Kill()
	}
	_ = os.RemoveAll(c.dir)
}

// IsLongRun reports whether the long tests and the benchmarks were asked for.
func IsLongRun() bool { return os.Getenv("CREATEONCE_TEST_LONG") == "1" }

func javaOptions(nodes int) string {
	// The optimising compiler takes much of the CPU time of an engine that lives for only minutes.
	const quickCompiler = " -XX:TieredStopAtLevel=1"
	switch {
	case nodes > 1:
		return "-Xms1g -Xmx1g" + quickCompiler
	case IsLongRun(): // as for the benchmarks
		return "-Xms2g -Xmx2g"
	default:
		return "-Xms2g -Xmx2g" + quickCompiler
	}
}

func freePorts(ctx context.Context, count int) (ports []string, err error) {
	for range count {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		ports = append(ports, strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:"))
	}
	return ports, nil
}
