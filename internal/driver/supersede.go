package driver

// This file sends one write in place of a run of those that wait for an ID, under the driver's mutex.
// The run is either of one session, or of the several whose jobs are in the driver's line. The protocol decides the results.

import "github.com/createonce/createonce/internal/protocol"

// successorOf returns the job to start in place of first, which is first itself unless a run begins there.
func (d *Driver) successorOf(first *Job, next func(*Job) *Job, now protocol.Instant) *Job {
	var run protocol.Run
	for j, count := first, 0; j != nil && count < d.config.BatchSize; j, count = next(j), count+1 {
		isAlike := j.Options == first.Options && j.Pipeline == first.Pipeline
		isFree := !j.goesAlone && j.superseded == nil && j.session.err == nil && j.session.setbacks.find(j.turnKey(), now) == nil
		if !isAlike || !isFree || !run.Add(&j.Request) {
			break
		}
	}
	if run.Successor == 0 {
		return first
	}
	superseded, successor := make([]*Job, run.Successor), first
	for i := range superseded {
		superseded[i], successor = successor, next(successor)
	}
	successor.superseded = superseded
	return successor
}

func nextInSession(j *Job) *Job { return j.nextOfID }

func nextInLine(j *Job) *Job { return j.nextChange }

// finishRun ends the jobs that j was sent in place of. It reports false if j must itself be made again, after them.
func (d *Driver) finishRun(j *Job, now protocol.Instant) bool {
	run := j.superseded
	j.superseded = nil
	isOfSession := run[0].session == j.session
	if !isOfSession && j.session.err != nil && j.result().Outcome == protocol.Failed {
		// Its caller has gone, and the others still wait.
		last := run[len(run)-1]
		last.nextChange, j.nextChange = j.nextChange, run[0]
		if last.nextChange == nil {
			d.changing[j.turnKey()] = last
		}
		return true
	}
	var calls []*protocol.Call
	for _, earlier := range run {
		earlier.call.Request = earlier.Request
		if gone := earlier.session.err; gone != nil && !isOfSession {
			*earlier.result() = earlier.unfinished(gone) // its caller has been told that it had no effect
		} else {
			calls = append(calls, &earlier.call)
		}
	}
	if !j.call.Supersede(calls) {
		d.takeInTurn(run, j, isOfSession, now)
		return false
	}
	for _, earlier := range run {
		d.count(earlier)
		if !isOfSession {
			d.passTurnInSession(earlier, now)
		}
		d.handOver(earlier)
	}
	return true
}

// takeInTurn starts a run from its beginning, after its successor has had no effect.
func (d *Driver) takeInTurn(run []*Job, successor *Job, isOfSession bool, now protocol.Instant) {
	successor.goesAlone = true
	if successor.result().Outcome != protocol.Failed || successor.result().Failure != protocol.Rejected {
		for _, j := range run {
			j.goesAlone = true // the cause is not the successor's body, so each other would meet it too
		}
	}
	if isOfSession {
		d.passTurnInLine(successor, now)
		d.line(d.successorOf(run[0], nextInSession, now), now)
	} else {
		d.start(d.successorOf(run[0], nextInLine, now), now)
	}
}
