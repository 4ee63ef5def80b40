//go:build unix

package integration

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/registry"
)

var clusterRounds = flag.Int("rounds", 10, "rounds of the cluster tests; each kills one node")

// TestClusterUnderFaults runs the guard and the naive design side by side, through the same faults.
func TestClusterUnderFaults(t *testing.T) {
	const idsPerRound = 10_000
	needLong(t)
	cluster, err := devcluster.StartCluster(t.Context(), 3)
	requireEngine(t, err)
	t.Cleanup(cluster.Stop)
	proxy, injected := faultyProxy(t, cluster, 60, func(*exchange, bool) {})
	guarded, naive := newTeam(t, "guard", cluster, proxy), newTeam(t, "naive", cluster, proxy)
	guarded.init(registry.Spec{Shards: 3})
	naive.do("PUT /~", `{"settings":{"number_of_shards":3,"number_of_replicas":1}}`)

	random := rand.New(rand.NewPCG(1, 1))
	for round := range *clusterRounds {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		var importing sync.WaitGroup
		for _, team := range []*team{guarded, naive} {
			for slot := range team.running {
				importing.Go(func() { team.importRange(ctx, slot, round*idsPerRound, (round+1)*idsPerRound) })
			}
		}
		signalImporters := func(slot int, signal syscall.Signal) {
			guarded.signal(slot, signal)
			naive.signal(slot, signal)
		}
		wait := func() { time.Sleep(time.Second + time.Duration(random.IntN(1000))*time.Millisecond) }
		victim, frozen := cluster.Nodes[round%3], random.IntN(3)

		wait()
		signalImporters(frozen, syscall.SIGSTOP)
		wait()
		signalImporters((frozen+1)%3, syscall.SIGKILL)
		if round%2 == 1 {
			require.NoError(t, victim.Signal(syscall.SIGSTOP))
			time.Sleep(8 * clusterGrace)
			require.NoError(t, victim.Signal(syscall.SIGCONT))
		}
		wait()
		signalImporters(frozen, syscall.SIGCONT)
		wait()
		victim.Kill()
		wait()
		signalImporters((frozen+2)%3, syscall.SIGKILL)
		require.NoError(t, victim.Start())

		importing.Wait()
		require.NoError(t, ctx.Err(), "round %d did not end", round)
		cancel()
		require.NoError(t, cluster.AwaitGreen(t.Context()))
	}
	time.Sleep(longestDelay) // for the last late request

	ids := *clusterRounds * idsPerRound
	t.Logf("%d IDs; %d nodes killed, %d frozen; %d requests given a fault", ids, *clusterRounds, *clusterRounds/2, injected.Load())
	ours, theirs := guarded.judge(ids), naive.judge(ids)
	require.Zero(t, ours)
	require.NotZero(t, theirs, "the faults were too mild to show anything")
}

const longestDelay = 4 * clusterGrace

