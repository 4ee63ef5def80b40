package driver

// This file turns a batch's actions into one call of the store, and its answers into steps.

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

func (t *turn) exchange(ctx context.Context) {
	switch t.stage {
	case resolving, resolvingOnly:
		t.resolve(ctx)
	case claiming, mendingClaims:
		t.writeClaims(ctx)
	case writing:
		t.writeDocs(ctx)
	case readingClaims:
		t.readClaims(ctx)
	case guessing, readingPlaces, readingNamed, searching:
		t.readDocs(ctx)
	case describing:
		t.describe(ctx)
	case checkingRoles:
		t.checkRoles(ctx)
	case askingUser:
		t.askUser()
	}
}

// newAnswer returns the turn's one answer, emptied for the next job.
func (t *turn) newAnswer(err error) *protocol.Answer {
	t.answer = protocol.Answer{}
	t.answer.Class, t.answer.Err, t.answer.Sent = fault.Classify(err), err, t.sent
	return &t.answer
}

func (t *turn) step(j *Job, answer *protocol.Answer, now protocol.Instant) {
	j.call.Step(answer, now)
	if events, cause := j.call.Events(); events != 0 {
		t.driver.report(j, events, cause, answer.Err)
	}
}

// engineTimeout bounds how long a shard that is down holds up the rest of its bulk.
func (d *Driver) engineTimeout() time.Duration {
	return min(max(d.config.Grace/2, 2*time.Second), d.config.RequestTimeout)
}

func (t *turn) writeClaims(ctx context.Context) {
	writes := make([]store.ClaimWrite, len(t.due))
	for i, j := range t.due {
		action := j.call.Action()
		writes[i] = store.ClaimWrite{Claim: &action.Claim, Delete: action.Op == protocol.DeleteClaim}
		if action.Op == protocol.WriteClaim {
			writes[i].At = t.sent.Wall
		}
	}
	written := t.driver.store.SendClaims(ctx, t.driver.engineTimeout(), writes)
	if t.splits(written[0].Err) {
		return
	}
	now := t.driver.now()
	for i, j := range t.due {
		answer := t.newAnswer(written[i].Err)
		answer.Claim.Version = written[i].Version
		t.step(j, answer, now)
	}
}

// splits reports whether the batch must queue again in parts. That is no resend: a 413 has stored nothing.
func (t *turn) splits(err error) bool {
	t.tooLarge = err != nil && len(t.due) > 1 && es.IsTooLarge(err)
	return t.tooLarge
}

func (t *turn) writeDocs(ctx context.Context) {
	options := t.lane.key.options
	bulk := es.Bulk{Refresh: options.Refresh, Timeout: t.driver.engineTimeout()}
	if options.WaitForActiveShards != "" {
		bulk.Params = url.Values{"wait_for_active_shards": {options.WaitForActiveShards}}
	}
	writes := make([]es.Write, len(t.due))
	for i, j := range t.due {
		j.encode(&writes[i])
	}
	written := t.driver.store.SendDocs(ctx, bulk, writes, func(i int) protocol.Place { return t.due[i].call.Action().Place })
	if t.splits(written[0].Err) {
		return
	}
	now := t.driver.now()
	for i, j := range t.due {
		t.hearWrite(j, &written[i], now)
	}
}

func (j *Job) encode(w *es.Write) {
	action := j.call.Action()
	w.ID, w.Index, w.Routing, w.If = j.ID, action.Place.Index, action.Place.Routing, action.If
	switch action.Op {
	case protocol.CreateDoc:
		w.Action, w.Index = es.Create, action.Place.WriteName()
	case protocol.ReplaceDoc, protocol.IndexVersioned:
		w.Action = es.Replace
	default:
		w.Action = es.Delete
	}
	if action.Op == protocol.IndexVersioned || action.Op == protocol.DeleteVersioned {
		w.Versioning, w.If.Number = j.Versioning, j.Version
	}
	if w.Action != es.Delete {
		w.Pipeline, w.Extra, w.Body = j.Pipeline, j.Extra, j.Body
	}
}

func (t *turn) hearWrite(j *Job, written *es.Written, now protocol.Instant) {
	action, err := j.call.Action(), written.Err
	if err != nil && es.IsTooLarge(err) {
		err = es.TooLarge(len(j.Body), err)
	}
	answer := t.newAnswer(err)
	answer.Doc = protocol.Sighting{Presence: protocol.Absent, Place: action.Place, Version: written.Version}
	answer.Doc.Index = written.Index
	if written.Status == http.StatusOK { // and not 201 or 404
		answer.Doc.Presence = protocol.Present
	}
	if err != nil {
		answer.Forbidden = access.Forbidden(err)
		answer.MappingRace = es.MayBeMappingRace(err)
		answer.MayBeStored = errors.Is(err, es.ErrFailureStore)
	} else {
		j.Shards = written.Shards
	}
	if answer.Class == fault.Blocked || err == nil && written.Index != action.Place.Index {
		t.driver.store.ForgetName(j.Name) // it has probably been rolled over
	}
	t.step(j, answer, now)
}

