package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/records"
)

// How far the trial looks for a record that fits the flags, before it blames them.
const (
	trialRecords = 1000
	trialBytes   = 8 << 20
)

// trial holds a file's records back until one has an address and every named field has been seen.
// A misspelt field would otherwise give lasting IDs to the wrong things.
func (s *source) trial() error {
	var (
		file    = s.current
		unseen  = s.addresser.fields()
		example *records.Record // the first with a document
		paths   []string        // its fields
		fitted  bool
		size    int
		waiting *time.Timer
	)
	for len(file.held) < trialRecords && size < trialBytes && (!fitted || len(unseen) > 0) {
		if len(file.held) == 1 && !file.isRegular() {
			text := file.label() + ": holding records back until one fits the flags, and each field that they name has been seen"
			waiting = time.AfterFunc(time.Second, func() { s.messages.say(text) })
		}
		record := s.read()
		if record == nil {
			break
		}
		file.held = append(file.held, record)
		size += len(record.Text)
		if record.Err != nil {
			continue
		}
		if record.Delete { // it has no fields to try the flags on
			s.address(record)
			fitted = fitted || record.Err == nil
			continue
		}
		document := fieldsOf(record)
		unseen = slices.DeleteFunc(unseen, func(path string) bool { return document.Get(path).Exists() })
		if example == nil {
			example, paths = record, document.Paths()
			s.checkForWrapper(record)
		}
		s.address(record)
		fitted = fitted || !isFaultOfFlags(record.Err)
	}
	if waiting != nil {
		waiting.Stop()
	}
	switch {
	case example == nil:
		return nil
	case len(unseen) > 0:
		return fmt.Errorf("none of the first %d records has the field %q; the record at line %d has: %s%s",
			len(file.held), unseen[0], example.Line, strings.Join(paths, ", "), s.headerAdvice(example))
	case !fitted:
		return fmt.Errorf("line %d: %w", example.Line, example.Err)
	}
	return nil
}

func isFaultOfFlags(err error) bool {
	return errors.Is(err, address.ErrDate) || errors.Is(err, errNoID) || errors.Is(err, errNoIndex)
}

func (s *source) headerAdvice(example *records.Record) string {
	if !isTable(example) || s.options.Columns != nil {
		return ""
	}
	return "; if those are not the columns' names, use --columns, --header-line or --delimiter"
}

// checkForWrapper looks for records inside the first one. Only a hash of the whole would hide that mistake.
// The user is told if they are most of it, or later if it proves to be the only record.
func (s *source) checkForWrapper(first *records.Record) {
	if !s.addresser.id.HashRecord || s.options.RecordsAt != "" || first.Preamble.Format != records.JSON {
		return
	}
	path, size := largestArray(gjson.Parse(first.Source))
	s.current.wrapper = path
	if 2*size > len(first.Source) {
		s.noteWrapper()
	}
}

func (s *source) noteWrapper() {
	if s.current.wrapper != "" {
		s.announce(fmt.Sprintf("a whole object is taken as one record; if the records are those inside it, use --records-at %.100q", s.current.wrapper))
		s.current.wrapper = ""
	}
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
