package driver

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// resolve asks about each of the batch's names once, and gives every job its nonce and the history's advice.
func (t *turn) resolve(ctx context.Context) {
	d := t.driver
	questions, positions := t.questions()
	resolved := d.store.Resolve(ctx, questions)
	d.config.World.Resume(t.rank)

	d.mu.Lock()
	plan := d.history.plan()
	firstNonce := d.nonces
	d.nonces += int64(len(t.due))
	d.mu.Unlock()

	nonces := nonceMaker{prefix: d.config.World.NoncePrefix, count: firstNonce}
	now := d.now()
	for i, j := range t.due {
		target, err := resolved[positions[i]].Target, resolved[positions[i]].Err
		if err == nil && j.call.Action().MakeIndex {
			err = resolved[positions[i]].MakeErr
		}
		if err == nil && j.Offers() {
			err = d.store.KnownRenamer(target.WriteName(), j.Pipeline)
		}
		answer := t.newAnswer(err)
		if err == nil {
			answer.Target, answer.Nonce = target, nonces.next(len(t.due))
			if t.stage == resolving {
				answer.Advice = plan.advice(target)
			}
		}
		t.step(j, answer, now)
	}
}

// questions returns the batch's names, and for each job the position of its own.
func (t *turn) questions() (questions []store.Question, positions []int) {
	positions = make([]int, len(t.due))
	byName := map[string]int{}
	at := -1
	for i, j := range t.due {
		if at < 0 || questions[at].Name != j.Name {
			var known bool
			if at, known = byName[j.Name]; !known {
				at = len(questions)
				byName[j.Name] = at
				questions = append(questions, store.Question{Name: j.Name})
			}
		}
		action, q := j.call.Action(), &questions[at]
		q.Fresh = q.Fresh || action.Fresh
		q.MakeIndex = q.MakeIndex || action.MakeIndex
		q.Writer = q.Writer || j.Kind != protocol.Locate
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

// nonceMaker cuts a batch's nonces from one allocation.
type nonceMaker struct {
	prefix string
	count  int64
	text   strings.Builder
}

func (n *nonceMaker) next(batchSize int) string {
	var digits [13]byte
	n.count++
	number := strconv.AppendInt(digits[:0], n.count, 36)
	if n.text.Cap() == 0 {
		n.text.Grow(batchSize * (len(n.prefix) + len(number) + 1))
	}
	start := n.text.Len()
	n.text.WriteString(n.prefix)
	n.text.Write(number)
	return n.text.String()[start:]
}
