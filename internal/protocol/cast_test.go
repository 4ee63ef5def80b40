package protocol

// This file joins the model to the real state machine.

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// role is what one caller does.
type role struct {
	kind     Kind
	index    index // generation1 stands for the data stream
	version  uint8 // external, if not zero
	badBody  bool
	blind    bool
	guesses  bool
	recreate bool
}

type cast [3]role

// stepper is Call.Step, or a design that wraps it.
type stepper func(c *Call, a *Answer, now Instant) *Action

type model struct {
	cast    cast
	stepper stepper
	broken  string

	// Each different Call is kept once, and each step is made once.
	calls   []*Call
	callIDs map[string]uint16
	steps   map[stepKey]uint16
	// trace, if set, hears of every step.
	trace func(who int, c *Call, a *Answer, fate misfortune)

	ready, next state // scratch space
}

type stepKey struct {
	who    int
	call   uint16
	reply  reply
	second uint8
}

func newModel(c cast, step stepper) *model {
	return &model{cast: c, stepper: step, calls: []*Call{nil}, callIDs: map[string]uint16{}, steps: map[stepKey]uint16{}}
}

func (m *model) step(who int, from uint16, r reply, second uint8) uint16 {
	key := stepKey{who, from, r, second}
	if to, known := m.steps[key]; known {
		return to
	}
	var c Call
	if from == 0 {
		m.cast[who].start(&c, seconds(second))
	} else {
		c = *m.calls[from]
		m.stepper(&c, m.toAnswer(who, r, c.action.Op), seconds(second))
	}
	m.steps[key] = m.intern(&c)
	return m.steps[key]
}

// intern leaves out what only paces a call, or words its error. Any action may come at any time here.
func (m *model) intern(c *Call) uint16 {
	c.now, c.began, c.waits, c.events, c.action.NotBefore = 0, 0, 0, 0, 0
	c.known, c.duplicate, c.releasedFrom, c.releasedFor = false, false, "", ""
	c.watched, c.watchedSince = Version{}, time.Hour // with no skew, a claim's own time says as much
	c.cause, c.result.Unanswered = errModel, false
	if c.leftErr != nil {
		c.leftErr = errModel
	}
	if c.action.NotAfter > time.Hour {
		c.action.NotAfter = time.Hour
	}
	bare := *c
	bare.result.Err = nil
	text := fmt.Sprintf("%#v", bare)
	if _, known := m.callIDs[text]; !known {
		if len(m.calls) > math.MaxUint16 {
			panic("the callers have too many states")
		}
		m.callIDs[text] = uint16(len(m.calls))
		m.calls = append(m.calls, c)
	}
	return m.callIDs[text]
}

var (
	errModel   = errors.New("an error")
	epoch      = time.Unix(1e9, 0).UTC()
	indexNames = [indexCount]string{"", "a", "b", "shrunk", "stream-1", "stream-2"}

	plainRules    = Rules{Grace: seconds(graceSeconds), Horizon: seconds(horizonSeconds), RetryFor: 24 * time.Hour}
	recreateRules = Rules{Grace: plainRules.Grace, Horizon: plainRules.Horizon, RetryFor: plainRules.RetryFor, RecreateExpired: true}

	// targets are shared, so that equal calls point at the same one. The second of each is missing.
	targets = func() (all [indexCount][2]Target) {
		for i := range indexCount {
			all[i][0] = Target{Place: i.place(), Members: []string{indexNames[i]}}
			all[i][1] = Target{Place: i.place(), Members: []string{indexNames[i]}, Missing: true}
		}
		return all
	}()
)

func (o Op) writes() bool { return o >= WriteClaim }

func seconds(n uint8) time.Duration { return time.Duration(n) * time.Second }

func (r role) start(c *Call, now Instant) {
	req := Request{ID: "x", Kind: r.kind, Name: r.index.place().WriteName(), Version: int64(r.version)}
	if r.version != 0 {
		req.Versioning = Greater
	}
	rules := &plainRules
	if r.recreate {
		rules = &recreateRules
	}
	c.Start(rules, req, now, 0)
}

func (i index) place() Place {
	if i >= generation1 {
		return Place{Index: indexNames[i], Stream: "stream"}
	}
	return Place{Index: indexNames[i]}
}

func indexOf(place Place) index { return index(slices.Index(indexNames[:], place.Index)) }

const seenOwner = 255

func ownerName(owner uint8) string {
	switch owner {
	case 0:
		return ""
	case seenOwner:
		return ownerSeen
	default:
		return callerName(int(owner/10-1)) + strconv.Itoa(int(owner%10))
	}
}

func ownerNumber(name string) uint8 {
	switch name {
	case "":
		return 0
	case ownerSeen:
		return seenOwner
	default:
		return (name[0]-'A'+1)*10 + name[1] - '0'
	}
}

func toModelWrite(action *Action, who int, second uint8) modelWrite {
	w := modelWrite{op: action.Op, index: indexOf(action.Place), condition: uint8(action.If.SeqNo), by: uint8(who)}
	if action.Op.WritesDoc() {
		return w
	}
	claim := &action.Claim
	w.claim = modelClaim{
		index: indexOf(claim.Place), version: uint8(claim.Version.SeqNo), owner: ownerNumber(claim.Owner),
		second: second, tombstone: uint8(claim.Tombstone.Version),
	}
	if action.Op != WriteClaim {
		w.claim.second = uint8(claim.At.Sub(epoch) / time.Second)
	}
	return w
}

func (m *model) toAnswer(who int, r reply, op Op) *Answer {
	switch {
	case r.abandoned:
		return new(Abandoned(errModel))
	case r.tooLate:
		return new(TooLate())
	}
	a := &Answer{Class: r.class, Sent: Time{seconds(r.second), epoch.Add(seconds(r.second))}, Allowed: true}
	if r.class != fault.OK {
		a.Err = errModel
	}
	switch op {
	case Resolve:
		a.Target, a.Nonce = &targets[r.index][0], ownerName(cmp.Or(r.nonce, 10))
		if r.flag {
			a.Target = &targets[r.index][1]
		}
		if m.cast[who].guesses {
			a.Advice = Advice{Guess: indexNames[indexA], LookFirst: true}
		}
	case Describe:
		a.Facts.Blocked = r.flag
		if r.recreated {
			a.Facts.Created = a.Sent.Wall.Add(time.Millisecond)
		}
	}
	if claim := r.claim; claim.version != 0 {
		a.Claim = Claim{
			ID: "x", Place: claim.index.place(), Owner: ownerName(claim.owner), At: epoch.Add(seconds(claim.second)),
			Tombstone: Tombstone{claim.tombstone != 0, int64(claim.tombstone)}, Version: Version{SeqNo: int64(claim.version), PrimaryTerm: 1},
		}
	}
	if r.presence != 0 {
		a.Doc = Sighting{Presence: r.presence, Place: r.index.place(), Source: "{}"}
		a.Doc.Version = Version{SeqNo: int64(r.doc.version), Number: int64(r.doc.number)}
	}
	return a
}
