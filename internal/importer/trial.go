package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/importer/address"
	"github.com/createonce/createonce/internal/importer/records"
)

// The bounds of the sample. A pipe is given only a moment to fill it.
const (
	sampleRecords = 10_000
	sampleBytes   = 16 << 20 // by weight, which counts both a record's text and its document
	sampleWait    = 200 * time.Millisecond
)

// trial tries the flags on the first records of a file, before any is sent.
// A misspelt field would otherwise give lasting IDs to the wrong things.
type trial struct {
	unseen  []string        // the fields that the flags name, and no record has had
	fitted  bool            // a record has got an address
	example *records.Record // the first with a document
	paths   []string        // its fields

	wrapper       string // the path of an array of objects in the example
	mostlyWrapped bool   // that array is most of the example
}

// holdSample reads and addresses a file's first records, and returns an error if they show that the flags are wrong.
func (s *source) holdSample() error {
	file, t := s.current, trial{unseen: s.addresser.fields()}
	patience, cancel := context.WithTimeout(context.Background(), sampleWait)
	defer cancel()
	for size := int64(0); len(file.held) < sampleRecords && size < sampleBytes; {
		if t.isSettled(len(file.held)) && !file.arrivesBy(patience.Done()) {
			break
		}
		record := file.read()
		if record == nil {
			break
		}
		s.try(&t, record)
		file.held = append(file.held, record)
		size += weight(record)
		if len(file.held) == 1 && !file.isRegular() {
			text := file.label() + ": holding records back until one fits the flags, and each field that they name has been seen"
			defer time.AfterFunc(time.Second, func() { s.messages.say(text) }).Stop()
		}
	}
	return s.verdict(&t)
}

func (t *trial) isSettled(records int) bool {
	mayBeOnlyRecord := t.wrapper != "" && records == 1
	return t.fitted && len(t.unseen) == 0 && !mayBeOnlyRecord
}

func (s *source) try(t *trial, record *records.Record) {
	if record.Err != nil {
		return
	}
	if record.Delete { // it has no fields to try the flags on
		s.address(record)
		t.fitted = t.fitted || record.Err == nil
		return
	}
	document := fieldsOf(record)
	t.unseen = slices.DeleteFunc(t.unseen, func(path string) bool { return document.Get(path).Exists() })
	if t.example == nil {
		t.example, t.paths = record, document.Paths()
		// Only a hash of the whole would hide that the records are inside this one.
		if s.addresser.id.HashRecord && !s.options.AsWritten && s.options.RecordsAt == "" && record.Preamble.Format == records.JSON {
			path, size := largestArray(document.Object)
			t.wrapper, t.mostlyWrapped = path, 2*size > len(record.Source)
		}
	}
	s.address(record)
	t.fitted = t.fitted || !isFaultOfFlags(record.Err)
}

func isFaultOfFlags(err error) bool {
	return errors.Is(err, address.ErrDate) || errors.Is(err, errNoID) || errors.Is(err, errNoIndex)
}

func (s *source) verdict(t *trial) error {
	file := s.current
	isOnlyRecord := len(file.held) == 1 && errors.Is(file.err, io.EOF)
	switch {
	case errors.Is(file.err, records.ErrEncoding) && file.isRegular():
		return file.err // the few records before it would settle the types of a new index
	case t.example == nil:
		return nil
	case len(t.unseen) > 0:
		return fmt.Errorf("none of the first %d records has the field %q; the record at line %d has: %s%s",
			len(file.held), t.unseen[0], t.example.Line, strings.Join(t.paths, ", "), s.headerAdvice(t.example))
	case !t.fitted:
		return fmt.Errorf("line %d: %w", t.example.Line, t.example.Err)
	case t.wrapper != "" && (t.mostlyWrapped || isOnlyRecord):
		return fmt.Errorf("line %d: this object could be one record, or a wrapper around them; "+
			"use --records-at %.100q for those inside it, or --as-written", t.example.Line, t.wrapper)
	}
	return nil
}

func (s *source) headerAdvice(example *records.Record) string {
	if !isTable(example) || s.options.Columns != nil {
		return ""
	}
	return "; if those are not the columns' names, use --columns, --header-line or --delimiter"
}

// largestArray returns the path and the bytes of the largest array of objects in an object.
func largestArray(object gjson.Result) (path string, size int) {
	for key, value := range object.ForEach {
		switch {
		case value.IsArray() && value.Get("0").IsObject() && len(value.Raw) > size:
			path, size = key.Str, len(value.Raw)
		case value.IsObject():
			inner, innerSize := largestArray(value)
			if innerSize > size {
				path, size = key.Str+"."+inner, innerSize
			}
		}
	}
	return path, size
}
