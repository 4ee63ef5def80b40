package simnet

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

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
	request := op.Request
	request.Blind = n.Hides != nil && n.Hides(op)
	op.Reply, op.Landed = n.Engine.Handle(request), true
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
	n.tell(op)
}

// tell answers one op. The client hears when its request has no other left.
func (n *Net) tell(op *Op) {
	op.answered = true
	x := op.exchange
	if x != nil && x.awaited() && !slices.ContainsFunc(x.ops, (*Op).Awaited) {
		x.heard = true
		n.end(op, outcome{reply: x.reply()})
	}
	n.Settle()
}

func (n *Net) end(op *Op, what outcome) {
	if x := op.exchange; x != nil && x.listen != nil {
		x.listen <- what
		x.listen = nil
	}
}

// reply joins the answers of a request's ops.
func (x *exchange) reply() memengine.Reply {
	if len(x.ops) == 1 && x.trailer == "" {
		return x.ops[0].Reply
	}
	list := "docs"
	if x.ops[0].IsWrite() {
		list = "items"
	}
	parts := make([]string, len(x.ops))
	for i, op := range x.ops {
		if op.Reply.Status != http.StatusOK {
			return op.Reply
		}
		parts[i] = gjson.Get(op.Reply.Body, list+".0").Raw
	}
	return memengine.Reply{Status: http.StatusOK, Body: `{"` + list + `":[` + strings.Join(parts, ",") + x.trailer + `]}`}
}

// RefuseAsTooLarge answers 413 to a request of which nothing has landed.
func (n *Net) RefuseAsTooLarge(op *Op) {
	n.Note(fmt.Sprint(op, ": answered 413, with ", len(op.Batch())-1, " more"))
	tooLarge := memengine.Reply{Status: http.StatusRequestEntityTooLarge}
	for _, each := range op.Batch() {
		each.Landed, each.Reply = true, tooLarge
	}
	n.end(op, outcome{reply: tooLarge})
	n.Settle()
}

// Disconnect gives the client an error. The request's ops can still land, if they have not.
func (n *Net) Disconnect(op *Op) {
	n.Note(op.String() + ": connection lost")
	n.end(op, outcome{err: errNetwork})
	n.Settle()
}

// Drop ends an op for good, with an error if the client is waiting. What has landed stays.
func (n *Net) Drop(op *Op) {
	if !op.Landed {
		n.Note(op.String() + ": never arrives")
	}
	op.Landed, op.Unreplicated = true, false
	n.end(op, outcome{err: errNetwork})
	n.Settle()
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
	n.tell(op)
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
