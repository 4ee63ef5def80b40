package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/registry"
)

// tool returns a command that runs in deploy/. If the tool is missing it skips the test, except under .ci/deploy.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	_, err := exec.LookPath(name)
	if err != nil && os.Getenv("CREATEONCE_TEST_DEPLOY") != "1" {
		t.Skipf("%s is missing; .ci/deploy installs it", name)
	}
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = "../deploy"
	return cmd
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// background runs a tool until the test ends.
func (s *site) background(cmd *exec.Cmd) *process {
	p := &process{Cmd: cmd, site: s}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	s.t.Cleanup(p.start().kill)
	return p
}

func unusedAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func TestDeployAlertsFire(t *testing.T) {
	t.Parallel()
	outputOf(t, tool(t, "promtool", "test", "rules", "alerts_test.yaml"))
	rules, err := os.ReadFile("../deploy/alerts.yaml")
	require.NoError(t, err)
	tests, err := os.ReadFile("../deploy/alerts_test.yaml")
	require.NoError(t, err)
	manual, err := os.ReadFile("../deploy/README.md")
	require.NoError(t, err)
	for _, alert := range regexp.MustCompile(`alert: Createonce(\w+)`).FindAllStringSubmatch(string(rules), -1) {
		require.Contains(t, string(tests), `alertname="Createonce`+alert[1]+`"`)
		require.Contains(t, string(manual), "| `"+alert[1]+"` |")
	}
}

func TestDeployQueriesFindWhatServeExports(t *testing.T) {
	prometheus := tool(t, "prometheus")
	s := newSite(t)
	s.init(registry.Spec{Horizon: 20 * time.Second}) // so that upkeep has a round within 5 s
	guarding := s.serve("--metrics-listen", "127.0.0.1:0")
	observer := s.observe()
	noUpkeep := s.serve("--metrics-listen", "127.0.0.1:0", "--url", s.gateway(func(x *exchange) { x.WriteHeader(http.StatusUnauthorized) }))
	noUpkeep.server.prints("no upkeep")
	rulesFile, err := filepath.Abs("../deploy/alerts.yaml")
	require.NoError(t, err)
	config := []string{"global: {scrape_interval: 1s}", fmt.Sprintf("rule_files: [%q]", rulesFile), "scrape_configs:"}
	for job, p := range map[string]proxied{"createonce": guarding, "observer": observer, "no-upkeep": noUpkeep} {
		config = append(config, fmt.Sprintf("- {job_name: %s, static_configs: [{targets: [%q]}]}", job, p.monitor()))
	}
	address := unusedAddress(t)
	prometheus.Args = append(prometheus.Args,
		"--config.file", s.file("prometheus.yaml", config...), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address)
	s.background(prometheus).prints("Server is ready")
	ask := func(path string) gjson.Result {
		res, body := send(t, http.MethodGet, "http://"+address+"/api/v1/"+path, "", nil)
		require.Equal(t, http.StatusOK, res.StatusCode, body)
		return gjson.Get(body, "data")
	}
	hasData := func(query string) bool { return ask("query?query=" + url.QueryEscape(query)).Get("result.0").Exists() }
	requireData := func(query string) {
		for deadline := time.Now().Add(time.Minute); !hasData(query); time.Sleep(200 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "no data for %s", query)
		}
	}

	requireData(`count(count_over_time(createonce_observing[1m]) > 1) == 3`)
	guarding.bulk("/~-1/_bulk", act("create", "a"), `{}`, act("create", "a"), `{}`)
	observer.bulk("/~-2/_bulk", act("create", "a"), `{}`)
	requireData(`createonce_observing{job="observer"} == 1`)
	requireData(`sum(rate(createonce_observed_total[1m])) > 0`)

	queries := gjson.Get(s.read("../deploy/dashboard.json"), "panels.#.targets.#.expr|@flatten").Array()
	require.NotEmpty(t, queries)
	for _, query := range queries {
		requireData(strings.NewReplacer("$job", "createonce", "$__rate_interval", "5m").Replace(query.Str))
	}

	// A rule gives nothing while all is well, so each series that it names is looked for alone.
	rules := ask("rules").Get("groups.0.rules.#.query").Array()
	require.NotEmpty(t, rules)
	selectors, choice := regexp.MustCompile(`\b(createonce_\w+|up\b)(\{.*?\})?`), regexp.MustCompile(`=~"(.*?)"`)
	for _, rule := range rules {
		require.False(t, hasData(rule.Str), "misfires: %s", rule.Str)
		for _, selector := range selectors.FindAllString(rule.Str, -1) {
			requireData(selector)
			if values := choice.FindStringSubmatch(selector); values != nil {
				requireData(fmt.Sprintf("count by (job) (%s) == %d", selector, strings.Count(values[1], "|")+1))
			}
		}
	}
}

