package simnet

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/memengine"
)

// Status returns the status of the first item in the reply to a write, or else of the reply.
func (op *Op) Status() int {
	if op.IsWrite() && op.Reply.Status == http.StatusOK {
		return int(gjson.Get(op.Reply.Body, "items.0.*.status").Int())
	}
	return op.Reply.Status
}

// Land executes a request, and holds back its reply.
func (n *Net) Land(op *Op) {
	n.execute(op, "")
	n.Settle()
}

func (n *Net) execute(op *Op, remark string) {
	if op.IsWrite() {
		op.Before = n.Engine.Peek(op.Item.Index, op.Item.ID)
	}
	op.Reply, op.Landed = n.Engine.Handle(op.Request), true
	if !op.Awaited() {
		remark += " (late)"
	}
	switch {
	case op.IsWrite():
		op.After = n.Engine.Peek(op.Item.Index, op.Item.ID)
		op.Unreplicated = op.After != op.Before
		n.Note(fmt.Sprint(op, " -> ", op.Status(), remark))
	case op.Item.Action != "":
		doc := gjson.Get(op.Reply.Body, "docs.0")
		n.Note(fmt.Sprint(op, " -> ", doc.Get("found").Raw, doc.Get("error.type").Str, remark))
	}
}

// LandStale executes a read on a copy that still holds old.
func (n *Net) LandStale(op *Op, old memengine.Holding) {
	current := n.Engine.Peek(op.Item.Index, op.Item.ID)
	n.Engine.Poke(op.Item.ID, old)
	n.execute(op, " (stale)")
	n.Engine.Poke(op.Item.ID, current)
	n.Settle()
}

// Answer gives the client its reply, landing the request first if need be.
// The engine answers a write only once it is replicated.
func (n *Net) Answer(op *Op) {
	if !op.Landed {
		n.Land(op)
	}
	op.Unreplicated = false
	n.tell(op, outcome{reply: op.Reply})
}

func (n *Net) tell(op *Op, what outcome) {
	if op.listen != nil {
		op.listen <- what
		op.listen = nil
	}
	n.Settle()
}

// Disconnect gives the client an error. The request can still land, if it has not.
func (n *Net) Disconnect(op *Op) {
	n.Note(op.String() + ": connection lost")
	n.tell(op, outcome{err: errNetwork})
}

// Drop ends a request for good, with an error if the client is waiting. What has landed stays.
func (n *Net) Drop(op *Op) {
	if !op.Landed {
		n.Note(op.String() + ": never arrives")
	}
	op.Landed, op.Unreplicated = true, false
	n.tell(op, outcome{err: errNetwork})
}

var refusals = map[int]string{
	http.StatusForbidden:          "cluster_block_exception",
	http.StatusTooManyRequests:    "es_rejected_execution_exception",
	http.StatusServiceUnavailable: "unavailable_shards_exception",
}

// Refuse answers 403, 429 or 503, whether or not the request has landed.
func (n *Net) Refuse(op *Op, status int) {
	n.Note(fmt.Sprint(op, ": answered ", status))
	op.Landed, op.Reply = true, memengine.Reply{Status: status}
	if op.IsWrite() {
		op.Reply = memengine.Reply{Status: http.StatusOK, Body: `{"items":[` + op.Item.Refusal(status, refusals[status]) + `]}`}
	}
	n.tell(op, outcome{reply: op.Reply})
}

// Rerun executes a write twice, as the engine does when a primary fails. The reply is the second's.
func (n *Net) Rerun(op *Op) {
	n.Land(op)
	n.execute(op, " (re-run)")
	n.Settle()
}

// Copy returns a second copy of a write, which nobody waits for.
func (n *Net) Copy(op *Op) *Op {
	n.Note(op.String() + ": copied")
	twin := &Op{Client: op.Client, Request: op.Request, Item: op.Item, Sent: op.Sent}
	n.add(twin)
	return twin
}

// CanLose reports whether op is an unreplicated write that nothing has been built on.
func (n *Net) CanLose(op *Op) bool {
	return op.Unreplicated && n.Engine.Peek(op.After.Index, op.Item.ID) == op.After
}

// FailOver loses an unreplicated write. The request is then as if it had not landed.
func (n *Net) FailOver(op *Op) {
	n.Note(op.String() + ": undone by a failover")
	n.Engine.Poke(op.Item.ID, op.Before)
	n.Engine.Promote(op.After.Index)
	op.Landed, op.Unreplicated, op.After, op.Reply = false, false, op.Before, memengine.Reply{}
	n.Settle()
}
