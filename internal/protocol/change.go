package protocol

// This file changes a document that a look has found. These writes are conditional, so none can create one.

import (
	"fmt"

	"github.com/createonce/createonce/internal/fault"
)

func errNoSource(index string) error {
	return fmt.Errorf("cannot read the stored document: index %q keeps no _source", index)
}

// overwrite replaces or deletes the document, if the request may reach its place.
func (c *Call) overwrite() *Action {
	switch {
	case c.mustAskUser(c.doc.Place):
		return c.askUser(c.doc.Place)
	case !c.mayWriteAt(c.doc.Place):
		return c.fail(Rejected, fmt.Errorf("it lives in %s, and %w", describePlace(c.doc.Place), ErrConfined))
	case c.versioned():
		return c.overwriteVersioned()
	case c.Kind == Delete:
		return c.applyOnce()
	}
	action := c.send(ReplaceDoc, c.doc.Place, (*Call).replaced)
	action.If = c.doc.Version
	return action
}

// replaced may repeat after any answer, because the body is fixed.
func (c *Call) replaced(a *Answer) *Action {
	c.noteSend(a)
	switch a.Class {
	case fault.OK:
		return c.succeed(Replaced, &a.Doc)
	case fault.Conflict, fault.NoIndex:
		return c.backOff(a.Err, (*Call).look)
	case fault.Rejected:
		return c.rejected(a)
	case fault.Blocked:
		return c.changeBlocked(a.Err)
	default:
		return c.retry(a, (*Call).look)
	}
}

// changeBlocked looks once more, since an operator blocks an index before moving its documents.
func (c *Call) changeBlocked(block error) *Action {
	switch {
	case !c.metBlock && c.Kind != Update:
		c.metBlock = true
		return c.startAgain()
	case c.Name != "" && c.doc.Index != c.asked.Index:
		return c.fail(Rejected, block) // one correction to a read-only past must not stop the others
	default:
		return c.fail(Stop, block)
	}
}

// changed hears what the user's function made of the document.
func (c *Call) changed(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.failWith(a)
	case !a.Allowed:
		return c.succeed(Located, &c.doc)
	default:
		return c.applyOnce()
	}
}

// applyOnce writes an Update or a Delete. Sending it again is safe, since all copies name one version.
func (c *Call) applyOnce() *Action {
	op := ReplaceDoc
	if c.Kind == Delete {
		op = DeleteDoc
	}
	action := c.send(op, c.doc.Place, (*Call).applied)
	action.If = c.doc.Version
	action.Diverts = action.Diverts && c.asked.Routing != "" || c.Name != "" && !c.target.Includes(c.doc.Place)
	return action
}

// applied never reads and applies again once a copy may have landed: a refusal no longer shows that none did.
func (c *Call) applied(a *Answer) *Action {
	c.noteSend(a)
	if a.Class == fault.Unknown || a.Class == fault.Throttled {
		c.doubt = a.Err
	}
	switch {
	case a.Class == fault.OK && c.Kind == Delete:
		return c.succeed(Deleted, &a.Doc)
	case a.Class == fault.OK:
		return c.succeed(Replaced, &a.Doc)
	case c.doubt != nil && c.Kind == Delete && (!a.Class.Transient() || c.timeLeft() <= 0):
		return c.confirmDelete()
	case a.Class.Transient():
		return c.backOff(a.Err, (*Call).applyOnce)
	case c.doubt != nil:
		return c.fail(Unknown, c.doubt)
	case a.Class == fault.Conflict, a.Class == fault.NoIndex:
		return c.backOff(fmt.Errorf("other writers keep changing the document: %w", a.Err), (*Call).look)
	case a.Class == fault.Blocked:
		return c.changeBlocked(a.Err)
	default:
		return c.failWith(a)
	}
}

// confirmDelete reads the place again. A document there may be a new creator's, so it is left alone.
func (c *Call) confirmDelete() *Action {
	action := c.ask(ReadPlace, (*Call).deleteConfirmed)
	action.Place = c.doc.Place
	return action
}

func (c *Call) deleteConfirmed(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.retry(a, (*Call).confirmDelete)
	case a.Doc.Presence == Absent:
		return c.succeed(Deleted, &Sighting{Presence: Absent, Place: c.doc.Place})
	default:
		return c.fail(Unknown, c.doubt)
	}
}
