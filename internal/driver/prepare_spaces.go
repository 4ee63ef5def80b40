package driver

// Jobs with one ID take turns. But tenants mostly use the same IDs, and a bulk for a thousand of them must not
// take a thousand turns. So where a registry has several ID spaces, a session learns each job's before it starts it.

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
)

// knownSpaces has the space in which each name was last found. Every call keeps it up to date, and it
// does not expire, so that a warm session starts its jobs at once.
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

// knowSpaces gives each job its space, if memory has them all.
func (s *Session) knowSpaces(jobs []*Job) (known bool) {
	if !s.hasSpaces {
		return true
	}
	for _, j := range jobs {
		if j.space, known = s.driver.spaces.find(j.Name); !known {
			return false
		}
	}
	return true
}

// findSpaces waits for an engine that is away, as a call would. Any other fault is for the call itself to meet.
func (s *Session) findSpaces(ctx context.Context, batch []*Job, rank int) {
	jobs := slices.DeleteFunc(slices.Clone(batch), func(j *Job) bool { return j.unprepared != nil || s.knowSpaces([]*Job{j}) })
	if len(jobs) == 0 {
		return
	}
	d := s.driver
	questions, positions := questionsOf(jobs)
	_ = fault.Retry(ctx, d.config.RetryFor, func() (transient error) { // each job has its own error
		answers := d.store.Resolve(ctx, questions)
		d.config.World.Resume(rank)
		d.spaces.note(questions, answers)
		for i, j := range jobs {
			answer := answers[positions[i]]
			j.unprepared = nil
			if answer.Err == nil {
				j.space = answer.Target.Space
			} else if fault.Classify(answer.Err).Transient() {
				j.unprepared, transient = answer.Err, answer.Err
			}
		}
		return transient
	})
}
