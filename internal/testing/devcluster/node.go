package devcluster

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// Node is one process of a Cluster. Its methods are for one goroutine at a time.
type Node struct {
	URL string

	installation installation
	dir          string
	javaOptions  string
	users        *fileUsers
	process      *os.Process
	exited       chan struct{}
}

func (n *Node) configDir() string { return filepath.Join(n.dir, "config") }

// tempDir lies apart, because Elasticsearch 8 refuses one that holds its configuration.
func (n *Node) tempDir() string { return filepath.Join(n.dir, "tmp") }

// gcLog is a JVM option that writes into the shared installation.
var gcLog = regexp.MustCompile(`(?m)^.*Xlog:gc.*$`)

func (n *Node) configure(httpPort, transportPort string, members []string) error {
	err := os.CopyFS(n.configDir(), os.DirFS(filepath.Join(n.installation.home, "config")))
	if err != nil {
		return err
	}
	err = os.Mkdir(n.tempDir(), 0o755)
	if err != nil {
		return err
	}
	options, err := os.ReadFile(filepath.Join(n.configDir(), "jvm.options"))
	if err != nil {
		return err
	}
	err = n.writeConfig("jvm.options", gcLog.ReplaceAllString(string(options), ""))
	if err != nil {
		return err
	}
	security, err := n.configureSecurity()
	if err != nil {
		return err
	}
	settings := []string{
		"cluster.name: createonce-" + members[0],
		"node.name: node-" + transportPort,
		"network.host: 127.0.0.1",
		"http.port: " + httpPort,
		"transport.port: " + transportPort,
		"path.data: " + filepath.Join(n.dir, "data"),
		"path.repo: " + filepath.Join(n.dir, "snapshots"),
		"path.logs: " + filepath.Join(n.dir, "logs"),
		"cluster.routing.allocation.disk.threshold_enabled: false",
	}
	settings = append(settings, n.discovery(members)...)
	settings = append(settings, security...)
	return n.writeConfig(n.installation.product()+".yml", settings...)
}

func (n *Node) discovery(members []string) []string {
	if len(members) == 1 {
		return []string{"discovery.type: single-node"}
	}
	voters := "cluster.initial_cluster_manager_nodes"
	if n.installation.elasticsearch {
		voters = "cluster.initial_master_nodes"
	}
	return []string{
		"discovery.seed_hosts: [127.0.0.1:" + strings.Join(members, ", 127.0.0.1:") + "]",
		voters + ": [node-" + strings.Join(members, ", node-") + "]",
		// A frozen node is replaced within seconds, not half a minute.
		"cluster.fault_detection.follower_check.timeout: 2s",
		"cluster.fault_detection.leader_check.timeout: 2s",
	}
}

// writeConfig replaces a file in one step, because a running node may be reading it.
func (n *Node) writeConfig(name string, lines ...string) error {
	draft := filepath.Join(n.dir, "draft")
	err := os.WriteFile(draft, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
	if err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(n.configDir(), name))
}

// Start launches the node's process, with whatever data it had. It does not wait for it to answer.
func (n *Node) Start() error {
	output, err := os.Create(filepath.Join(n.dir, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	prefix := "OPENSEARCH_"
	if n.installation.elasticsearch {
		prefix = "ES_"
	}
	cmd := exec.CommandContext(context.Background(), filepath.Join(n.installation.home, "bin", n.installation.product()))
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, output, output
	cmd.Env = append(os.Environ(),
		prefix+"JAVA_HOME="+n.installation.java,
		prefix+"PATH_CONF="+n.configDir(),
		prefix+"TMPDIR="+n.tempDir(),
		prefix+"JAVA_OPTS="+n.javaOptions,
	)
	confine(cmd)
	err = cmd.Start()
	if err != nil {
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
		_ = n.Signal(os.Kill)
		<-n.exited
		n.process = nil
	}
}

// Signal sends a signal to the node's process.
func (n *Node) Signal(signal os.Signal) error {
	if n.process == nil {
		return os.ErrProcessDone
	}
	return signalServer(n.process, signal)
}
