package upkeep

import (
	"strings"

	"github.com/createonce/createonce/internal/protocol"
)

// Problem is what is wrong with an ID.
type Problem string

// The problems. An ID has at most one.
const (
	Duplicate  Problem = "duplicate"  // it has several documents
	Unclaimed  Problem = "unclaimed"  // it has a document and no claim
	Misclaimed Problem = "misclaimed" // its one covered document is not where its claim says
	Orphan     Problem = "orphan"     // it has a claim and no document
	Expired    Problem = "expired"    // an orphan whose index has been deleted
	Moving     Problem = "moving"     // a move of its document is under way, or half done
)

// The states of an ID that are no problem. Only [Explain] gives them.
const (
	Stored  Problem = "stored"  // it has one document, where its claim says
	Deleted Problem = "deleted" // its document was deleted through a guard
	Unknown Problem = "unknown" // it has neither a claim nor a document
)

// Place is a concrete index, and a routing if there is one.
type Place struct {
	Index   string `json:"index"`
	Routing string `json:"routing,omitempty"`
}

// Finding is one ID with a problem.
type Finding struct {
	Problem Problem `json:"problem"`
	Scope   string  `json:"scope,omitempty"` // as Guard.In and Resolver.In take it
	ID      string  `json:"id"`
	Copies  []Place `json:"copies"`
	Claim   *Place  `json:"claim"` // nil if it has none
}

func placeOf(p protocol.Place) Place { return Place{p.Index, p.Routing} }

func (f *evidence) finding() Finding {
	// The ID is part of a whole page, which a kept finding must not hold on to.
	finding := Finding{Problem: f.Problem, Scope: strings.Clone(f.Space), ID: strings.Clone(f.ID), Copies: []Place{}}
	for _, place := range f.Copies {
		finding.Copies = append(finding.Copies, placeOf(place))
	}
	if f.Claim != nil {
		finding.Claim = new(placeOf(f.Claim.Place))
	}
	return finding
}
