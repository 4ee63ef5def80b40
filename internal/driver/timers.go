package driver

import (
	"container/heap"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/protocol"
)

// timers holds the jobs whose next action is not due yet, behind one timer.
type timers struct {
	jobs  jobHeap
	ring  func()
	timer *time.Timer
	setTo protocol.Instant // zero while it is stopped
}

// add rounds the job's time up to a tick of about a quarter of its wait. Otherwise each retry would
// be a request of its own, just when the engine is in trouble.
func (t *timers) add(j *Job, now protocol.Instant) {
	const longestTick = 128 * time.Millisecond
	notBefore := j.call.Action().NotBefore
	tick := time.Millisecond
	for tick < longestTick && tick*4 < notBefore-now {
		tick *= 2
	}
	j.dueAt = (notBefore + tick - 1).Truncate(tick)
	heap.Push(&t.jobs, j)
}

// due removes the jobs that are due, and returns them in the order in which they started.
func (t *timers) due(now protocol.Instant) (due []*Job) {
	t.setTo = 0
	for len(t.jobs) > 0 && t.jobs[0].dueAt <= now {
		due = append(due, heap.Pop(&t.jobs).(*Job))
	}
	slices.SortFunc(due, byStart)
	return due
}

func (t *timers) remove(matches func(*Job) bool) []*Job {
	var removed []*Job
	t.jobs, removed = partition(t.jobs, matches)
	if len(removed) > 0 {
		heap.Init(&t.jobs)
	}
	return removed
}

// arm sets the timer for the earliest job.
func (t *timers) arm(now protocol.Instant) {
	if len(t.jobs) == 0 {
		if t.setTo != 0 {
			t.timer.Stop()
			t.setTo = 0
		}
		return
	}
	if t.setTo == t.jobs[0].dueAt {
		return
	}
	t.setTo = t.jobs[0].dueAt
	wait := t.setTo - now
	if t.timer == nil {
		t.timer = time.AfterFunc(wait, t.ring)
	} else {
		t.timer.Reset(wait)
	}
}

type jobHeap []*Job

func (h jobHeap) Len() int           { return len(h) }
func (h jobHeap) Less(a, b int) bool { return h[a].dueAt < h[b].dueAt }
func (h jobHeap) Swap(a, b int)      { h[a], h[b] = h[b], h[a] }
func (h *jobHeap) Push(j any)        { *h = append(*h, j.(*Job)) }

func (h *jobHeap) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return j
}

// partition takes the matching jobs out of a slice, in place.
func partition(all []*Job, matches func(*Job) bool) (kept, removed []*Job) {
	kept = slices.DeleteFunc(all, func(j *Job) bool {
		if matches(j) {
			removed = append(removed, j)
			return true
		}
		return false
	})
	return kept, removed
}
