// Package linear judges the history of one ID: whether its calls can be put in an order, within their
// times, in which each does what a request means. The simulation and the cluster test share it.
package linear

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Kind is what a call asks for.
type Kind uint8

// The kinds.
const (
	Create Kind = iota
	Index
	Update // it adds its content to the document's
	Upsert
	Delete
	Move
	Get
)

// Outcome is what a call was told.
type Outcome uint8

// The outcomes.
const (
	InDoubt  Outcome = iota // it may take effect at any later time, or never
	Created                 // the ID had no document
	Changed                 // it had one, which the call replaced, updated, moved or deleted
	Stored                  // Created or Changed
	Found                   // the call changed nothing
	NotFound                // within its reach
)

// Document is an ID's one document. The zero value is none.
type Document struct{ Index, Content string }

// Writers returns the content of a source: the value of "by", and then the other keys, which updates have added.
func Writers(source string) string {
	var writers []string
	for key, value := range gjson.Parse(source).ForEach {
		if key.Str == "by" {
			key = value
		}
		writers = append(writers, key.Str)
	}
	return strings.Join(writers, "+")
}

// Call is one request and its result.
type Call struct {
	Began, Ended int64
	Kind         Kind
	Reach        []string // the indices that its name stood for; nil for a call by ID alone
	// LaterReaches are what the name came to stand for during the call. The call may go by any one of them.
	LaterReaches [][]string
	Content      string

	Outcome Outcome
	// Told has the index that the result names, and for a Get the content. Either may be empty.
	Told Document
	// Unanswered means that one of its writes got no answer. It can then take its own write for another's,
	// and a create can land again after a delete.
	Unanswered bool
}

// step returns each document that the call can leave, if its result can be true of this one.
func (c Call) step(doc Document) (next []Document) {
	if c.mayBeIdle(doc) {
		next = append(next, doc)
	}
	effect := Changed
	if doc.Index == "" {
		effect = Created
	}
	mistaken := c.Unanswered && (c.Outcome == Found || c.Outcome == Changed || c.Outcome == NotFound && c.Kind == Delete)
	if c.Outcome != effect && c.Outcome != Stored && c.Outcome != InDoubt && !mistaken {
		return next
	}
	for _, after := range c.effects(doc) {
		if after.Index == "" || c.Told.Index == "" || c.Told.Index == after.Index || c.Unanswered {
			next = append(next, after)
		}
	}
	return next
}

func (c Call) reaches(doc Document) bool {
	return doc.Index != "" && (c.Reach == nil || slices.Contains(c.Reach, doc.Index))
}

// mayBeIdle reports whether the result is true of a call that leaves the document as it is.
func (c Call) mayBeIdle(doc Document) bool {
	switch {
	case c.Outcome == InDoubt:
		return true
	case c.Outcome == NotFound, c.Kind == Delete && c.Unanswered:
		return !c.reaches(doc)
	case c.Outcome != Found:
		return false
	case c.Kind == Create: // it can name the copy of a move that is under way
		return doc.Index != ""
	default:
		return c.Told.Index == doc.Index && (c.Kind != Get || c.reaches(doc) && c.Told.Content == doc.Content)
	}
}

// effects is the table of what a request means.
func (c Call) effects(doc Document) (after []Document) {
	in := func(indices []string, content string) []Document {
		for _, index := range indices {
			after = append(after, Document{index, content})
		}
		return after
	}
	switch isAbsent := doc.Index == ""; {
	case c.Kind == Index && c.reaches(doc):
		return in([]string{doc.Index}, c.Content)
	case c.Kind == Index, (c.Kind == Create || c.Kind == Upsert) && isAbsent:
		return in(c.Reach, c.Content)
	case c.Kind == Move && !isAbsent:
		return in(c.Reach, doc.Content)
	case (c.Kind == Update || c.Kind == Upsert) && c.reaches(doc):
		return in([]string{doc.Index}, doc.Content+"+"+c.Content)
	case c.Kind == Delete && c.reaches(doc):
		return []Document{{}}
	default:
		return nil
	}
}
