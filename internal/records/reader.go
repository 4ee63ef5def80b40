// Package records reads input files as records.
package records

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
)

// The limits on one record.
const (
	DefaultMaxBytes = 16 << 20
	MaxDepth        = 200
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
	Columns    []string // CSV: names that help to tell the header from a title
	// Announce hears of each assumption made about the input.
	Announce func(string)
}

// Record is one document of an input, or one stretch of it that should have been.
type Record struct {
	Line   int
	Source string // a JSON object
	Err    error  // why there is no Source, or why it cannot be used

	// What a search hit or a bulk action says about its document.
	ID, Index, Routing, Pipeline string

	// Text is the record as the input has it. Preamble and any number of Texts, each on a new line,
	// make a valid input of the same kind.
	Text     string
	Preamble *Preamble
	// Overflow holds the text of a record that is too large for memory. Close deletes it.
	Overflow *os.File
}

// Preamble is what an input must start with to be read as the one that a record came from.
type Preamble struct {
	Format Format
	Text   string
}

// Close frees the record's overflow file.
func (r *Record) Close() {
	if r.Overflow != nil {
		_ = r.Overflow.Close()
		_ = os.Remove(r.Overflow.Name())
		r.Overflow = nil
	}
}

// Reader reads one input.
type Reader struct {
	next  func() (*Record, error)
	close func()
}

// NewReader recognises the input's compression, encoding and format.
func NewReader(raw io.Reader, options Options) (*Reader, error) {
	options.MaxBytes = cmp.Or(options.MaxBytes, DefaultMaxBytes)
	options.Format = cmp.Or(options.Format, Auto)
	options.Quoting = cmp.Or(options.Quoting, AutoQuoting)
	if options.Announce == nil {
		options.Announce = func(string) {}
	}
	plain, closePlain, err := decompress(raw)
	if err != nil {
		return nil, err
	}
	r := &Reader{close: closePlain}
	if r.next, err = recognise(plain, options); err != nil {
		closePlain()
		return nil, err
	}
	return r, nil
}

// Next returns the next record, or io.EOF. Any other error means that the rest cannot be read.
func (r *Reader) Next() (*Record, error) { return r.next() }

// Close frees the decompressor. It does not close the input.
func (r *Reader) Close() { r.close() }

func recognise(plain io.Reader, options Options) (func() (*Record, error), error) {
	in, err := decode(plain, options)
	if err != nil {
		return nil, err
	}
	isJSON := options.Format != CSV && options.Format != TSV
	if options.Format == Auto {
		if isJSON, err = looksLikeJSON(in); err != nil {
			return nil, err
		}
	}
	if isJSON {
		return newShapeReader(newValueReader(in, options), options.Format).next, nil
	}
	table, err := newTableReader(in, options)
	if err != nil {
		return nil, err
	}
	return table.next, nil
}

func looksLikeJSON(in *input) (bool, error) {
	// Standard input may arrive slowly, so no more is awaited than is needed.
	start := bytes.TrimLeft(in.unread(), jsonSpace)
	for len(start) == 0 && len(in.unread()) < headBytes && in.fill() {
		start = bytes.TrimLeft(in.unread(), jsonSpace)
	}
	if len(start) == 0 || start[0] == '{' {
		return true, nil
	}
	head := bytes.TrimLeft(in.head(), jsonSpace)
	if afterBracket, ok := bytes.CutPrefix(head, []byte("[")); ok {
		// A CSV header may start with a bracket too, as in [id],[name].
		afterBracket = bytes.TrimLeft(afterBracket, jsonSpace)
		if len(afterBracket) == 0 || bytes.ContainsAny(afterBracket[:1], `{[]"-0123456789`) || bytes.HasPrefix(afterBracket, []byte("null")) {
			return true, nil
		}
	}
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	if bytes.IndexByte(firstLine, 0) >= 0 || bytes.Count(head, []byte{0}) > len(head)/20 {
		return false, errors.New("this is a binary file, not JSON or CSV; if it is text, name its --encoding")
	}
	jsonInTSV := bytes.IndexByte(firstLine, '\t') >= 0 && bytes.Contains(head, []byte("}\t"))
	return laterJSON.Match(head) && !jsonInTSV, nil
}

// laterJSON finds JSON below a first line that is not. In a CSV cell its quotes would be doubled.
var laterJSON = regexp.MustCompile(`(?m)^[\[\s]*\{\s*"[^"\n,;]+"\s*:`)

func lineError(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }
