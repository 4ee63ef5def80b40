package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

// shipper is a real program, which runs with its configuration from examples/shippers.
type shipper struct {
	name   string
	config string
	long   bool // it takes minutes to build
	// wantsElasticsearch says that it works with OpenSearch only if that poses as Elasticsearch.
	wantsElasticsearch bool
	// patience is longer than the program's default wait before it sends again. What is missing after that counts as lost.
	patience time.Duration
	// start runs the program, and returns a function that gives it events without waiting for their delivery.
	start func(r *shipperRun) func([]event)
}

var shippers = []shipper{
	{name: "rsyslog", config: "rsyslog.conf", patience: 45 * time.Second, start: startRsyslog},
	{name: "syslog-ng", config: "syslog-ng.conf", patience: 80 * time.Second, start: startSyslogNG},
	{name: "elasticdump", config: "elasticdump.sh", patience: 45 * time.Second, start: startElasticdump},
	{name: "Telegraf", config: "telegraf.conf", long: true, patience: 45 * time.Second, start: startTelegraf},
	{name: "otelcol", config: "otelcol.yaml", long: true, wantsElasticsearch: true, patience: 45 * time.Second, start: startCollector},
	{name: "libbeat", config: "filebeat.yml", long: true, wantsElasticsearch: true, patience: 80 * time.Second, start: startLibbeat},
}

// event is one line of an application's log.
type event struct {
	ID      string `json:"id"`
	Time    string `json:"time"`
	Message string `json:"message"`
	Index   string `json:"index,omitempty"`
}

func (e event) String() string {
	line, _ := json.Marshal(e)
	return string(line)
}

// configure copies the shipper's example with the test's address and index, and returns the copy's path.
// The arguments are further pairs of a text in the example and its replacement.
func (r *shipperRun) configure(pairs ...string) string {
	text := r.read(filepath.Join("../examples/shippers", r.shipper.config))
	pairs = append(pairs, "http://127.0.0.1:9280", r.address, "logs-write", r.index)
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(r.t, text, pairs[i])
		text = strings.ReplaceAll(text, pairs[i], pairs[i+1])
	}
	return r.file(r.shipper.config, text)
}

// configureLog is configure for a shipper that follows a file. It also returns a function that appends to that file.
func (r *shipperRun) configureLog(pairs ...string) (config string, write func([]event)) {
	file, err := os.Create(r.path("events.json"))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = file.Close() })
	return r.configure(append(pairs, "/var/log/app/events.json", file.Name())...), func(events []event) {
		var lines strings.Builder
		for _, e := range events {
			fmt.Fprintln(&lines, e)
		}
		_, err := file.WriteString(lines.String())
		require.NoError(r.t, err)
	}
}

func (r *shipperRun) program(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), name, args...)
	cmd.Stdout, cmd.Stderr = &r.log, &r.log
	return cmd
}

// daemon runs a program until the test ends.
func (r *shipperRun) daemon(name string, args ...string) {
	cmd := r.program(name, args...)
	require.NoError(r.t, cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() })
}

// startRsyslog leaves out the example's one retry setting, so that rsyslog runs with its default.
func startRsyslog(r *shipperRun) func([]event) {
	return startRsyslogWith(r, `action.resumeRetryCount="-1"`, "")
}

func startRsyslogWith(r *shipperRun, pairs ...string) func([]event) {
	config, write := r.configureLog(append(pairs, "/var/spool/rsyslog", r.t.TempDir())...)
	r.daemon("rsyslogd", "-n", "-f", config, "-i", r.path("pid"))
	return write
}

func startSyslogNG(r *shipperRun) func([]event) {
	config, write := r.configureLog()
	r.daemon("syslog-ng", "--foreground", "--stderr", "--no-caps", "--cfgfile", config,
		"--persist-file", r.path("persist"), "--pidfile", r.path("pid"), "--control", r.path("ctl"))
	return write
}

func startTelegraf(r *shipperRun) func([]event) {
	config, write := r.configureLog()
	r.daemon("telegraf", "--config", config)
	return write
}

func startLibbeat(r *shipperRun) func([]event) {
	config, write := r.configureLog()
	r.daemon("libbeat", config)
	return write
}

// startElasticdump restores each batch as a dump. A run that fails has lost nothing, because its user still has the dump
// and runs it again. Only a run that reports success can lose an event.
func startElasticdump(r *shipperRun) func([]event) {
	script := r.configure()
	var runs sync.WaitGroup
	r.t.Cleanup(runs.Wait)
	return func(events []event) {
		var records []string
		for _, e := range events {
			records = append(records, fmt.Sprintf(`{"_id":%q,"_source":%s}`, e.ID, e))
		}
		dump := r.file("dump.json", records...)
		runs.Go(func() {
			for r.program("sh", script, dump).Run() != nil {
				select {
				case <-r.t.Context().Done():
					return
				case <-time.After(faultLasts):
				}
			}
		})
	}
}

func startCollector(r *shipperRun) func([]event) {
	listener := listenAlone(r.t)
	receiver := listener.Addr().String()
	require.NoError(r.t, listener.Close())
	r.daemon("otelcol", "--config", r.configure("127.0.0.1:4318", receiver))
	r.eventually(func() bool { return strings.Contains(r.log.String(), "Everything is ready") })
	return func(events []event) {
		const (
			record  = `{"body":{"stringValue":%q},"attributes":[{"key":"elasticsearch.document_id","value":{"stringValue":%q}}]}`
			scope   = `{"attributes":[{"key":"elastic.mapping.mode","value":{"stringValue":"raw"}}]}`
			request = `{"resourceLogs":[{"scopeLogs":[{"scope":%s,"logRecords":[%s]}]}]}`
		)
		var records []string
		for _, e := range events {
			records = append(records, fmt.Sprintf(record, e, e.ID))
		}
		res, text := send(r.t, http.MethodPost, "http://"+receiver+"/v1/logs", fmt.Sprintf(request, scope, strings.Join(records, ",")), nil)
		require.Equal(r.t, http.StatusOK, res.StatusCode, text)
	}
}
