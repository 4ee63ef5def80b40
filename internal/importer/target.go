package importer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/registry"
)

// target is the engine that an import sends its records to.
type target struct {
	registry     *registry.Registry
	client       es.Client
	guard        *guard.Guard
	pipelines    *pipeline.Resolver
	unavailable  *unavailable
	writeIndices memo.Memo[string]
	hashes       memo.Memo[[]string]
	retryFor     time.Duration
	inFlight     atomic.Int64
}

func newTarget(ctx context.Context, config Config, messages *messages, createIndex func(context.Context, string) error) (*target, error) {
	reg, err := connect(ctx, config, messages)
	if err != nil {
		return nil, err
	}
	t := &target{registry: reg, client: es.New(reg.Client()), retryFor: config.Guard.RetryFor}
	t.pipelines = pipeline.New(t.client, t.retryFor, slog.New(slog.DiscardHandler)) // the guard says what the role may not see
	t.unavailable = &unavailable{client: t.client, registry: reg.Name(), found: map[string]error{}}
	t.writeIndices.Lifetime = 10 * time.Second
	t.writeIndices.Load = func(ctx context.Context, name string) (string, error) {
		found, _ := names.Resolve(ctx, t.client, name) // only a count depends on it
		return found.Index, nil
	}
	t.hashes.Lifetime, t.hashes.Load = time.Minute, t.loadScopeHash
	err = fault.Retry(ctx, config.Guard.RetryFor, func() error { return t.checkFixedIndex(ctx, config, messages) })
	if err != nil {
		return nil, err
	}
	config.Guard.CreateIndex, config.Guard.Logger = createIndex, messages.logger()
	t.guard, err = guard.New(reg, config.Guard)
	return t, err
}

func connect(ctx context.Context, config Config, messages *messages) (reg *registry.Registry, err error) {
	away := false
	err = fault.Retry(ctx, config.Guard.RetryFor, func() error {
		reg, err = config.Connect(ctx)
		if fault.Classify(err).Transient() && !away && ctx.Err() == nil {
			away = true
			messages.say(waitingMessage(config, err))
		}
		return err
	})
	if err == nil && away {
		messages.say(backMessage)
	}
	return reg, err
}

// checkFixedIndex makes a wrong --index a usage error, and not the rejection of every record.
func (t *target) checkFixedIndex(ctx context.Context, config Config, messages *messages) error {
	name := config.Address.Index
	if name == "" || name[0] != '<' && strings.Contains(name, "{") {
		return nil
	}
	state, err := t.registry.State(ctx)
	if err != nil {
		return err
	}
	found, err := scope.List(state.Scopes).LookAhead(ctx, t.client, name)
	switch {
	case err != nil:
		return err
	case !found.CoveredBy(state.Indices):
		effect, err := effectOf(ctx, t.pipelines, t.retryFor, name, config.Address.Pipeline)
		if err != nil || effect.Has(pipeline.Moves|pipeline.Unseen) {
			return err // a pipeline may lead into a covered one
		}
		return fmt.Errorf("registry %q covers %q, and not index %q; init --indices adds to that", t.registry.Name(), state.Indices, found.Index)
	case !found.Missing && config.Mapping != "":
		messages.say(fmt.Sprintf("index %q exists, so its mapping stays as it is", found.Index))
	}
	return nil
}

// effectOf returns what pipelines may do to a record for this index.
func effectOf(ctx context.Context, pipelines *pipeline.Resolver, retryFor time.Duration, index, asked string) (pipeline.Effect, error) {
	route := pipeline.Route{Index: index, Pipeline: asked, Thorough: true}
	effect, known := pipelines.KnownEffect(ctx, route)
	if known {
		return effect, nil
	}
	err := fault.Retry(ctx, retryFor, func() error {
		effects, err := pipelines.Effects(ctx, []pipeline.Route{route})
		effect = effects[route]
		return err
	})
	return effect, err
}

// scopeHash returns the fields from which the scope of an index derives IDs, if it does.
func (t *target) scopeHash(ctx context.Context, index string) ([]string, error) {
	if !scope.List(t.registry.Scopes()).DeriveIDs() {
		return nil, nil
	}
	fields, err := t.hashes.Get(ctx, index)
	return fields, stopUnlessRejected(err)
}

func (t *target) loadScopeHash(ctx context.Context, index string) (fields []string, err error) {
	scopes := scope.List(t.registry.Scopes())
	err = fault.Retry(ctx, t.retryFor, func() error {
		found, err := scopes.LookAhead(ctx, t.client, index)
		placed, _ := scopes.Place(found) // the guard says what is wrong with the name
		fields = placed.Scope.IDHash
		return err
	})
	return fields, err
}

// indexFacts is what the engine says about the index that a name leads to.
type indexFacts struct {
	name     string
	missing  bool
	mappings gjson.Result
}

// describe fails only if the engine stays away. Of a name that the engine refuses it knows nothing,
// and the guard then says what is wrong with that name.
func (t *target) describe(ctx context.Context, name string) (facts indexFacts, err error) {
	t.inFlight.Add(1) // so that the watch notices an engine that is away
	defer t.inFlight.Add(-1)
	err = fault.Retry(ctx, t.retryFor, func() error {
		found, err := names.Resolve(ctx, t.client, name)
		facts = indexFacts{name: found.Index, missing: found.Missing}
		if err != nil || found.Missing {
			return err
		}
		reply, err := t.client.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path(found.Index, "_mapping")})
		facts.mappings = gjson.Get(reply, "*.mappings")
		return err
	})
	if fault.Classify(err).Transient() {
		return facts, err
	}
	return facts, ctx.Err()
}

// send passes every request through the guard. It is for each to end the requests when a failure calls for that.
func (t *target) send(ctx context.Context, requests iter.Seq2[guard.Request, error], each func(guard.Result) error) error {
	counted := func(yield func(guard.Request, error) bool) {
		for request, err := range requests {
			t.inFlight.Add(1)
			if !yield(request, err) {
				return
			}
		}
	}
	for {
		err := t.guard.Import(ctx, counted, func(result guard.Result) error {
			t.inFlight.Add(-1)
			return each(result)
		})
		// The guard stops at a record that needs a person, but its index may have been set aside.
		if _, ofRecord := errors.AsType[*guard.Error](err); !ofRecord {
			return errors.Join(err, t.guard.Close(ctx))
		}
	}
}

// ping returns an error if the engine gives no usable answer.
func (t *target) ping(ctx context.Context) error {
	const patience = 5 * time.Second
	request := es.Request{Method: http.MethodGet, Path: es.Path(t.registry.Name(), "_doc", "ping"), Params: url.Values{"_source": {"false"}}}
	_, err := t.client.WithTimeout(patience).Do(ctx, request)
	if fault.Classify(err).Transient() {
		return err
	}
	return nil
}

// writeIndex returns the index that a new ID goes to, if it asks for name.
func (t *target) writeIndex(ctx context.Context, name string) string {
	index, _ := t.writeIndices.Get(ctx, name)
	return index
}
