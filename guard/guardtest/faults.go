package guardtest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/testing/memengine"
)

// Fault is a way in which the engine fails the writes of a document. There is one for each class of error.
type Fault int

const (
	// Reject refuses the body, as a mapping does. The call fails with [guard.ErrRejected].
	Reject Fault = iota + 1
	// Throttle answers 429. The call fails with [guard.ErrTemporary] once its RetryFor is over.
	Throttle
	// LoseReply applies the write and reports a failed shard. An update fails with [guard.ErrUnknown].
	// A create finds its own document and reports [guard.Located], and a delete finds it gone and succeeds.
	LoseReply
	// Forbid answers as to a role that may not write. The call fails with an error of no class,
	// which means that a person must act.
	Forbid
)

// Inject makes every write of the document with this ID meet the fault, until Heal is called.
// Other IDs are not affected, even in the same bulk.
func (e *Engine) Inject(id string, fault Fault) {
	e.t.Helper()
	if fault < Reject || fault > Forbid {
		e.t.Fatalf("guardtest: there is no fault %d", fault)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults[id] = fault
}

// Heal removes every fault.
func (e *Engine) Heal() {
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.faults)
}

func (e *Engine) handle(_ *http.Request, req memengine.Request) (memengine.Reply, error) {
	e.mu.Lock()
	faults := maps.Clone(e.faults)
	e.mu.Unlock()
	// Claims and locks are written through an alias in the path.
	writesDocuments := slices.Equal(req.Path, []string{"_bulk"})
	if len(faults) == 0 || !writesDocuments {
		return e.memory.Handle(req), nil
	}

	lines := strings.SplitAfter(req.Body, "\n")
	var answers []string
	for _, item := range req.Items() {
		count := 2
		if item.Action == "delete" {
			count = 1
		}
		alone := req
		alone.Body = strings.Join(lines[:count], "")
		lines = lines[count:]
		answer, err := e.write(alone, item, faults[item.ID])
		if err != nil {
			return memengine.Reply{}, err
		}
		answers = append(answers, answer)
	}
	return memengine.Reply{Status: http.StatusOK, Body: `{"errors":true,"items":[` + strings.Join(answers, ",") + `]}`}, nil
}

// write answers the only item of a bulk.
func (e *Engine) write(req memengine.Request, item memengine.Item, fault Fault) (string, error) {
	switch fault {
	case Reject:
		return item.Refusal(http.StatusBadRequest, "mapper_parsing_exception"), nil
	case Throttle:
		return item.Refusal(http.StatusTooManyRequests, "es_rejected_execution_exception"), nil
	case Forbid:
		return item.Refusal(http.StatusForbidden, "security_exception"), nil
	case LoseReply:
		e.memory.Handle(req)
		return item.Refusal(http.StatusServiceUnavailable, "unavailable_shards_exception"), nil
	default:
		var reply struct{ Items [1]json.RawMessage }
		err := json.Unmarshal([]byte(e.memory.Handle(req).Body), &reply)
		return string(reply.Items[0]), err
	}
}
