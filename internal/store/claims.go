package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// ClaimRead is the answer to a read of one claim. Without an error, Exists says whether there is one.
type ClaimRead struct {
	protocol.Claim
	Err error
}

// ReadClaims reads claims in realtime.
func (s *Store) ReadClaims(ctx context.Context, keys []Key) []ClaimRead {
	refs := make([]es.Ref, len(keys))
	for i, key := range keys {
		refs[i].ID, _ = s.documentID(key)
	}
	docs := es.MultiGet{Alias: s.config.Alias, Source: true}.SendAll(ctx, s.client, refs)
	reads := make([]ClaimRead, len(keys))
	var last protocol.Place
	for i := range docs {
		switch doc, read := &docs[i], &reads[i]; {
		case doc.Err != nil:
			read.Err = s.registryError(doc.Err)
		case doc.Found:
			read.Claim, read.Err = DecodeClaim(keys[i].ID, doc.Source)
			read.Version = position(doc.Version)
			last = detach(read.Place, last)
			read.Place = last
		}
	}
	return reads
}

// detach copies a place out of its reply, since a result may keep it for long. Neighbours mostly share one.
func detach(place, last protocol.Place) protocol.Place {
	if place == last {
		return last
	}
	return protocol.Place{Index: strings.Clone(place.Index), Routing: strings.Clone(place.Routing), Stream: strings.Clone(place.Stream)}
}

// ClaimWrite creates a claim that has no version. Any other it rewrites or deletes, if the registry
// still holds that version.
type ClaimWrite struct {
	Space  string
	Claim  *protocol.Claim
	SentAt time.Time // for a claim that permits a write
	Delete bool
}

// ClaimWritten is the answer to a ClaimWrite.
type ClaimWritten struct {
	Version protocol.Version
	Err     error
}

// SendClaims makes all writes in one request. If that is too large, every answer says so.
func (s *Store) SendClaims(ctx context.Context, timeout time.Duration, writes []ClaimWrite) []ClaimWritten {
	answers, err := es.Bulk{Alias: s.config.Alias, Timeout: timeout}.Send(ctx, s.client, s.encodeClaims(writes))
	if err != nil {
		answers = failAll(len(writes), err)
	}
	return s.claimsWritten(answers)
}

// WriteClaims makes any number of writes, each once.
func (s *Store) WriteClaims(ctx context.Context, writes []ClaimWrite) []ClaimWritten {
	return s.claimsWritten(es.Bulk{Alias: s.config.Alias}.SendAll(ctx, s.client, s.encodeClaims(writes)))
}

func failAll(count int, err error) []es.Written {
	answers := make([]es.Written, count)
	for i := range answers {
		answers[i].Err = err
	}
	return answers
}

func (s *Store) claimsWritten(answers []es.Written) []ClaimWritten {
	written := make([]ClaimWritten, len(answers))
	for i := range answers {
		written[i] = ClaimWritten{position(answers[i].Version), s.registryError(answers[i].Err)}
	}
	return written
}

// position is the part of a version that both a read and a write report, so that the two compare equal.
func position(v es.Version) es.Version { return es.Version{SeqNo: v.SeqNo, PrimaryTerm: v.PrimaryTerm} }

// registryError keeps a fault of the registry from passing for a fault of the document or its index.
func (s *Store) registryError(err error) error {
	class := fault.Classify(err)
	switch class {
	case fault.OK, fault.Conflict:
		return err
	case fault.NoIndex:
		refusal, ok := errors.AsType[*es.Error](err)
		if ok && refusal.Index != "" && refusal.Index != s.config.Alias {
			class = fault.Unknown // a split has just handed the alias to a new index
			break
		}
		class, err = fault.Refused, fmt.Errorf("%w: it was deleted or replaced: %w", ErrNotReady, err)
	case fault.Blocked:
		class = fault.Throttled // as it is while it is being split
	case fault.Rejected, fault.Refused:
		class, err = fault.Refused, access.Explain(err, s.config.Name)
	}
	if _, fromEngine := errors.AsType[*es.Error](err); !fromEngine && class.Transient() {
		return err // the network's fault
	}
	return fault.Mark(class, fmt.Errorf("%w: %w", ErrRegistry, err))
}

func (s *Store) encodeClaims(all []ClaimWrite) []es.Write {
	const typicalClaim = 96
	writes := make([]es.Write, len(all))
	bodies := make([]byte, 0, typicalClaim*len(all))
	for i, w := range all {
		write := &writes[i]
		id, longKey := s.documentID(Key{w.Space, w.Claim.ID})
		write.ID, write.If = id, w.Claim.Version
		switch {
		case w.Delete:
			write.Action = es.Delete
			continue
		case w.Claim.Exists():
			write.Action = es.Replace
		default:
			write.Action = es.Create
		}
		start := len(bodies)
		claim := w.Claim.SentAt(w.SentAt)
		bodies = appendClaim(bodies, &claim)
		if longKey != "" {
			bodies = append(es.AppendField(bodies[:len(bodies)-1], "key", longKey), '}')
		}
		write.Body = bodies[start:]
	}
	return writes
}
