package driver

// Jobs with one ID take turns, so a job must know its ID and its ID space before it starts. Nearly always
// both are in memory. Otherwise the session's jobs wait here, in order, while one goroutine asks about them in batches.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// Flush starts the jobs that have been submitted. They travel together and in order, up to a batch.
func (s *Session) Flush() {
	if len(s.pending) == 0 {
		return
	}
	d := s.driver
	hasFailed := slices.ContainsFunc(s.pending, func(j *Job) bool { return j.unprepared != nil })
	isReady := !hasFailed && s.needNoPipelines(s.pending) && s.knowSpaces(s.pending)
	d.mu.Lock()
	now := d.now()
	switch {
	case s.isPreparing:
		s.unprepared = append(s.unprepared, s.pending...)
	case isReady && len(s.unsent) == 0:
		for _, j := range s.pending {
			d.admit(s, j, len(s.pending), now)
		}
	default:
		s.unprepared, s.isPreparing = append(s.unprepared, s.pending...), true
		d.active++
		d.ranks++
		go s.prepareAll(d.ranks)
	}
	d.unlock(now)
	clear(s.pending)
	s.pending = s.pending[:0]
}

func (s *Session) prepareAll(rank int) {
	d := s.driver
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	for {
		batch := s.nextBatch()
		if len(batch) == 0 {
			return
		}
		s.runPipelines(ctx, batch)
		d.config.World.Resume(rank)
		s.findSpaces(ctx, batch, rank)
		s.admitPrepared(batch)
	}
}

// nextBatch ends the preparing if no job is left.
func (s *Session) nextBatch() []*Job {
	d := s.driver
	d.mu.Lock()
	defer d.mu.Unlock()
	batch := slices.Clone(s.unprepared[:min(len(s.unprepared), d.config.BatchSize)])
	if len(batch) == 0 {
		s.isPreparing = false
		d.leave()
	}
	return batch
}

func (s *Session) admitPrepared(batch []*Job) {
	d := s.driver
	d.mu.Lock()
	now := d.now()
	defer d.unlock(now)
	s.unprepared = slices.Delete(s.unprepared, 0, len(batch))
	for _, j := range batch {
		err := s.whyNotToStart(j)
		if err == nil {
			d.admit(s, j, len(batch), now)
			continue
		}
		d.freed += j.weight
		s.refuse(j, err)
	}
}

// unsentJob is a request of a bulk that has failed before it could start.
type unsentJob struct {
	name string
	err  error
}

var errAfterUnsent = fault.Unsent(errors.New("an earlier request on this ID must be sent again first"))

// whyNotToStart does for a job that fails here what the protocol does for its own: no later job of the bulk
// overtakes it, or deletes the document that it was to move.
func (s *Session) whyNotToStart(j *Job) error {
	earlier, isAfterUnsent := s.unsent[j.ID]
	switch {
	case s.err != nil && j.unprepared == nil:
		return fault.Unsent(s.err)
	case isAfterUnsent && j.unprepared == nil && fault.Classify(earlier.err) != fault.Rejected:
		return errAfterUnsent
	case isAfterUnsent && j.Kind == protocol.Delete && j.Name != earlier.name:
		return fault.Reject(fmt.Errorf("%w to %q, as an earlier request asked, so this one was not carried out", protocol.ErrMoveRefused, earlier.name))
	case j.unprepared != nil && s.isBulk && j.ID != "" && (!isAfterUnsent || fault.Classify(earlier.err) == fault.Rejected):
		if s.unsent == nil {
			s.unsent = map[string]unsentJob{}
		}
		s.unsent[j.ID] = unsentJob{j.Name, j.unprepared}
	case j.unprepared == nil && j.Offers():
		delete(s.unsent, j.ID) // from here on the protocol keeps the order
	}
	return j.unprepared
}
