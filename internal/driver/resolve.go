package driver

import (
	"context"
	"slices"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// resolve asks about each of the batch's names once, and gives every job its nonce and the history's advice.
func (t *turn) resolve(ctx context.Context) {
	d := t.driver
	questions, positions := questionsOf(t.due)
	for i, j := range t.due {
		action, q := j.call.Action(), &questions[positions[i]]
		q.Fresh = q.Fresh || action.Fresh
		q.MakeIndex = q.MakeIndex || action.MakeIndex
	}
	resolved := d.store.Resolve(ctx, questions)
	aliases := t.aliasPipelines(ctx, questions, resolved)
	d.config.World.Resume(t.rank)
	d.spaces.note(questions, resolved)

	d.mu.Lock()
	plan := d.history.plan()
	d.mu.Unlock()

	nonces := nonceMaker{prefix: d.config.World.NoncePrefix, count: len(t.due)}
	now := d.now()
	for i, j := range t.due {
		target, err := resolved[positions[i]].Target, resolved[positions[i]].Err
		if err == nil && j.call.Action().MakeIndex {
			err = resolved[positions[i]].MakeErr
		}
		if err == nil && j.Offers() {
			err = d.renamers.find(j)
		}
		answer := t.newAnswer(err)
		if err == nil {
			answer.Target, answer.Nonce = target, nonces.of(j)
			j.alias = aliases[positions[i]]
			if t.stage == resolving {
				answer.Advice = plan.advice(target)
			}
		}
		t.step(j, answer, now)
	}
}

// aliasPipelines answers each question that is about an alias, for writes that end up in an older index.
// A failed look-up fails that alias.
func (t *turn) aliasPipelines(ctx context.Context, questions []store.Question, resolved []store.Resolved) []*pipeline.Alias {
	aliases := make([]*pipeline.Alias, len(questions))
	hasSingleUpdate := slices.ContainsFunc(t.due, func(j *Job) bool { return j.patchesAlone })
	for i, q := range questions {
		target := resolved[i].Target
		if q.Writer && resolved[i].Err == nil && target.Indirect && target.Stream == "" && target.Unwritable == nil {
			aliases[i], resolved[i].Err = t.driver.pipelines.OfAlias(ctx, target.Index, target.Members, hasSingleUpdate)
		}
	}
	return aliases
}

// questionsOf returns the jobs' names, and for each job the position of its own.
func questionsOf(jobs []*Job) (questions []store.Question, positions []int) {
	positions = make([]int, len(jobs))
	asked := map[store.Question]int{}
	at, last := -1, store.Question{}
	for i, j := range jobs {
		question := store.Question{Name: j.Name}
		if j.Name == "" {
			question.Scope, question.Space = j.Scope, j.Space
		}
		if at < 0 || question != last {
			var known bool
			if at, known = asked[question]; !known {
				at = len(questions)
				asked[question] = at
				questions = append(questions, question)
			}
			last = question
		}
		q := &questions[at]
		q.Writer = q.Writer || j.Kind != protocol.Locate
		q.Offers = q.Offers || j.Offers()
		positions[i] = at
	}
	return questions, positions
}

// freshQuestions returns the names that are to be looked up beside a write of claims.
func (t *turn) freshQuestions() (questions []store.Question) {
	for _, j := range t.due {
		question := store.Question{Name: j.Name, Fresh: true}
		if j.call.Action().Fresh && !slices.Contains(questions, question) {
			questions = append(questions, question)
		}
	}
	return questions
}

// lookUp has no target for a name whose look-up failed.
func (t *turn) lookUp(ctx context.Context, questions []store.Question) map[string]*protocol.Target {
	targets := make(map[string]*protocol.Target, len(questions))
	for i, resolved := range t.driver.store.Resolve(ctx, questions) {
		targets[questions[i].Name] = resolved.Target
	}
	return targets
}
