package records

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// rowScanner finds the end of a CSV row. A quote opens a cell only at the cell's start.
type rowScanner struct {
	delimiter byte
	state     cellState
	malformed bool // text follows a closing quote
}

type cellState int

const (
	atStart cellState = iota
	unquoted
	quoted
	afterQuote // a closing quote, or the first of two
	closed
)

func (s *rowScanner) end(chunk []byte) int {
	if s.state == atStart || s.state == unquoted {
		n := endOfLine(chunk)
		if n > 0 && bytes.IndexByte(chunk[:n], '"') < 0 {
			return n
		}
	}
	for i, c := range chunk {
		s.step(c)
		if c == '\n' && s.state != quoted {
			return i + 1
		}
	}
	return -1
}

func (s *rowScanner) step(c byte) {
	switch {
	case s.state == quoted:
		if c == '"' {
			s.state = afterQuote
		}
	case c == s.delimiter:
		s.state = atStart
	case c == '"' && (s.state == atStart || s.state == afterQuote):
		s.state = quoted
	case c == ' ' || c == '\r' || c == '\n':
		if s.state == afterQuote {
			s.state = closed
		}
	default:
		s.malformed = s.malformed || s.state == afterQuote || s.state == closed
		s.state = unquoted
	}
}

// split returns the cells of one row, and notes which were quoted.
// encoding/csv cannot serve here: it has no limit on a row, and cannot go on after a stray quote.
func (r *rowReader) split(row string) (cells []string, err error) {
	r.quoted = r.quoted[:0]
	if r.quoting == NoQuoting || !strings.Contains(row, `"`) {
		return r.splitPlainly(row)
	}
	scan, start := rowScanner{delimiter: r.delimiter}, 0
	for i := 0; i <= len(row); i++ {
		if i == len(row) || row[i] == r.delimiter && scan.state != quoted {
			cell := row[start:i]
			if scan.state == afterQuote || scan.state == closed {
				cell = cell[strings.IndexByte(cell, '"')+1 : strings.LastIndexByte(cell, '"')]
				cell = unquoteCell.Replace(cell)
				r.quoted = append(r.quoted, len(cells))
			}
			cells, start = append(cells, cell), i+1
		}
		if len(cells) > MaxColumns {
			return nil, errTooWide
		}
		if i < len(row) {
			scan.step(row[i])
		}
	}
	switch {
	case !scan.malformed && scan.state != quoted:
		return cells, nil
	case r.delimiter == '\t', r.delimiter == '\n':
		// Plain TSV and plain lines know no quoting, so there a quote is a character like any other.
		r.quoted = r.quoted[:0]
		return r.splitPlainly(row)
	}
	return nil, errQuotes
}

func (r *rowReader) splitPlainly(row string) ([]string, error) {
	if strings.Count(row, string(r.delimiter)) >= MaxColumns {
		return nil, errTooWide
	}
	return strings.Split(row, string(r.delimiter)), nil
}

var (
	unquoteCell = strings.NewReplacer(`""`, `"`, "\r\n", "\n")
	errQuotes   = errors.New(`a quoted cell is not closed, or text follows its closing quote; a quote inside a quoted cell is written ""`)
	errTooWide  = fmt.Errorf("the row has more than %d cells", MaxColumns)
)

// Quoting says what a quote at the start of a cell means.
type Quoting string

// The quotings. With AutoQuoting it opens a quoted cell, and TSV or plain lines that read well either way are refused.
const (
	AutoQuoting Quoting = "auto"
	CSVQuoting  Quoting = "csv"
	NoQuoting   Quoting = "none"
)

// rowReader reads rows of cells.
type rowReader struct {
	in        *input
	delimiter byte
	quoting   Quoting
	width     int   // of the header, once that is known
	quoted    []int // the positions of the last row's quoted cells
}

// next returns a row with its cells, which are nil if it has an error.
func (r *rowReader) next() (*Record, []string, error) {
	in := r.in
	in.skipLinesOf(" \t\r\n" + string(r.delimiter))
	in.skipMark()
	if _, ok := in.at(0); !ok {
		return nil, nil, in.end()
	}
	scan := rowScanner{delimiter: r.delimiter}
	end := scan.end
	if r.quoting == NoQuoting {
		end = endOfLine
	}
	n, met := in.measure(0, end)
	if err := in.failure(); !met && n <= in.maxBytes && err != nil {
		return nil, nil, err
	}
	firstLine := endOfLine(in.unread()[:n])
	spans := firstLine > 0 && firstLine < n
	switch {
	case spans && (scan.malformed || scan.state == quoted && n <= in.maxBytes):
		n = firstLine // a stray quote must not swallow the rows after it
	case spans && scan.state == quoted:
		return nil, nil, lineError(in.line, fmt.Errorf("a quoted cell does not end within %d bytes; close it, or raise --max-record-bytes", in.maxBytes))
	case spans && r.quoting == AutoQuoting && r.joinsWholeRows(in.unread()[:n]):
		return nil, nil, lineError(in.line, errors.New("a quote here opens a cell of several lines, or is plain text in one of several rows; say which with --quoting csv or none"))
	case n > in.maxBytes:
		record, err := in.overflow(n, met, end)
		return record, nil, err
	}
	record := in.take(n)
	cells, err := r.split(record.Text)
	record.Err = err
	return record, cells, nil
}

// joinsWholeRows reports whether each line of a quoted row would be a row of its own, if quotes were plain text,
// as they often are in TSV and in plain lines.
func (r *rowReader) joinsWholeRows(text []byte) bool {
	if r.delimiter == '\n' {
		return r.width == 1
	}
	for line := range bytes.Lines(text) {
		if len(bytes.TrimSpace(line)) > 0 && bytes.Count(line, []byte("\t")) != r.width-1 {
			return false
		}
	}
	return r.delimiter == '\t' && r.width > 1
}
