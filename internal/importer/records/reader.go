// Package records reads input files as records.
package records

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
)

// The limits on one record.
const (
	DefaultMaxBytes = 16 << 20
	MaxDepth        = 200
	MaxColumns      = 16_384 // as in a spreadsheet
)

// Format is a kind of input.
type Format string

// The formats. JSON and NDJSON are read alike: as lines, an array or concatenated objects.
const (
	Auto   Format = "auto"
	JSON   Format = "json"
	NDJSON Format = "ndjson"
	Hits   Format = "hits"
	Bulk   Format = "bulk"
	CSV    Format = "csv"
	TSV    Format = "tsv"
)

// Options say how to read one input. The zero value recognises everything from the content.
type Options struct {
	Format     Format
	Encoding   string
	MaxBytes   int
	RecordsAt  string   // JSON: the dotted path of the array that holds the records
	Delimiter  byte     // CSV
	Quoting    Quoting  // CSV
	HeaderLine int      // CSV
	ShortRows  bool     // CSV: a row may leave out its last cells
	Columns    []string // CSV: the header of a file that has none
	Named      []string // CSV: the fields that the user named, which help to tell the header from a title
	// AsWritten takes every row as a record, and every search reply as complete.
	AsWritten bool
	// IsPipe says that the input can pause. No record then waits long for what comes after it.
	IsPipe bool
	// Announce hears of each assumption made about the input.
	Announce func(string)
}

// Record is one document of an input, or one stretch of it that should have been.
type Record struct {
	File   string // for the caller to set
	Weight int64  // likewise
	Line   int
	Source string // a JSON object
	Err    error  // why there is no Source, or why it cannot be used
	// Nulls names the cells that hold a database's mark for no value. Source has them as written.
	Nulls []string

	// What a search hit or a bulk action says about its document.
	ID, Index, Routing, Pipeline string
	Replace                      bool
	Delete                       bool // then there is no Source
	// Update is the body of an update action. Source is then its partial document or its upsert.
	Update      string
	Version     int64
	VersionType string // external, external_gte or nothing

	// Text is the record as the input has it. Preamble and any number of Texts, each on a new line,
	// make a valid input of the same kind.
	Text     string
	Preamble *Preamble
	// Overflow holds the text of a record that is too large for memory. Close deletes it.
	Overflow *os.File
}

// Preamble is what an input must start with to be read as the one that a record came from.
type Preamble struct {
	Format  Format
	Text    string
	Columns []string // the names that a table's cells get
}

// Close frees the record's overflow file.
func (r *Record) Close() {
	if r.Overflow != nil {
		_ = r.Overflow.Close()
		_ = os.Remove(r.Overflow.Name())
		r.Overflow = nil
	}
}

// fail keeps the first reason why the record cannot be used.
func (r *Record) fail(err error) {
	if r.Err == nil {
		r.Err = err
	}
}

// Reader reads one input.
type Reader struct {
	in   *input
	next func() (*Record, error)
}

// NewReader recognises the input's compression, encoding and format.
func NewReader(raw io.Reader, options Options) (*Reader, error) {
	options.MaxBytes = cmp.Or(options.MaxBytes, DefaultMaxBytes)
	options.Format = cmp.Or(options.Format, Auto)
	options.Quoting = cmp.Or(options.Quoting, AutoQuoting)
	if options.Announce == nil {
		options.Announce = func(string) {}
	}
	text, err := Decode(raw, options)
	if err != nil {
		return nil, err
	}
	in := newInput(text, options)
	if err := checkNotWide(in.head()); err != nil && options.Encoding == "" {
		return nil, err
	}
	if err := checkNotMarkup(in.head()); err != nil {
		return nil, err
	}
	found, err := recognise(in, options)
	if err != nil {
		return nil, cmp.Or(in.failure(), err) // a head that was cut short explains the rest
	}
	if found == nil {
		return &Reader{in: in, next: newShapeReader(newValueReader(in, options), options.Format).next}, nil
	}
	table, err := newTableReader(in, *found, options)
	if err != nil {
		return nil, err
	}
	return &Reader{in: in, next: table.next}, nil
}

// Next returns the next record. The end is io.EOF or ErrPartial, and any other error means that the rest cannot be read.
// A record's strings share memory with those of other records, so clone what is kept for long.
func (r *Reader) Next() (*Record, error) { return r.next() }

// HasRest reports whether text has been read that is in no record yet.
func (r *Reader) HasRest() bool { return len(bytes.Trim(r.in.unread(), jsonSpace+",")) > 0 }

// recognise returns a table's layout, or nil for JSON. It waits for no more of a pipe than it needs.
func recognise(in *input, options Options) (*layout, error) {
	isTable := options.Format == CSV || options.Format == TSV || options.Format == Auto && options.Columns != nil
	if !isTable && options.Format != Auto {
		return nil, nil
	}
	for told := false; ; {
		if len(bytes.Trim(in.head(), jsonSpace+"[")) == 0 && in.growHead() {
			continue
		}
		if !isTable && looksLikeJSON(in.head()) {
			return nil, nil
		}
		found, err := findLayout(in, options)
		if found.rowsBelow > 0 && !found.settled && in.isPipe && in.err == nil && !told {
			told = true
			options.Announce("waiting for more rows, to find a header that fits them and the flags; --header-line settles it")
		}
		if found.settled || !in.growHead() {
			return &found, err
		}
	}
}

func lineError(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }
