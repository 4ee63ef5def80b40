//go:build unix

package integration

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/internal/testing/linear"
	"github.com/createonce/createonce/registry"
)

const (
	changesHorizon = time.Minute // twice the longest that the faults can delay a write
	callsPerID     = 10
	idsInPlay      = 400
	actionsPerBulk = 40
)

var partitions = []string{january, february, "~-2025.03"}

// TestClusterChanges sends every kind of request for the same IDs through two serve processes, under faults.
func TestClusterChanges(t *testing.T) {
	needLong(t)
	cluster, err := devcluster.StartCluster(t.Context(), 3)
	requireEngine(t, err)
	t.Cleanup(cluster.Stop)
	c := &changers{site: newSiteAt(t, cluster.Nodes[0].URL), history: map[string][]linear.Call{}, mishaps: map[string][]mishap{}}
	for _, index := range partitions {
		c.do("PUT /"+index, `{"settings":{"number_of_shards":2,"number_of_replicas":1},"mappings":{"dynamic":false}}`)
		c.do("PUT /"+index+"/_alias/~-all", fmt.Sprintf(`{"is_write_index":%t}`, index == february))
	}
	c.init(registry.Spec{Shards: 3, Horizon: changesHorizon})
	var injected *atomic.Int64
	c.gateway, injected = faultyProxy(t, cluster, 200, c.noteFault)
	c.startServe(0)
	c.startServe(1)

	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for client := range 6 {
		clients.Go(func() { c.runClient(ctx, client) })
	}
	for round := range *clusterRounds {
		c.disturb(cluster, round)
	}
	stop()
	clients.Wait()

	time.Sleep(changesHorizon) // until no write can land
	c.command("repair", "--only", "moving", "--apply", "--backup", c.path("backup")).exits(0)
	t.Logf("%d nodes and %[1]d serve processes killed; %d requests given a fault", *clusterRounds, injected.Load())
	c.judge()
}

// changers are the clients of two serve processes, and what each was told.
type changers struct {
	*site
	gateway string
	serving [2]atomic.Pointer[proxied]
	sent    atomic.Int64

	mu      sync.Mutex
	history map[string][]linear.Call
	mishaps map[string][]mishap // by ID; under "" those that can have hit any
}

// mishap is a time in which a write of a document may have lost its answer, or been run twice.
type mishap struct {
	from, to int64
	repeated bool
}

func (c *changers) noteMishap(id string, from time.Time, repeated bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mishaps[id] = append(c.mishaps[id], mishap{from.UnixNano(), time.Now().UnixNano(), repeated})
}

func (c *changers) noteFault(x *exchange, repeated bool) {
	if !x.writesDocuments() {
		return
	}
	for _, line := range jsonLines(x.body) {
		if id := line.Get("*._id"); id.Exists() {
			c.noteMishap(id.Str, time.Now(), repeated)
		}
	}
}

func (c *changers) startServe(slot int) {
	c.serving[slot].Store(new(c.serve("--url", c.gateway, "--grace", clusterGrace.String(), "--retry-for", "5s")))
}

// disturb freezes one serve process past Grace, kills the other, and then kills a node.
func (c *changers) disturb(cluster *devcluster.Cluster, round int) {
	const calm = 5 * time.Second
	frozen, killed, node := c.serving[round%2].Load().server, (round+1)%2, cluster.Nodes[round%3]
	time.Sleep(calm)
	require.NoError(c.t, frozen.Process.Signal(syscall.SIGSTOP))
	time.Sleep(3 * clusterGrace)
	require.NoError(c.t, frozen.Process.Signal(syscall.SIGCONT))
	time.Sleep(calm)
	c.serving[killed].Load().server.kill()
	c.startServe(killed)
	time.Sleep(calm)

	began := time.Now()
	node.Kill()
	time.Sleep(clusterGrace)
	c.noteMishap("", began, true) // the engine runs again what the node had not answered
	require.NoError(c.t, node.Start())
	require.NoError(c.t, cluster.AwaitGreen(c.t.Context()))
}

func (c *changers) runClient(ctx context.Context, client int) {
	random := rand.New(rand.NewPCG(uint64(client), 0))
	for ctx.Err() == nil {
		// The IDs in play shift, so that each history stays short enough to judge.
		last := c.sent.Add(actionsPerBulk)
		ids, calls := make([]string, actionsPerBulk), make([]linear.Call, actionsPerBulk)
		onlyReads := random.IntN(4) == 0
		var lines []string
		for i, offset := range random.Perm(idsInPlay)[:actionsPerBulk] {
			ids[i] = numberedID(int(last/callsPerID) + offset)
			calls[i] = linear.Call{Kind: linear.Get, Content: fmt.Sprint("c", last-int64(i))}
			if !onlyReads {
				calls[i].Kind = pickOne(random, linear.Create, linear.Index, linear.Index, linear.Update, linear.Upsert, linear.Delete)
			}
			lines = append(lines, c.spell(random, ids[i], &calls[i]))
		}
		path, body, field := "/_bulk", strings.Join(lines, "\n")+"\n", "items.#.*"
		if onlyReads {
			path, body, field = "/_mget", `{"docs":[`+strings.Join(lines, ",")+`]}`, "docs"
		}
		began := time.Now()
		answers := post(c.serving[client%2].Load().url+path, c.name(body)).Get(field).Array()
		c.record(ids, calls, answers, began)
		if len(answers) == 0 {
			time.Sleep(clusterGrace) // its serve process is being started again
		}
	}
}

