package driver

// Jobs with one ID take turns. But tenants mostly use the same IDs, and a bulk for a thousand of them must not
// take a thousand turns. So where a registry has several ID spaces, a session learns each job's before it starts it.

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
)

// knownSpaces has the space in which each name was last found. Every call keeps it up to date, and it
// does not expire: a stream submits one job at a time, and would otherwise wait for one look-up after another.
type knownSpaces struct {
	mu     sync.RWMutex
	byName map[string]string
}

func (k *knownSpaces) find(name string) (space string, known bool) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	space, known = k.byName[name]
	return space, known
}

func (k *knownSpaces) note(questions []store.Question, answers []store.Resolved) {
	const mostNames = 100_000
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byName == nil || len(k.byName) > mostNames {
		k.byName = map[string]string{}
	}
	for i, q := range questions {
		if target := answers[i].Target; target != nil && q.Name != "" && k.byName[q.Name] != target.Space {
			k.byName[strings.Clone(q.Name)] = target.Space
		}
	}
}

// placing belongs to the goroutine that submits a session's jobs.
type placing struct {
	rank int
	// failed has the IDs of a bulk's jobs whose space stayed unknown. Nothing says which later jobs would overtake them.
	failed map[string]bool
}

var errAfterUnplaced = fault.Unsent(errors.New("an earlier request on this ID must be sent again first"))

// findSpaces refuses the pending jobs whose names stay unanswered. Any other fault is for the call itself to meet.
func (s *Session) findSpaces() {
	var unknown []*Job
	for _, j := range s.pending {
		var known bool
		if j.space, known = s.driver.spaces.find(j.Name); !known {
			unknown = append(unknown, j)
		}
	}
	failures := s.lookUpSpaces(unknown)
	s.pending = slices.DeleteFunc(s.pending, func(j *Job) bool {
		err := failures[j]
		if err == nil && s.placing.failed[j.ID] {
			err = errAfterUnplaced
		}
		if err == nil {
			return false
		}
		if s.isBulk {
			s.placing.failed[j.ID] = true
		}
		s.driver.window.Release(j.weight)
		s.Refuse(j, err)
		return true
	})
}

// lookUpSpaces waits for an engine that is away, as a call would.
func (s *Session) lookUpSpaces(jobs []*Job) (failures map[*Job]error) {
	if len(jobs) == 0 {
		return nil
	}
	d := s.driver
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	questions, positions := questionsOf(jobs)
	_ = fault.Retry(ctx, d.config.RetryFor, func() (transient error) { // each job has its own error
		answers := d.store.Resolve(ctx, questions)
		d.config.World.Resume(s.placing.rank)
		d.spaces.note(questions, answers)
		failures = map[*Job]error{}
		for i, j := range jobs {
			if answer := answers[positions[i]]; answer.Err == nil {
				j.space = answer.Target.Space
			} else if fault.Classify(answer.Err).Transient() {
				failures[j], transient = answer.Err, answer.Err
			}
		}
		return transient
	})
	return failures
}
