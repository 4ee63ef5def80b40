package integration

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/registry"
)

// A fault outlasts serve's own retries, so the shipper must deal with serve's answer.
const (
	shipperRetryFor = 4 * time.Second
	faultLasts      = 8 * time.Second
)

// shipperScenario is a story that a shipper goes through twice: directly, and through serve.
type shipperScenario struct {
	name   string
	only   string // the one shipper that it concerns, if any
	events int
	// doubles says that the engine alone stores some events twice, which shows that the replay took place.
	doubles bool
	// mayLose says that a shipper that gives up early loses events even without serve.
	mayLose bool
	play    func(r *shipperRun)
}

var shipperScenarios = []shipperScenario{
	{name: "Rollover", events: 300, doubles: true, play: replay(100, keepPast)},
	{name: "BlockedPast", events: 300, doubles: true, play: replay(100, blockPast)},
	{name: "Retention", events: 300, play: replay(100, deletePast)},
	{name: "Outage", events: 300, mayLose: true, play: outage},
	{name: "BlockedRegistry", events: 300, play: blockedRegistry},
	{name: "ClosedRegistry", events: 300, play: closedRegistry},
	{name: "PatientOutage", only: "rsyslog", events: 300, play: patientOutage},
	{name: "MixedBulk", only: "syslog-ng", events: 3000, play: mixedBulk},
	{name: "WarmIndexBlocked", only: "Telegraf", events: 4000, doubles: true, play: replay(1, blockPast)},
	{name: "WarmIndexDeleted", only: "Telegraf", events: 4000, play: replay(1, deletePast)},
	{name: "WrongType", only: "libbeat", events: 4100, play: wrongType},
}

// replay ships the first events, rolls the alias over, treats the old index, and then ships all events from the start.
func replay(first int, treat func(*site)) func(*shipperRun) {
	return func(r *shipperRun) {
		r.begin(r.events[:first])
		r.do("POST /~-write/_rollover", `{`+unmapped+`}`)
		treat(r.site)
		r.ship(r.events)
	}
}

func keepPast(*site)    {}
func blockPast(s *site) { s.block("~-000001") }

func deletePast(s *site) { s.do("DELETE /~-000001") }

func outage(r *shipperRun) { r.withFault(faultLasts, r.gateway.goAway, r.gateway.comeBack) }

// patientOutage runs rsyslog's example as it stands, with the setting that makes it wait for the engine.
func patientOutage(r *shipperRun) {
	r.shipper.start = func(r *shipperRun) func([]event) { return startRsyslogWith(r) }
	r.withFault(15*time.Second, r.gateway.goAway, r.gateway.comeBack)
}

func blockedRegistry(r *shipperRun) {
	r.withFault(faultLasts, r.onRegistry("PUT /~/_settings", `{"index.blocks.write":true}`), r.onRegistry("PUT /~/_settings", `{"index.blocks.write":null}`))
}

func closedRegistry(r *shipperRun) {
	r.withFault(faultLasts, r.onRegistry("POST /~/_close"), r.onRegistry("POST /~/_open"))
}

// mixedBulk sends every other event to an index that is not covered, while the registry is closed.
func mixedBulk(r *shipperRun) {
	r.do("PUT /~uncovered", `{`+unmapped+`}`)
	r.index = "${event.index}"
	for i := range r.events {
		r.events[i].Index = r.name([]string{"~-write", "~uncovered"}[i%2])
	}
	closedRegistry(r)
}

// wrongType lets libbeat see OpenSearch's true version, which makes it send a mapping type. The engine refuses such a bulk whole,
// so libbeat keeps the events, and they arrive once the operator has mended the version.
func wrongType(r *shipperRun) {
	needOpenSearch(r.t, "a version that libbeat takes for an old one")
	r.gateway.posesAs7.Store(false)
	r.ship = r.shipper.start(r)
	r.ship(r.events)
	refused := regexp.MustCompile(`400 Bad Request.*_type|dropping event`)
	r.eventually(func() bool { return refused.MatchString(r.log.String()) })
	r.gateway.posesAs7.Store(true)
}

func TestShippers(t *testing.T) {
	if os.Getenv("CREATEONCE_TEST_SHIPPERS") != "1" {
		t.Skip("run .ci/shippers, which installs the programs")
	}
	for _, program := range shippers {
		for _, scenario := range shipperScenarios {
			if scenario.only != "" && scenario.only != program.name {
				continue
			}
			t.Run(program.name+"/"+scenario.name, func(t *testing.T) {
				t.Parallel()
				if program.long {
					needLong(t)
				}
				compareRoutes(t, program, scenario)
			})
		}
	}
}

