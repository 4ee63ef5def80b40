package protocol

// A role with document-level or field-level security reads a stored document as absent, or without
// some fields. So a step that rests on "absent", or on a whole source, first asks about the role.

import (
	"fmt"

	"github.com/createonce/createonce/internal/fault"
)

// checkRole asks whether the role sees all of the indices that these sightings are from.
func (c *Call) checkRole(state State, seen ...*Sighting) *Action {
	action := c.enter(state, CheckRole)
	for _, doc := range seen {
		if doc.Presence != IndexGone && doc.Index != "" {
			action.Indices = append(action.Indices, doc.Index)
		}
	}
	return action
}

func (c *Call) roleChecked(a *Answer) *Action {
	switch {
	case a.Class == fault.OK:
		return c.decide()
	case !a.Class.Transient() && c.versioned() && c.permitMet(fault.Conflict):
		return c.succeed(Stale, &Sighting{Presence: Absent}) // by a document that the role may not see
	case !a.Class.Transient() && c.permitMet(fault.Conflict) && c.permit.metAt.Index != "":
		// The 409 has shown that the ID is stored. Only the comparison needed the document.
		c.result.Likeness = Uncompared
		return c.leaveDocument(Located, &Sighting{Presence: Present, Place: c.permit.metAt})
	default:
		return c.retry(a, (*Call).look)
	}
}

// needsWholeView reports whether the call is about to act on "absent" in a way that would make a
// second copy of a hidden document. At the claim's own place a hidden document answers with a 409.
func (c *Call) needsWholeView() bool {
	switch {
	case c.claim.Vacant:
		return false
	case c.claim.Stream != "": // after a rollover no 409 comes
		return true
	default:
		return c.mustSearchEverywhere() && c.answered.has(Searching) || c.permitMet(fault.Blocked) || c.permitMet(fault.Conflict)
	}
}

func (c *Call) checkRoleSeesAbsence() *Action {
	action := c.checkRole(CheckingRole, &c.atClaim)
	action.Everywhere = c.mustSearchEverywhere() && c.answered.has(Searching)
	return action
}

// requireWholeSource returns nil once the source that was read is known to be whole.
func (c *Call) requireWholeSource() *Action {
	switch {
	case !c.answered.has(CheckingRole):
		return c.checkRole(CheckingRole, &c.doc)
	case c.doc.Source == "":
		return c.fail(Stop, errNoSource(c.doc.Index))
	default:
		return nil
	}
}

func errNoSource(index string) error {
	return fmt.Errorf("cannot read the stored document: index %q keeps no _source", index)
}