func TestDeployRollingRestartFailsNoRequest(t *testing.T) {
	haproxy := tool(t, "haproxy")
	s := importing(t)
	s.do("PUT /~-1")
	front := unusedAddress(t)
	// With no second attempt, a request that reaches a stopped instance fails.
	config := strings.NewReplacer("127.0.0.1:9270", front, "mode http", "mode http\n    retries 0").Replace(s.read("../deploy/haproxy.cfg"))
	var instances [2]proxied
	for i := range instances {
		instances[i] = s.serve("--metrics-listen", "127.0.0.1:0")
		_, port, err := net.SplitHostPort(instances[i].monitor())
		require.NoError(t, err)
		config = strings.Replace(config, fmt.Sprintf("192.0.2.%d:9280 port 9281", i+1), strings.TrimPrefix(instances[i].url, "http://")+" port "+port, 1)
	}
	require.NotContains(t, config, "192.0.2.")
	haproxy.Args = append(haproxy.Args, "-db", "-f", s.file("haproxy.cfg", config))
	balancer := s.background(haproxy)
	create := func(id string) error {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+front+s.name("/~-1/_create/"+id), strings.NewReader(`{}`))
		if err != nil {
			return err
		}
		req.Header.Set("Content-Type", "application/json")
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		if res.StatusCode != http.StatusCreated {
			return fmt.Errorf("status %d: %s", res.StatusCode, body)
		}
		return err
	}
	s.eventually(func() bool { return create("first") == nil })

	var (
		sent    atomic.Int64
		done    atomic.Bool
		writers sync.WaitGroup
	)
	stop := func() {
		done.Store(true)
		writers.Wait()
	}
	defer stop()
	for range 8 {
		writers.Go(func() {
			for !done.Load() && assert.NoError(t, create(fmt.Sprint(sent.Add(1)))) {
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	hasServed := regexp.MustCompile(`createonce_requests_total\{route="\w+",status="201"\} [1-9]`)
	for _, old := range instances {
		old.server.signal(syscall.SIGTERM).exits(0)
		fresh := s.serve("--listen", strings.TrimPrefix(old.url, "http://"), "--metrics-listen", old.monitor())
		s.eventually(func() bool { return t.Failed() || hasServed.MatchString(fresh.metrics()) })
	}
	stop()
	require.False(t, t.Failed(), balancer.stderr.String())
	s.requireUnique(int(sent.Load()) + 1)
	t.Logf("%d requests", sent.Load())
}

func TestDeploySystemdUnit(t *testing.T) {
	verify := tool(t, "systemd-analyze", "verify")
	s := importing(t)
	unit := strings.Replace(s.read("../deploy/createonce.service"), "/usr/local/bin/createonce", program(t, "cmd/createonce"), 1)
	verify.Args = append(verify.Args, s.file("createonce.service", unit))
	require.NotContains(t, outputOf(t, verify), "createonce.service", "a misspelt setting is only a warning")
	s.serve("--config", "../deploy/config.json", "--metrics-listen", "127.0.0.1:0").do("PUT /~-1/_create/a", `{}`)
}

func TestDeployComposeFile(t *testing.T) {
	config := tool(t, "docker-compose", "config", "--format", "json")
	s := newSite(t)
	out, err := config.Output()
	require.NoError(t, err)
	commandOf := func(service string) (args []string) {
		for _, arg := range gjson.GetBytes(out, "services."+service+".command").Array() {
			args = append(args, strings.Replace(arg.Str, "logs-", "~-", 1))
		}
		require.NotEmpty(t, args)
		return args
	}
	s.command(commandOf("init")...).exits(0)
	s.serve(commandOf("serve")[1:]...).do("PUT /~-1/_create/a", `{}`)
	s.requireUnique(1)
}

func TestDeployKubernetesNamesRealVariablesAndPaths(t *testing.T) {
	s := importing(t)
	manifests := s.read("../deploy/kubernetes.yaml")
	help := s.command("serve", "--help").exits(0).stdout.String()
	variables := regexp.MustCompile(`CREATEONCE_\w+`).FindAllString(manifests, -1)
	require.NotEmpty(t, variables)
	for _, variable := range variables {
		require.Contains(t, help, "($"+variable+")")
	}
	monitor := s.serve("--metrics-listen", "127.0.0.1:0").monitor()
	probes := regexp.MustCompile(`httpGet: \{path: (\S+),`).FindAllStringSubmatch(manifests, -1)
	require.Len(t, probes, 2)
	for _, probe := range probes {
		res, _ := send(t, http.MethodGet, "http://"+monitor+probe[1], "", nil)
		require.Equal(t, http.StatusOK, res.StatusCode)
	}
}