func compareRoutes(t *testing.T, program shipper, scenario shipperScenario) {
	needRoot(t)
	var direct, served *delivery
	// This call returns once both of its parallel subtests have ended.
	t.Run("route", func(t *testing.T) {
		t.Run("direct", func(t *testing.T) {
			r := newShipperRun(t, program, scenario.events)
			direct = r.run(scenario)
			assert.Equal(t, scenario.doubles, direct.copies > 0, "whether the engine alone stores copies")
		})
		t.Run("serve", func(t *testing.T) {
			r := newShipperRun(t, program, scenario.events)
			r.throughServe(registry.Spec{})
			served = r.run(scenario)
			assert.Zero(t, served.copies, "second copies")
		})
	})
	if direct != nil && served != nil { // unless one was skipped or has failed
		assert.GreaterOrEqual(t, served.stored, direct.stored, "serve must lose no more than the engine alone")
	}
}

// shipperRun is one run of one shipper, to the alias ~-write.
type shipperRun struct {
	*site   // the engine itself, which stays within the test's reach during an outage
	shipper shipper
	gateway *faultyGateway
	guarded bool   // it goes through serve, and so has a registry
	address string // where the shipper sends
	index   string
	events  []event
	ship    func([]event)
	log     syncBuffer
}

// delivery counts the events that the engine has, and their second copies.
type delivery struct{ stored, copies int }

// unmapped spares the engine the mapping updates, for which dozens of runs would queue.
const unmapped = `"mappings":{"dynamic":false}`

func newShipperRun(t *testing.T, program shipper, events int) *shipperRun {
	s := newSite(t)
	s.do("PUT /~-000001", `{"aliases":{"~-write":{"is_write_index":true}},`+unmapped+`}`)
	r := &shipperRun{site: s, shipper: program, gateway: newFaultyGateway(s), index: "~-write"}
	r.address = "http://" + r.gateway.address
	r.gateway.posesAs7.Store(program.wantsElasticsearch && !engineFacts(t).Elasticsearch)
	for i := range events {
		r.events = append(r.events, event{ID: fmt.Sprint("event-", i), Time: "2024-05-06T07:08:09Z", Message: "hello"})
	}
	r.logOnFailure(program.name, &r.log)
	return r
}

func (r *shipperRun) throughServe(spec registry.Spec) {
	r.init(spec)
	r.guarded = true
	p := r.serve("--url", r.address, "--retry-for", shipperRetryFor.String(), "--grace", "1s")
	r.address = p.url
	r.logOnFailure("serve", &p.server.stderr)
}

func (r *shipperRun) logOnFailure(name string, log *syncBuffer) {
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("%s printed:\n%.4000s", name, log)
		}
	})
}

func (r *shipperRun) run(scenario shipperScenario) *delivery {
	scenario.play(r)
	got := r.await(len(r.events))
	r.t.Logf("%d of %d stored, %d copies", got.stored, len(r.events), got.copies)
	if !scenario.mayLose {
		assert.Equal(r.t, len(r.events), got.stored, "events stored")
	}
	return &got
}

// begin starts the shipper, and requires that it delivers its first events.
func (r *shipperRun) begin(first []event) {
	r.ship = r.shipper.start(r)
	r.ship(first)
	require.Equal(r.t, delivery{stored: len(first)}, r.await(len(first)), "before anything went wrong")
}

// withFault ships a third of the events before a fault, a third during it, and a third after it.
func (r *shipperRun) withFault(lasts time.Duration, begin, end func()) {
	third := len(r.events) / 3
	r.begin(r.events[:third])
	r.gateway.interrupt(func() { r.ship(r.events[third : 2*third]) }, begin)
	time.Sleep(lasts)
	end()
	r.ship(r.events[2*third:])
}

// onRegistry returns a step that sends a request about the registry. A direct run has none, and so notices nothing.
func (r *shipperRun) onRegistry(request string, body ...string) func() {
	return func() {
		if r.guarded {
			r.do(request, body...)
		}
	}
}

// await waits until that many events are stored, or none has arrived for as long as the shipper may take to send again.
func (r *shipperRun) await(events int) delivery {
	var got delivery
	for progress := time.Now(); got.stored < events && time.Since(progress) < r.shipper.patience; {
		time.Sleep(2 * time.Second)
		if now := r.count(); now != got {
			got, progress = now, time.Now()
		}
	}
	return got
}

var eventID = regexp.MustCompile(`event-\d+`)

// count knows an event by its content, so it also finds a copy that has another _id.
func (r *shipperRun) count() delivery {
	const indices = "/~-*,~uncovered*"
	r.do("POST " + indices + "/_refresh")
	sources := r.do("GET " + indices + "/_search?size=10000&filter_path=hits.hits._source").Get("hits.hits").Array()
	seen := map[string]bool{}
	for _, source := range sources {
		seen[eventID.FindString(source.Raw)] = true
	}
	require.NotContains(r.t, seen, "", "a document that is no event")
	return delivery{stored: len(seen), copies: len(sources) - len(seen)}
}
