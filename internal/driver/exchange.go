package driver

// This file turns a batch's actions into one call of the store, and its answers into steps.

import (
	"cmp"
	"context"

	"github.com/createonce/createonce/internal/es/canonical"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/internal/store/scope"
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
	case guessing, guessingOnly, readingPlaces, readingNamed, searching:
		t.readDocs(ctx)
	case describing:
		t.describe(ctx)
	case checkingRoles:
		t.checkRoles(ctx)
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

func keysOf(jobs []*Job) []store.Key {
	keys := make([]store.Key, len(jobs))
	for i, j := range jobs {
		keys[i] = j.claimKey()
	}
	return keys
}

func (t *turn) readClaims(ctx context.Context) {
	reads := t.driver.store.ReadClaims(ctx, keysOf(t.due))
	answered := t.driver.answeredCalls()
	now := t.driver.now()
	for i, j := range t.due {
		answer := t.newAnswer(reads[i].Err)
		answer.Claim = reads[i].Claim
		answer.OwnerAnswered = answered.own(&answer.Claim)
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
			if source := answer.Doc.Source; source != "" && j.Content != nil {
				answer.Doc.Repeats = canonical.Equal(source, j.BodyText())
			}
			t.step(j, answer, now)
		}
	}
}

func (t *turn) find(ctx context.Context, jobs []*Job, detail protocol.Detail) []store.Found {
	s := t.driver.store
	switch t.stage {
	case searching:
		return t.search(ctx, jobs, detail)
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
	if t.stage == guessing || t.stage == guessingOnly {
		read = s.ReadIndices
	}
	found := read(ctx, lookups, detail)
	s.MarkUncovered(ctx, found, func(i int) string { return jobs[i].call.ResolvedSpace() }, fresh)
	return found
}

func (t *turn) search(ctx context.Context, jobs []*Job, detail protocol.Detail) []store.Found {
	except := func(i int) protocol.Place { return jobs[i].call.Action().Place }
	found := t.driver.store.Search(ctx, keysOf(jobs), except, detail)
	for i, j := range jobs {
		if found[i].Err != nil && !j.call.Action().Everywhere && store.IsBeyondRole(found[i].Err) {
			found[i] = store.Found{Sighting: protocol.Sighting{Presence: protocol.Absent}}
		}
	}
	return found
}

func choices(jobs []*Job) []store.Choice {
	all := make([]store.Choice, len(jobs))
	for i, j := range jobs {
		action := j.call.Action()
		all[i] = store.Choice{ID: j.ID, Indices: action.Indices, Routings: action.Routings, Stream: action.Place.Stream}
	}
	return all
}

func (t *turn) describe(ctx context.Context) {
	questions := make([]store.Description, len(t.due))
	for i, j := range t.due {
		action := j.call.Action()
		questions[i] = store.Description{Place: action.Place, Detail: action.Detail}
	}
	facts := t.driver.store.Describe(ctx, questions)
	now := t.driver.now()
	for i, j := range t.due {
		answer := t.newAnswer(facts[i].Err)
		answer.Facts = facts[i].IndexFacts
		t.step(j, answer, now)
	}
}

func (t *turn) checkRoles(ctx context.Context) {
	ofIndex := remembering(func(index string) error { return t.driver.store.CheckRole(ctx, index) })
	ofScope := remembering(func(name string) error { return t.driver.store.CheckRoleInScope(ctx, name) })
	for _, j := range t.due {
		var err error
		action := j.call.Action()
		for _, index := range action.Indices {
			err = cmp.Or(err, ofIndex(index))
		}
		if err == nil && action.Everywhere {
			err = ofScope(scope.NameOf(j.call.ResolvedSpace()))
		}
		t.step(j, t.newAnswer(err), t.driver.now())
	}
}

// remembering makes a check ask about each name once.
func remembering(check func(string) error) func(string) error {
	verdicts := map[string]error{}
	return func(name string) error {
		if _, asked := verdicts[name]; !asked {
			verdicts[name] = check(name)
		}
		return verdicts[name]
	}
}
