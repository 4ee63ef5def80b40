package upkeep

// This file removes copies that have different IDs, and the same values in some fields.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store/lease"
	"github.com/createonce/createonce/internal/store/ownindex"
)

func (r *repair) byKey(ctx context.Context) error {
	if err := r.scanKeys(ctx); err != nil {
		return err
	}
	if !r.Apply {
		return r.mendKeys(ctx)
	}
	// Such copies share no claim, so nothing else would keep two repairs from each deleting the other's keeper.
	err := lease.Do(ctx, r.admin.registry.Client(), ownindex.Header{Alias: r.admin.registry.Alias()}, "repair", r.mendKeys)
	if errors.Is(err, lease.ErrHeld) {
		return fmt.Errorf("another repair by a key is under way: %w", err)
	}
	return err
}

// scanKeys compares within each ID space, so that the tenants of a scope keep their own keys.
func (r *repair) scanKeys(ctx context.Context) error {
	r.report.Findings = map[Problem]int64{}
	var (
		keyed    int64
		keyFault error
	)
	for _, space := range r.admin.spaces.Names() {
		within := r.admin.in(space)
		s := newScanner(within.client, ScanOptions{
			Key: r.Key,
			OnProgress: func(done, _ int64, sorting bool) {
				if r.OnProgress != nil && !sorting {
					r.OnProgress(r.report.Documents+done, within.documents)
				}
			},
			OnDuplicate: func(copies Copies) error {
				r.report.Findings[Duplicate]++
				r.shared.add(within.mendingOf(copies).Copies)
				text, err := json.Marshal(copies)
				if err != nil {
					return err
				}
				return r.pending.Add(append(appendSized(nil, space), text...))
			},
		})
		s.indices, _ = within.covered.Open(true) // prepare has refused a closed one, if it is to
		if err := s.run(ctx); err != nil {
			return err
		}
		r.report.Documents += s.scanned.Documents
		keyed += s.scanned.Documents - s.scanned.Unkeyed
		if keyFault == nil {
			keyFault = s.keyFault
		}
	}
	if keyed == 0 && keyFault != nil {
		return fmt.Errorf("no document has the key: %w", keyFault)
	}
	return nil
}

func (a *admin) mendingOf(copies Copies) *mending {
	m := &mending{unlisted: copies.Count - int64(len(copies.First))}
	m.evidence = evidence{Problem: Duplicate, Space: a.space, ID: copies.Key, claimed: -1}
	for _, doc := range copies.First {
		m.ids = append(m.ids, doc.ID)
		m.Copies = append(m.Copies, protocol.Place{Index: doc.Index, Routing: doc.Routing, Stream: a.covered.Find(doc.Index).Stream})
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(m.ids))); len(distinct) < len(m.ids) {
		m.left = errors.New("two of its copies have one ID; run repair without --key first")
	}
	return m
}

func (r *repair) mendKeys(ctx context.Context) error {
	return r.mendPending(ctx, func(within *admin, records []string) error {
		var (
			mendings []*mending
			sources  int
		)
		for i, record := range records {
			var copies Copies
			if err := json.Unmarshal([]byte(record), &copies); err != nil {
				return err
			}
			mendings, sources = append(mendings, within.mendingOf(copies)), sources+len(copies.First)
			if sources < 2*withSources && i < len(records)-1 {
				continue
			}
			if err := r.mendCopies(ctx, within, mendings); err != nil {
				return err
			}
			mendings, sources = nil, 0
		}
		return nil
	})
}

func (r *repair) mendCopies(ctx context.Context, a *admin, mendings []*mending) error {
	if err := a.chooseKeepers(ctx, r.keep, those(mendings, func(*mending) bool { return true })); err != nil {
		return err
	}
	for _, m := range those(mendings, (*mending).hasLosers) {
		m.left = a.checkKeys(m, r.Key)
	}
	if r.Apply {
		deleting := those(mendings, (*mending).hasLosers)
		if err := saveLosers(r.Backup, deleting); err != nil {
			return err
		}
		if err := a.deleteLosers(ctx, deleting, a.deleteDocuments); err != nil {
			return err
		}
	}
	return r.tell(mendings)
}

// checkKeys returns the reason to leave copies alone that the scan has taken for one key's, if there is one.
func (a *admin) checkKeys(m *mending, fields []string) error {
	want, keeperErr := keyOf(string(m.keeper.Source), fields)
	for _, loser := range m.losers {
		key, err := keyOf(string(loser.Source), fields)
		switch {
		case keeperErr != nil, err != nil, key != want:
			return errors.New("their keys differ as they are stored: one has changed meanwhile, or the search has rounded a number")
		case a.covered.Find(loser.place.Index).Blocked:
			return errBlocked(loser.place.Index)
		}
	}
	return nil
}

// deleteDocuments deletes as any writer does, so that each claim says that its document is gone.
func (a *admin) deleteDocuments(ctx context.Context, documents []stored) []error {
	request := func(i int) protocol.Request {
		doc := documents[i]
		condition := protocol.Version{SeqNo: doc.Version.SeqNo, PrimaryTerm: doc.Version.PrimaryTerm}
		return protocol.Request{Kind: protocol.Delete, ID: doc.id, Name: doc.place.Index, Routing: doc.place.Routing, If: condition}
	}
	errs := make([]error, len(documents))
	for i, result := range a.driver.RunAll(ctx, len(documents), request) {
		switch result.Outcome {
		case protocol.Deleted:
		case protocol.Failed:
			errs[i] = errorOf(result)
		default:
			errs[i] = fault.Mark(fault.Conflict, errChanged)
		}
	}
	return errs
}
