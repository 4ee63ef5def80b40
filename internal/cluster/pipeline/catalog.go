package pipeline

// This file learns which writes a pipeline may readdress, so that all others need no simulation.

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/memo"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// catalog is what all the cluster's pipelines may do. In most clusters none readdresses, and then no index need be looked at.
type catalog struct {
	byName     map[string]Effect // with that of the pipelines which each one calls
	all        Effect
	unreadable error
	keepUntil  time.Time
}

// loadCatalog reads the pipelines again, unless the last reading was costly and is recent.
func (r *Resolver) loadCatalog(ctx context.Context, _ []string, last []catalog) []memo.Answer[catalog] {
	if time.Now().Before(last[0].keepUntil) {
		return []memo.Answer[catalog]{{Value: last[0]}}
	}
	found, err := readCatalog(ctx, r.client)
	r.noteRefusal(ctx, found.unreadable)
	return []memo.Answer[catalog]{{Value: found, Err: err}}
}

func readCatalog(ctx context.Context, c es.Client) (catalog, error) {
	reply, err := c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path("_ingest", "pipeline")})
	switch {
	case fault.Classify(err).Transient():
		return catalog{}, err
	case es.HasStatus(err, http.StatusNotFound): // there is none
		return catalog{}, nil
	case err != nil:
		// Each refusal is a line in the cluster's audit log.
		unreadable := fmt.Errorf("%w the ingest pipelines without reading them: %w", ErrNotSimulated, access.Explain(err, ""))
		return catalog{unreadable: unreadable, keepUntil: time.Now().Add(time.Minute)}, nil
	}
	found := newCatalog(reply)
	// A cluster with many integrations has megabytes of pipelines.
	const bytesPerSecond = 200 << 10
	found.keepUntil = time.Now().Add(time.Duration(len(reply)/bytesPerSecond) * time.Second)
	return found, nil
}

func newCatalog(reply string) catalog {
	found := catalog{byName: map[string]Effect{}}
	definitions := map[string]Definition{}
	for name, text := range gjson.Parse(reply).ForEach {
		definition := Inspect(text)
		definitions[strings.Clone(name.Str)] = definition
		found.all |= definition.Effect | Runs
	}
	for changed := true; changed; {
		changed = false
		for name, definition := range definitions {
			effect := definition.Effect | Runs
			if definition.callsAny {
				effect = found.all
			}
			for _, called := range definition.Calls {
				effect |= found.byName[called]
			}
			changed = changed || effect != found.byName[name]
			found.byName[name] = effect
		}
	}
	return found
}

func (c *catalog) effectOf(pipeline string) Effect {
	switch {
	case !isPipeline(pipeline):
		return 0
	case c.unreadable != nil:
		return Runs | Unseen | Unsteady
	default:
		return c.byName[pipeline] | Runs
	}
}

// Route is the way of a write through pipelines.
type Route struct {
	Index    string
	Pipeline string // that the request asks for, if any
	// Thorough asks for Runs and Unseen too, which can take a look at the index.
	Thorough bool
}

func (c *catalog) needsIndex(route Route) bool {
	return c.all.Has(Readdresses) || route.Thorough && (c.all.Has(Runs) || c.unreadable != nil)
}

func (c *catalog) effectOn(route Route, index indexAnswer) Effect {
	effect := c.effectOf(route.Pipeline) | c.effectOf(index.Value.final)
	if route.Pipeline == "" {
		effect |= c.effectOf(index.Value.first)
	}
	if effect.Has(Moves) {
		effect |= c.all & SetsID // by a pipeline of the index that the document is moved to
	}
	if index.Err != nil || index.Value.unknown != nil {
		effect |= Runs
	}
	if index.Value.unknown != nil && c.all.Has(SetsID) {
		effect |= Unseen
	}
	return effect
}

// Effects returns what the pipelines may do on each route. It fails only while the engine is away.
func (r *Resolver) Effects(ctx context.Context, routes []Route) (map[Route]Effect, error) {
	known, err := r.catalog.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	var needed []string
	for _, route := range routes {
		if known.needsIndex(route) {
			needed = append(needed, route.Index)
		}
	}
	indices := r.lookUpNames(ctx, needed)
	effects := make(map[Route]Effect, len(routes))
	for _, route := range routes {
		index := indices[route.Index]
		if fault.Classify(index.Err).Transient() {
			return nil, index.Err
		}
		r.noteRefusal(ctx, index.Value.unknown)
		effects[route] = known.effectOn(route, index)
	}
	return effects, nil
}

// KnownEffect is Effects for one route, from memory. It makes no request, and allocates nothing.
func (r *Resolver) KnownEffect(ctx context.Context, route Route) (effect Effect, ok bool) {
	known, ok := r.catalog.Peek(ctx, "")
	var index indexAnswer
	if ok && known.Value.needsIndex(route) {
		index, ok = r.indices.Peek(ctx, route.Index)
	}
	return known.Value.effectOn(route, index), ok
}

// noteRefusal says once that the role may not look. The guard then learns of a changed address only from the engine's reply.
func (r *Resolver) noteRefusal(ctx context.Context, err error) {
	if err == nil {
		return
	}
	r.warning.Do(func() {
		r.logger.WarnContext(ctx, "cannot see whether an ingest pipeline sets _id, _index or _routing", "cause", err)
	})
}
