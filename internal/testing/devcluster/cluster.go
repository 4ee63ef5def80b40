package devcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// Cluster is a set of local OpenSearch processes that a test may kill.
type Cluster struct {
	Nodes []*Node
	dir   string
}

// Node is one process of a Cluster. Its methods are for one goroutine at a time.
type Node struct {
	URL string

	installation installation
	dir          string
	heap         string
	process      *os.Process
	exited       chan struct{}
}

// StartCluster starts size nodes from conda-forge, and waits until they have formed a cluster.
func StartCluster(ctx context.Context, size int) (_ *Cluster, err error) {
	in, err := install(ctx)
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
		node := &Node{URL: "http://127.0.0.1:" + web[i], installation: in, dir: filepath.Join(c.dir, transport[i]), heap: heap(size)}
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

func heap(nodes int) string {
	if nodes > 1 {
		// These nodes restart often, and start much sooner without the optimising compiler.
		return "-Xms1g -Xmx1g -XX:TieredStopAtLevel=1"
	}
	return "-Xms2g -Xmx2g"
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

// gcLog is a JVM option that writes into the shared installation.
var gcLog = regexp.MustCompile(`(?m)^.*Xlog:gc.*$`)

func (n *Node) configure(httpPort, transportPort string, members []string) error {
	config := filepath.Join(n.dir, "config")
	if err := os.CopyFS(config, os.DirFS(filepath.Join(n.installation.home(), "config"))); err != nil {
		return err
	}
	options, err := os.ReadFile(filepath.Join(config, "jvm.options"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(config, "jvm.options"), gcLog.ReplaceAll(options, nil), 0o644); err != nil {
		return err
	}
	settings := []string{
		"cluster.name: createonce-" + members[0],
		"node.name: node-" + transportPort,
		"network.host: 127.0.0.1",
		"http.port: " + httpPort,
		"transport.port: " + transportPort,
		"path.data: " + filepath.Join(n.dir, "data"),
		"path.logs: " + filepath.Join(n.dir, "logs"),
		"cluster.routing.allocation.disk.threshold_enabled: false",
	}
	if len(members) == 1 {
		settings = append(settings, "discovery.type: single-node")
	} else {
		settings = append(settings,
			"discovery.seed_hosts: [127.0.0.1:"+strings.Join(members, ", 127.0.0.1:")+"]",
			"cluster.initial_cluster_manager_nodes: [node-"+strings.Join(members, ", node-")+"]",
			// A frozen node is replaced within seconds, not half a minute.
			"cluster.fault_detection.follower_check.timeout: 2s",
			"cluster.fault_detection.leader_check.timeout: 2s",
		)
	}
	return os.WriteFile(filepath.Join(config, "opensearch.yml"), []byte(strings.Join(settings, "\n")+"\n"), 0o644)
}

// Start launches the node's process, with whatever data it had. It does not wait for it to answer.
func (n *Node) Start() error {
	output, err := os.Create(filepath.Join(n.dir, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.CommandContext(context.Background(), filepath.Join(n.installation.home(), "bin", "opensearch"))
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, output, output
	cmd.Env = append(os.Environ(),
		"OPENSEARCH_JAVA_HOME="+n.installation.java(),
		"OPENSEARCH_PATH_CONF="+filepath.Join(n.dir, "config"),
		"OPENSEARCH_TMPDIR="+n.dir,
		"OPENSEARCH_JAVA_OPTS="+n.heap,
	)
	confine(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.process, n.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	return nil
}

// Kill ends the node's process at once.
func (n *Node) Kill() {
	if n.process != nil {
		_ = n.process.Kill()
		<-n.exited
	}
}

// Signal sends a signal to the node's process.
func (n *Node) Signal(signal os.Signal) error { return n.process.Signal(signal) }
