// Package claims reads and writes the registry's documents.
// Every write here is create-only or conditional, and the package is private so that it stays so.
package claims

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// ErrNotReady means that the registry is missing or unusable.
var ErrNotReady = errors.New("the registry is not ready")

// Place is where a claim says that its document lives.
type Place struct {
	Index   string
	Routing string
	Stream  string // if set, Index was this data stream's write index
}

// Same reports whether a write to p and a write to other go to the same place.
func (p Place) Same(other Place) bool {
	return p.Routing == other.Routing && p.WriteName() == other.WriteName()
}

// WriteName is what a create must be aimed at: a backing index refuses one.
func (p Place) WriteName() string {
	if p.Stream != "" {
		return p.Stream
	}
	return p.Index
}

// Claim is the registry's entry for one ID.
type Claim struct {
	ID string
	Place
	Owner   string    // the nonce of the call that made it, until another call rewrites it
	At      time.Time // its last write; zero if that write authorised no document write
	Version es.Version
}

// Store is one registry's claims.
type Store struct {
	reader *batch.Reader
	writer *batch.Writer
}

// NewStore returns the store behind a registry's alias.
func NewStore(c es.Client, alias string, limits batch.Limits) *Store {
	return &Store{
		reader: batch.NewReader(c, es.MultiGet{Alias: alias, Source: true}, limits),
		writer: batch.NewWriter(c, es.Bulk{Alias: alias}, limits),
	}
}

// Read returns the claim for id, or nil if there is none.
func (s *Store) Read(ctx context.Context, id string) (*Claim, error) {
	doc, err := s.reader.Read(ctx, es.Ref{ID: id})
	if err != nil {
		return nil, registryError(err)
	}
	return fromDoc(id, doc)
}

// StartRead is Read without waiting, as in batch.Batcher.Start.
func (s *Store) StartRead(ctx context.Context, id string, then func(*Claim, error)) {
	s.reader.Start(ctx, es.Ref{ID: id}, func(doc es.Doc, err error) {
		doc.Err = err
		then(fromDoc(id, doc))
	})
}

// ReadAll is Read for several IDs.
func (s *Store) ReadAll(ctx context.Context, ids []string) ([]*Claim, error) {
	refs := make([]es.Ref, len(ids))
	for i, id := range ids {
		refs[i].ID = id
	}
	docs, err := s.reader.ReadAll(ctx, refs)
	if err != nil {
		return nil, registryError(err)
	}
	found := make([]*Claim, len(ids))
	for i, doc := range docs {
		if found[i], err = fromDoc(ids[i], doc); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// Write creates a claim that has no version. It rewrites any other, if the registry still holds that version.
func (s *Store) Write(ctx context.Context, claim Claim, gate batch.Gate) (es.Version, error) {
	return s.write(ctx, claim.asWrite(), gate)
}

// StartWrite is Write without waiting, as in batch.Batcher.Start.
func (s *Store) StartWrite(ctx context.Context, claim Claim, gate batch.Gate, then func(es.Version, error)) {
	s.writer.Start(ctx, claim.asWrite(), gate, func(answer es.Written, err error) { then(position(answer.Version), registryError(err)) })
}

// WriteAll is Write for several claims. It reports which met a conflict.
func (s *Store) WriteAll(ctx context.Context, all []Claim) (conflicts []bool, err error) {
	writes := make([]es.Write, len(all))
	for i, claim := range all {
		writes[i] = claim.asWrite()
	}
	answers, err := s.writer.WriteAll(ctx, writes)
	if err != nil {
		return nil, err
	}
	conflicts = make([]bool, len(all))
	for i, answer := range answers {
		if conflicts[i] = fault.Classify(answer.Err) == fault.Conflict; answer.Err != nil && !conflicts[i] {
			return nil, registryError(answer.Err)
		}
	}
	return conflicts, nil
}

// Delete removes a claim if the registry still holds claim.Version.
func (s *Store) Delete(ctx context.Context, claim Claim) error {
	_, err := s.write(ctx, es.Write{Action: es.Delete, ID: claim.ID, If: claim.Version}, nil)
	return err
}

func (s *Store) write(ctx context.Context, write es.Write, gate batch.Gate) (es.Version, error) {
	answer, err := s.writer.Write(ctx, write, gate)
	return position(answer.Version), registryError(err)
}

// position is the part of a version that both a read and a write report, so that the two compare equal.
func position(v es.Version) es.Version { return es.Version{SeqNo: v.SeqNo, PrimaryTerm: v.PrimaryTerm} }

// registryError keeps a fault of the registry from passing for a fault of the document or its index.
func registryError(err error) error {
	switch fault.Classify(err) {
	case fault.NoIndex:
		return fault.Mark(fault.Refused, fmt.Errorf("%w: it was deleted or replaced: %w", ErrNotReady, err))
	case fault.Blocked, fault.Rejected, fault.Refused:
		return fault.Mark(fault.Refused, fmt.Errorf("registry: %w", err))
	default:
		return err
	}
}

func (c Claim) asWrite() es.Write {
	write := es.Write{Action: es.Replace, ID: c.ID, If: c.Version, Body: c.encode()}
	if c.Version == (es.Version{}) {
		write.Action = es.Create
	}
	return write
}

func (c Claim) encode() []byte {
	const framing = 72
	body := make([]byte, 0, framing+len(c.Index)+len(c.Routing)+len(c.Stream)+len(c.Owner))
	body = es.AppendString(append(body, `{"index":`...), c.Index)
	body = es.AppendField(body, "routing", c.Routing)
	body = es.AppendField(body, "stream", c.Stream)
	if !c.At.IsZero() {
		body = es.AppendNumber(body, "at", c.At.UnixMilli())
	}
	body = es.AppendField(body, "owner", c.Owner)
	return append(body, '}')
}

func fromDoc(id string, doc es.Doc) (*Claim, error) {
	if doc.Err != nil || !doc.Found {
		return nil, registryError(doc.Err)
	}
	claim, err := Decode(id, doc.Source)
	claim.Version = position(doc.Version)
	return &claim, err
}

// Decode parses a stored claim.
func Decode(id, source string) (Claim, error) {
	claim := Claim{ID: id}
	gjson.Parse(strings.Clone(source)).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "index":
			claim.Index = value.Str
		case "routing":
			claim.Routing = value.Str
		case "stream":
			claim.Stream = value.Str
		case "owner":
			claim.Owner = value.Str
		case "at":
			claim.At = time.UnixMilli(value.Int())
		}
		return true
	})
	if claim.Index == "" {
		return claim, fmt.Errorf("the registry's entry for %q names no index, so createonce did not write it", id)
	}
	return claim, nil
}