func pickOne[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// spell chooses the name that a call goes to, and returns its part of a request.
func (c *changers) spell(random *rand.Rand, id string, call *linear.Call) string {
	name := pickOne(random, partitions...)
	call.Reach = []string{c.name(name)}
	if slices.Contains([]linear.Kind{linear.Update, linear.Delete, linear.Get}, call.Kind) && random.IntN(3) > 0 {
		name, call.Reach = "~-2025*", nil
	}
	// Only through an alias can a create finish the job of a dead writer that named another index.
	if call.Kind == linear.Create && random.IntN(3) > 0 {
		name, call.Reach = "~-all", strings.Fields(c.name(strings.Join(partitions, " ")))
	}
	source, addition := `{"by":"`+call.Content+`"}`, `{"doc":{"`+call.Content+`":1}`
	switch call.Kind {
	case linear.Create:
		return act("create", id, in(name)) + "\n" + source
	case linear.Index:
		return act("index", id, in(name)) + "\n" + source
	case linear.Update:
		return act("update", id, in(name)) + "\n" + addition + "}"
	case linear.Upsert:
		return act("update", id, in(name)) + "\n" + addition + `,"upsert":` + source + "}"
	case linear.Delete:
		return act("delete", id, in(name))
	default:
		return `{"_id":"` + id + `",` + in(name) + `}`
	}
}

// post returns the reply's body, or nothing if none came.
func post(url, body string) gjson.Result {
	res, err := http.Post(url, "application/json", strings.NewReader(body)) //nolint:noctx // Serve ends every request by itself.
	if err != nil {
		return gjson.Result{}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return gjson.Result{}
	}
	return gjson.ParseBytes(text)
}

func (c *changers) record(ids []string, calls []linear.Call, answers []gjson.Result, began time.Time) {
	ended := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, call := range calls {
		call.Began, call.Ended = began.UnixNano(), ended.UnixNano()
		if i < len(answers) {
			call.Outcome = outcomeOf(call.Kind, answers[i])
			call.Told = linear.Document{Index: answers[i].Get("_index").Str, Content: linear.Writers(answers[i].Get("_source").Raw)}
		}
		// A call that is left out of the history must have had no effect.
		isUnsent := i < len(answers) && strings.Contains(answers[i].Get("error.reason").Str, "not sent, because this bulk must be sent again")
		if isUnsent || call.Outcome == linear.InDoubt && call.Kind == linear.Get {
			continue
		}
		call.Unanswered = call.Outcome == linear.InDoubt
		c.history[ids[i]] = append(c.history[ids[i]], call)
	}
}

func outcomeOf(kind linear.Kind, answer gjson.Result) linear.Outcome {
	status, found := answer.Get("status").Int(), answer.Get("found")
	switch {
	case found.Bool(), answer.Get("result").Str == "noop", status == http.StatusConflict && kind == linear.Create:
		return linear.Found
	case found.Exists(), status == http.StatusNotFound:
		return linear.NotFound
	case status == http.StatusCreated && kind == linear.Index:
		return linear.Stored // a document that has moved is new to its index
	case status == http.StatusCreated:
		return linear.Created
	case status == http.StatusOK:
		return linear.Changed
	default:
		return linear.InDoubt
	}
}

// withMishaps tells the judge which calls a fault has hit. A write that is run twice can be applied twice, as it can without serve.
func (c *changers) withMishaps(id string) (calls []linear.Call) {
	for _, call := range c.history[id] {
		repeated := false
		for _, m := range slices.Concat(c.mishaps[id], c.mishaps[""]) {
			if call.Kind != linear.Get && m.from <= call.Ended && call.Began <= m.to {
				call.Unanswered, repeated = true, repeated || m.repeated
			}
		}
		calls = append(calls, call)
		if repeated {
			call.Outcome = linear.InDoubt
			calls = append(calls, call)
		}
	}
	return calls
}

func (c *changers) judge() {
	stored := map[string]linear.Document{}
	for _, doc := range c.documents(true) {
		require.NotContains(c.t, stored, doc.ID, "it has a second copy in %s", doc.Index)
		stored[doc.ID] = linear.Document{Index: doc.Index, Content: linear.Writers(doc.Source)}
	}
	outcomes, illegal := map[linear.Outcome]int{}, 0
	for id, history := range c.history {
		for _, call := range history {
			outcomes[call.Outcome]++
		}
		last := linear.Call{Kind: linear.Get, Outcome: linear.NotFound, Began: time.Now().UnixNano(), Ended: time.Now().UnixNano() + 1}
		if last.Told = stored[id]; last.Told.Index != "" {
			last.Outcome = linear.Found
		}
		if calls := append(c.withMishaps(id), last); !linear.Check(calls) {
			illegal++
			c.t.Errorf("%s has an illegal history: %+v", id, calls)
		}
	}
	moved := c.do("POST /~/_search?size=10000&_source=from").Get("hits.hits.#._source.from").Array()
	c.t.Logf("%d IDs, of which %d had moved by the end; %d calls, %d of them left in doubt; %d illegal histories",
		len(c.history), len(moved), c.sent.Load(), outcomes[linear.InDoubt], illegal)
	require.NotEmpty(c.t, moved)
	require.Greater(c.t, outcomes[linear.Changed], outcomes[linear.InDoubt]/2, "too few calls were answered to show anything")
}
