package records

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/names"
)

// Addressing gives records their ID, index and routing. What is set here overrides what a search hit
// or a bulk action says.
type Addressing struct {
	ID           address.IDRule
	Index        address.Template
	RoutingField string
	Pipeline     string
}

var (
	errNoID    = errors.New("the record has no _id; choose one with --id-field, --id-hash or --id-hash-record")
	errNoIndex = errors.New("the record has no _index; choose one with --index")
)

// Fields returns every field that the user named.
func (a Addressing) Fields() []string {
	fields := slices.Concat(a.ID.Fields, a.ID.HashFields, a.Index.Fields())
	if a.RoutingField != "" {
		fields = append(fields, a.RoutingField)
	}
	return fields
}

func (r *Record) fields() address.Fields {
	return address.Fields{Object: gjson.Parse(r.Source), AnyCase: r.Preamble.Format == CSV}
}

func (a Addressing) apply(record *Record) (err error) {
	document := record.fields()
	if a.ID.IsSet() {
		if record.ID, err = a.ID.ID(document); err != nil {
			return err
		}
	}
	if a.Index.IsSet() {
		if record.Index, err = a.Index.Name(document); err != nil {
			return err
		}
	}
	if a.RoutingField != "" {
		if record.Routing, err = document.Text(a.RoutingField); err != nil {
			return err
		}
	}
	record.Pipeline = cmp.Or(a.Pipeline, record.Pipeline)
	switch {
	case record.ID == "":
		return errNoID
	case record.Index == "":
		return errNoIndex
	case a.movesOwnID():
		record.Source = address.Without(document.Object, "_id")
	}
	return cmp.Or(es.CheckID(record.ID), names.Check(record.Index))
}

// movesOwnID reports whether the ID comes from a field named _id, which the engine refuses in a body.
func (a Addressing) movesOwnID() bool {
	return len(a.ID.Fields) == 1 && (a.ID.Fields[0] == "_id" || a.ID.Fields[0] == "_id.$oid")
}

// How far Records looks for a record that fits the flags, before it blames them.
const (
	trialRecords = 1000
	trialBytes   = 8 << 20
)

// Records yields the reader's records with their addresses. If the flags fit none of the first
// records, it fails before it yields any. The consumer closes each record that it is given.
func (a Addressing) Records(r *Reader) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		held, readErr := a.trial(r)
		defer func() {
			for _, record := range held {
				record.Close()
			}
		}()
		if _, ok := errors.AsType[misfit](readErr); ok {
			yield(nil, readErr)
			return
		}
		for len(held) > 0 {
			record := held[0]
			if held = held[1:]; !yield(record, nil) {
				return
			}
		}
		for readErr == nil {
			var record *Record
			if record, readErr = r.Next(); readErr == nil && !yield(a.addressed(record), nil) {
				return
			}
		}
		if !errors.Is(readErr, io.EOF) {
			yield(nil, readErr)
		}
	}
}

func (a Addressing) addressed(record *Record) *Record {
	if record.Err == nil {
		record.Err = a.apply(record)
	}
	return record
}

// misfit means that the flags do not fit the input.
type misfit struct{ error }

// trial reads until one record is addressed and every named field has been seen.
func (a Addressing) trial(r *Reader) (held []*Record, err error) {
	var (
		unseen  = a.Fields()
		example *Record // the first with a document
		fitted  bool
	)
	for size := 0; len(held) < trialRecords && size < trialBytes && (!fitted || len(unseen) > 0); {
		var record *Record
		if record, err = r.Next(); err != nil {
			break
		}
		held, size = append(held, record), size+len(record.Text)
		if record.Err != nil {
			continue
		}
		document := record.fields()
		unseen = slices.DeleteFunc(unseen, func(path string) bool { return document.Get(path).Exists() })
		example, record.Err = cmp.Or(example, record), a.apply(record)
		fitted = fitted || !errors.Is(record.Err, address.ErrDate) && !errors.Is(record.Err, errNoID) && !errors.Is(record.Err, errNoIndex)
	}
	switch {
	case example == nil:
	case len(unseen) > 0:
		err = misfit{fmt.Errorf("none of the first %d records has the field %q; the record at line %d has: %s",
			len(held), unseen[0], example.Line, strings.Join(example.fields().Paths(), ", "))}
	case !fitted:
		err = misfit{lineError(example.Line, example.Err)}
	}
	return held, err
}
