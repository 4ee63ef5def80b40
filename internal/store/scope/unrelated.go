package scope

// This file recognises indices that only happen to use the same IDs, as tenants and daily snapshots do.
// In one ID space, all but one of them would lose their documents.

import (
	"context"
	"fmt"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/series"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/es/canonical"
	"github.com/createonce/createonce/internal/fault"
)

const (
	sampledIndices = 100
	sampledIDs     = 30 // of each
	fewestShared   = 3  // with fewer, "most" says nothing
)

// Unrelated are two indices that share most of their IDs, with different content.
type Unrelated [2]string

// OfOneSeries reports whether EachSeries would leave the two together.
func (u Unrelated) OfOneSeries() bool { return series.Same(u[0], u[1]) }

func (u Unrelated) String() string {
	return fmt.Sprintf("%s and %s share most of their IDs with different content, as tenants and daily snapshots do", u[0], u[1])
}

// FindUnrelated samples the open indices, which have been refreshed. It returns nil if it finds no such pair.
func FindUnrelated(ctx context.Context, c es.Client, indices names.Indices) (*Unrelated, error) {
	if len(indices) < 2 {
		return nil, nil
	}
	step := (len(indices) + sampledIndices - 1) / sampledIndices
	for at := 0; at < len(indices); at += step {
		pair, err := findPartner(ctx, c, indices[at].Name, indices)
		if pair != nil || err != nil && fault.Classify(err) != fault.NoIndex {
			return pair, err
		}
	}
	return nil, nil
}

func findPartner(ctx context.Context, c es.Client, index string, all names.Indices) (*Unrelated, error) {
	sample, err := es.Sample(ctx, c, index, sampledIDs)
	if err != nil || len(sample.Hits) < fewestShared {
		return nil, err
	}
	var ids, others []string
	sources := map[string]string{}
	for _, hit := range sample.Hits {
		ids, sources[hit.ID] = append(ids, hit.ID), hit.Source
	}
	for _, other := range all {
		if !all.SameData(other.Name, index) {
			others = append(others, other.Name)
		}
	}
	hits, err := es.FindIDs(ctx, c, others, ids)
	if err != nil {
		return nil, err
	}
	partner, copies := mostCopies(hits)
	if len(copies) < fewestShared || 2*len(copies) <= len(ids) {
		return nil, nil
	}
	different := 0
	for i, doc := range (es.MultiGet{Source: true}).SendAll(ctx, c, copies) {
		if doc.Err != nil {
			return nil, doc.Err
		}
		if doc.Found && !canonical.Equal(doc.Source, sources[copies[i].ID]) {
			different++
		}
	}
	if 2*different <= len(copies) {
		return nil, nil
	}
	return &Unrelated{min(index, partner), max(index, partner)}, nil
}

// mostCopies returns the index with the most hits, and those.
func mostCopies(hits []es.Hit) (index string, copies []es.Ref) {
	byIndex := map[string][]es.Ref{}
	for _, hit := range hits {
		byIndex[hit.Index] = append(byIndex[hit.Index], hit.Ref)
	}
	for name, refs := range byIndex {
		if len(refs) > len(copies) || len(refs) == len(copies) && name < index {
			index, copies = name, refs
		}
	}
	return index, copies
}