// faultyProxy gives each of five faults to one request in so many, and calls onFault before it does.
func faultyProxy(t *testing.T, cluster *devcluster.Cluster, oneIn int, onFault func(x *exchange, repeats bool)) (url string, injected *atomic.Int64) {
	injected = new(atomic.Int64)
	var late sync.WaitGroup
	misbehave := func(x *exchange) {
		const lostReply, delayed, repeated, throttled, unavailable = 0, 1, 2, 3, 4
		kind := rand.IntN(oneIn)
		if kind > unavailable {
			passNotingFailure(x, func() { onFault(x, false) })
			return
		}
		injected.Add(1)
		onFault(x, kind == repeated)
		switch kind {
		case lostReply:
			x.passUnheard()
			x.WriteHeader(http.StatusGatewayTimeout)
		case delayed:
			late.Go(func() {
				time.Sleep(rand.N(longestDelay))
				x.passUnheard()
			})
			x.WriteHeader(http.StatusGatewayTimeout)
		case repeated:
			x.passUnheard()
			x.pass()
		case throttled:
			x.WriteHeader(http.StatusTooManyRequests)
		case unavailable:
			x.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	var nodes []http.Handler
	for _, node := range cluster.Nodes {
		nodes = append(nodes, gatewayHandler(t, node.URL, misbehave))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { nodes[rand.IntN(len(nodes))].ServeHTTP(w, r) }))
	t.Cleanup(func() {
		server.Close()
		late.Wait()
	})
	return server.URL, injected
}

// passNotingFailure calls failed if the request or an item gets a 5xx, as it does at a node that is down.
func passNotingFailure(x *exchange, failed func()) {
	reply := httptest.NewRecorder()
	x.request.Header.Del("Accept-Encoding")
	x.sendTo(reply)
	if reply.Code >= http.StatusInternalServerError || strings.Contains(reply.Body.String(), `"status":5`) {
		failed()
	}
	maps.Copy(x.Header(), reply.Header())
	x.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(x)
}

// team is three importers of one design, each with an index of its own.
type team struct {
	*site
	design, proxy string

	mu            sync.Mutex
	running       [3]*os.Process
	started       int
	kills, frozen int
	history       map[string][]porcupine.Operation
}

func newTeam(t *testing.T, design string, cluster *devcluster.Cluster, proxy string) *team {
	team := &team{site: newSiteAt(t, cluster.Nodes[0].URL), design: design, proxy: proxy, history: map[string][]porcupine.Operation{}}
	for slot := range team.running {
		team.do(fmt.Sprint("PUT /~-", slot), `{"settings":{"number_of_shards":2,"number_of_replicas":1}}`)
	}
	return team
}

func (m *team) signal(slot int, signal syscall.Signal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if process := m.running[slot]; process == nil || process.Signal(signal) != nil {
		return
	}
	switch signal {
	case syscall.SIGKILL:
		m.kills++
	case syscall.SIGSTOP:
		m.frozen++
	}
}

// importRange starts importers until each ID has been acknowledged to this slot.
func (m *team) importRange(ctx context.Context, slot, from, to int) {
	left := map[string]bool{}
	for i := from; i < to; i++ {
		left[fmt.Sprintf("%07d", i)] = true
	}
	for len(left) > 0 && ctx.Err() == nil {
		cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestClusterWorker$")
		cmd.Stdin = strings.NewReader(strings.Join(slices.Sorted(maps.Keys(left)), "\n"))
		out, err := cmd.StdoutPipe()
		m.mu.Lock()
		m.started++
		cmd.Env = append(os.Environ(), fmt.Sprintf("CREATEONCE_TEST_WORKER=%s %s %s %[3]s-%d w%d", m.design, m.proxy, m.prefix, slot, m.started))
		ok := assert.NoError(m.t, err) && assert.NoError(m.t, cmd.Start())
		m.running[slot] = cmd.Process
		m.mu.Unlock()
		if !ok {
			return
		}
		for lines := bufio.NewScanner(out); lines.Scan(); {
			delete(left, m.record(lines.Text()))
		}
		_ = cmd.Wait()
	}
}

// report is what an importer was told about an ID, or what the engine holds at the end.
type report struct{ outcome, index, by string }

func (m *team) record(line string) (id string) {
	assert.False(m.t, strings.HasPrefix(line, "stop"), "a passing fault stopped an import: %s", line)
	var told report
	var op porcupine.Operation
	if _, err := fmt.Sscanf(line, "ack %s %s %s %s %d %d", &id, &told.outcome, &told.index, &told.by, &op.Call, &op.Return); err != nil {
		return ""
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	op.Output = told
	m.history[id] = append(m.history[id], op)
	return id
}

// oneID is the promises as a state machine. Its state is the report that first showed the document.
// A Located may come first, since an importer can be killed, or lose its reply, after its write.
var oneID = porcupine.Model{
	Init: func() any { return report{} },
	Step: func(state, _, output any) (bool, any) {
		first, told := state.(report), output.(report)
		switch {
		case first == report{}:
			return told.outcome != "stored", told
		case told.outcome == "stored" && first.outcome == "created":
			return told.index == first.index && told.by == first.by, first
		default:
			return told.outcome != "created" && told.index == first.index, first
		}
	},
}

type damage struct{ Duplicated, Lost, FalseResults, IllegalHistories int }

func (m *team) judge(ids int) (found damage) {
	require.Equal(m.t, ids, len(m.history)) //nolint:testifylint // Len would print every ID.
	stored := map[string][]report{}
	for _, doc := range m.documents(true) {
		stored[doc.ID] = append(stored[doc.ID], report{"stored", doc.Index, gjson.Get(doc.Source, "by").Str})
	}
	results := 0
	for id, history := range m.history {
		results += len(history)
		for _, op := range history {
			if !slices.ContainsFunc(stored[id], func(r report) bool { return r.index == op.Output.(report).index }) {
				found.FalseResults++
			}
		}
		if len(stored[id]) > 1 {
			found.Duplicated++
		} else if len(stored[id]) == 0 {
			found.Lost++
			stored[id] = []report{{outcome: "stored"}}
		}
		for _, final := range stored[id] {
			history = append(history, porcupine.Operation{Output: final, Call: math.MaxInt64 - 1, Return: math.MaxInt64})
		}
		if !porcupine.CheckOperations(oneID, history) {
			found.IllegalHistories++
		}
	}
	m.t.Logf("%s: %d results; %d importers killed, %d frozen; %+v", m.design, results, m.kills, m.frozen, found)
	return found
}
