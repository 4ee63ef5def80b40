package driver

// This file runs ahead of a write the ingest pipelines that decide where it goes, or that a guarded update would skip.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// ErrNoID rejects a request that has no ID, and gets none from a pipeline.
var ErrNoID = fault.Reject(errors.New("the ID is empty, and no ingest pipeline gave it one"))

// storesBody reports whether the job's body is a whole document, to which a pipeline may give its ID.
func (j *Job) storesBody() bool { return j.Offers() && j.Kind != protocol.Upsert }

// route returns the job's way through pipelines, if that concerns the driver.
func (j *Job) route() (route pipeline.Route, matters bool) {
	isUpdate := j.IsSingle && j.Patch != nil || j.docAsUpsert
	route = pipeline.Route{Index: j.Name, Pipeline: j.Pipeline, Thorough: isUpdate || j.ID == ""}
	return route, j.unprepared == nil && (isUpdate || j.storesBody() && !j.IsResolved)
}

// needNoPipelines reports whether memory shows that the jobs can start as they are.
func (s *Session) needNoPipelines(jobs []*Job) bool {
	var checked pipeline.Route
	for _, j := range jobs {
		route, matters := j.route()
		if !matters || route == checked && j.ID != "" {
			continue
		}
		effect, known := s.driver.pipelines.KnownEffect(s.ctx, route)
		if !known || j.ID == "" || effect.Has(pipeline.Readdresses) || route.Thorough && effect.Has(pipeline.Runs) || s.driver.renamers.find(j) != nil {
			return false
		}
		checked = route
	}
	return true
}

func (s *Session) runPipelines(ctx context.Context, batch []*Job) {
	d := s.driver
	effects, err := d.effectsOn(ctx, batch)
	var documents, upserts []*Job
	for _, j := range batch {
		route, matters := j.route()
		switch effect := effects[route]; {
		case !matters:
		case err != nil:
			j.unprepared = err
		case j.IsSingle && j.Patch != nil && effect.Has(pipeline.Runs):
			j.patchesAlone = true
			j.upsertsAlone = !effect.Has(pipeline.Readdresses) // in a bulk, an upsert keeps its own address
		case j.docAsUpsert && effect.Has(pipeline.Runs):
			upserts = append(upserts, j)
		case !j.storesBody():
		case effect.Has(pipeline.Readdresses), j.ID == "" && effect.Has(pipeline.Unseen), d.renamers.find(j) != nil:
			documents = append(documents, j)
		case j.ID == "":
			j.unprepared = ErrNoID
		}
	}
	if len(documents) > 0 {
		s.readdress(documents, d.pipelines.Resolve(ctx, documentsOf(documents)))
	}
	if len(upserts) > 0 {
		for i, result := range d.pipelines.PrepareUpserts(ctx, documentsOf(upserts)) {
			upserts[i].unprepared = upserts[i].takeUpdate(result)
		}
	}
}

// effectsOn waits for an engine that is away, as a call would.
func (d *Driver) effectsOn(ctx context.Context, batch []*Job) (effects map[pipeline.Route]pipeline.Effect, err error) {
	var routes []pipeline.Route
	for _, j := range batch {
		if route, matters := j.route(); matters && (len(routes) == 0 || route != routes[len(routes)-1]) {
			routes = append(routes, route)
		}
	}
	if len(routes) == 0 {
		return nil, nil
	}
	// The calls will need their names resolved next. Asking now saves a sparse caller a round trip.
	var resolving sync.WaitGroup
	defer resolving.Wait()
	questions, _ := questionsOf(batch)
	resolving.Go(func() { d.store.Resolve(ctx, questions) })
	err = fault.Retry(ctx, d.config.RetryFor, func() error {
		effects, err = d.pipelines.Effects(ctx, routes)
		return err
	})
	return effects, err
}

func documentsOf(jobs []*Job) []pipeline.Document {
	docs := make([]pipeline.Document, len(jobs))
	for i, j := range jobs {
		docs[i] = pipeline.Document{
			ID: j.ID, Index: j.Name, Routing: j.Routing, Pipeline: j.Pipeline, Source: string(j.Body),
			Version: j.Version, VersionType: es.VersionType(j.Versioning),
		}
	}
	return docs
}

// readdress holds the mutex, because a caller that leaves reads its job's ID.
func (s *Session) readdress(jobs []*Job, results []pipeline.Result) {
	s.driver.mu.Lock()
	defer s.driver.mu.Unlock()
	if s.err != nil {
		return
	}
	for i, j := range jobs {
		j.unprepared = j.takeDocument(results[i])
	}
}

func (j *Job) takeDocument(result pipeline.Result) error {
	switch {
	case result.Err != nil:
		return result.Err
	case result.ID == "":
		return ErrNoID
	case result.Source != j.BodyText():
		j.Original, j.Piped = string(j.Body), true
		j.Body = append(j.Body[:0], es.OneLine(result.Source)...)
	}
	j.ID, j.Name, j.Routing, j.Pipeline, j.IsResolved = result.ID, result.Index, result.Routing, result.Pipeline, true
	if versioning := es.Versioning(result.VersionType); versioning != protocol.Unversioned {
		j.Kind, j.Version, j.Versioning = protocol.Replace, result.Version, versioning
	}
	return es.CheckID(j.ID)
}

func (j *Job) takeUpdate(result pipeline.Result) error {
	if result.Err != nil {
		return result.Err
	}
	j.Body = es.OneLine(result.Source)
	return j.parseUpdate()
}

// renamers are the routes on which the engine's reply has shown a changed address, although no pipeline was known
// to make one. Later writes there are simulated. Those that cannot be are not sent, as no claim would lead to them.
type renamers struct {
	mu    sync.RWMutex
	known map[renamer]renaming
}

type renamer struct {
	name, pipeline string
	wasResolved    bool
}

type renaming struct {
	seen time.Time
	err  error
}

// renamerLifetime lets a guard that runs for long notice that a pipeline has been mended.
const renamerLifetime = 10 * time.Minute

func (r *renamers) add(j *Job, why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil {
		r.known = map[renamer]renaming{}
	}
	r.known[renamer{j.Name, j.Pipeline, j.IsResolved}] = renaming{time.Now(), fmt.Errorf("not sent, because of an earlier write: %w", why)}
}

func (r *renamers) find(j *Job) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if found, ok := r.known[renamer{j.Name, j.Pipeline, j.IsResolved}]; ok && time.Since(found.seen) < renamerLifetime {
		return found.err
	}
	return nil
}