func idsOf(jobs []*Job) []string {
	ids := make([]string, len(jobs))
	for i, j := range jobs {
		ids[i] = j.ID
	}
	return ids
}

func (t *turn) readClaims(ctx context.Context) {
	reads := t.driver.store.ReadClaims(ctx, idsOf(t.due))
	now := t.driver.now()
	for i, j := range t.due {
		answer := t.newAnswer(reads[i].Err)
		answer.Claim = reads[i].Claim
		t.step(j, answer, now)
	}
}

// readDocs makes one read for each detail that is wanted, so that no job pays for another's.
func (t *turn) readDocs(ctx context.Context) {
	var byDetail [protocol.WithSource + 1][]*Job
	for _, j := range t.due {
		detail := j.call.Action().Detail
		if byDetail[detail] == nil {
			byDetail[detail] = make([]*Job, 0, len(t.due))
		}
		byDetail[detail] = append(byDetail[detail], j)
	}
	for detail, jobs := range byDetail {
		if len(jobs) == 0 {
			continue
		}
		found := t.find(ctx, jobs, protocol.Detail(detail))
		now := t.driver.now()
		for i, j := range jobs {
			answer := t.newAnswer(found[i].Err)
			answer.Doc = found[i].Sighting
			t.step(j, answer, now)
		}
	}
}

func (t *turn) find(ctx context.Context, jobs []*Job, detail protocol.Detail) []store.Found {
	s := t.driver.store
	switch t.stage {
	case searching:
		return s.Search(ctx, idsOf(jobs), detail)
	case readingNamed:
		return s.ReadFirst(ctx, choices(jobs), detail)
	}
	lookups, fresh := make([]store.Lookup, len(jobs)), false
	for i, j := range jobs {
		action := j.call.Action()
		lookups[i] = store.Lookup{ID: j.ID, Place: action.Place, Before: action.Before}
		fresh = fresh || action.Fresh
	}
	read := s.ReadPlaces
	if t.stage == guessing {
		read = s.ReadIndices
	}
	found := read(ctx, lookups, detail)
	s.MarkUncovered(ctx, found, fresh)
	return found
}

func choices(jobs []*Job) []store.Choice {
	all := make([]store.Choice, len(jobs))
	for i, j := range jobs {
		action := j.call.Action()
		all[i] = store.Choice{ID: j.ID, Indices: action.Indices, Routings: []string{action.Place.Routing}, Stream: action.Place.Stream}
		// A copy that a reindex made has the claim's routing.
		if action.Claim.Exists() && action.Claim.Routing != action.Place.Routing {
			all[i].Routings = append(all[i].Routings, action.Claim.Routing)
		}
	}
	return all
}

func (t *turn) describe(ctx context.Context) {
	places := make([]protocol.Place, len(t.due))
	for i, j := range t.due {
		places[i] = j.call.Action().Place
	}
	facts := t.driver.store.Describe(ctx, places)
	now := t.driver.now()
	for i, j := range t.due {
		answer := t.newAnswer(facts[i].Err)
		answer.Facts = facts[i].IndexFacts
		t.step(j, answer, now)
	}
}

func (t *turn) checkRoles(ctx context.Context) {
	verdicts := map[string]error{}
	check := func(index string) error {
		if _, asked := verdicts[index]; !asked {
			verdicts[index] = t.driver.store.CheckRole(ctx, index)
		}
		return verdicts[index]
	}
	for _, j := range t.due {
		var err error
		action := j.call.Action()
		if action.Place.Index != "" {
			err = check(action.Place.Index)
		}
		if err == nil && action.Everywhere {
			err = check("")
		}
		t.step(j, t.newAnswer(err), t.driver.now())
	}
}

func (t *turn) askUser() {
	for _, j := range t.due {
		var allowed bool
		err := Protect(func() error {
			allowed = t.driver.config.MayFinishAt(j.ID, j.call.Asked(), j.call.Action().Place)
			return nil
		})
		answer := t.newAnswer(err)
		answer.Allowed = allowed
		t.step(j, answer, t.driver.now())
	}
}
