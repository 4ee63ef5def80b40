package records

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/createonce/createonce/internal/es"
)

// valueReader yields the JSON objects of lines, of arrays, or of objects one after another.
type valueReader struct {
	in        *input
	path      []string // to the array of records inside each top-level object
	inArray   bool
	sawObject bool // at the top level, where an array is then a bad record and not a container
	asWritten bool
	count     int64 // of the records so far
	reply     replyFacts
	// damagedTo is the line at which the last scan failed. Up to it no record may hold the start
	// of another, as each of many cut lines would otherwise be scanned to that same end.
	damagedTo int
}

func newValueReader(in *input, options Options) *valueReader {
	r := &valueReader{in: in, asWritten: options.AsWritten}
	switch {
	case options.RecordsAt != "":
		r.path = strings.Split(options.RecordsAt, ".")
	case options.Format != JSON && options.Format != NDJSON && searchReply.Match(in.unread()):
		options.Announce("this is the reply to a search; reading its hits; --format json overrides that")
		r.path = hitsPath
	}
	return r
}

func (r *valueReader) next() (*Record, error) {
	for {
		first, ok := r.in.skipAny(jsonSpace + ",")
		var err error
		switch {
		case !ok && r.inArray && r.in.failure() == nil:
			return nil, lineError(r.in.line, errors.New("the input is truncated: its array does not end"))
		case !ok && r.asWritten:
			return nil, r.in.end()
		case !ok:
			return nil, cmp.Or(r.in.failure(), r.reply.checkComplete(r.count), io.EOF)
		case r.in.skipMark():
		case r.inArray && first == ']':
			err = r.leaveArray()
		case !r.inArray && r.path != nil:
			err = r.enterPath()
		case !r.inArray && first == '[' && !r.sawObject:
			r.in.skip(1)
			r.inArray = true
		default:
			r.sawObject = r.sawObject || !r.inArray && first == '{'
			r.count++
			return r.value(first)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (r *valueReader) value(first byte) (*Record, error) {
	if n := r.wholeLine(first); n > 0 {
		return r.take(n, nil), nil
	}
	scan := brackets{indent: r.in.indent, wary: r.in.line < r.damagedTo}
	n, met := r.in.measure(0, scan.end)
	switch {
	case !met && n <= r.in.maxBytes && r.in.failure() != nil:
		return nil, r.in.failure()
	case n > r.in.maxBytes && !scan.broken:
		return r.in.overflow(n, met, scan.end)
	case !met || n == 0 || scan.broken || !r.endsCleanly(n):
		return r.damaged(n)
	}
	fault := objectFault(r.in.unread()[:n])
	if fault != nil && !r.inArray && !r.oneLine(n) {
		return r.damaged(n) // it may be a broken line and the good ones after it
	}
	return r.take(n, fault), nil
}

func (r *valueReader) take(n int, fault error) *Record {
	record := r.in.take(n)
	record.Err = fault
	if fault == nil {
		record.Source = record.Text
	}
	return record
}

// wholeLine is the fast path for NDJSON. It returns the length of a line that is one object, or 0.
func (r *valueReader) wholeLine(first byte) int {
	if first != '{' || r.inArray || r.in.indent < 0 {
		return 0
	}
	n := bytes.IndexByte(r.in.unread(), '\n')
	if n < 0 || n > r.in.maxBytes {
		return 0
	}
	line := r.in.unread()[:n]
	if !shallow(line) || es.CheckJSON(line) != nil {
		return 0
	}
	return bytes.LastIndexByte(line, '}') + 1
}

func objectFault(text []byte) error {
	text = bytes.TrimLeft(text, jsonSpace)
	if !shallow(text) {
		var scan brackets
		scan.end(text)
		if scan.deepest > MaxDepth {
			return fmt.Errorf("the record is nested more than %d levels deep", MaxDepth)
		}
	}
	if err := es.CheckJSON(text); err != nil {
		return fmt.Errorf("invalid JSON: %w", err)
	}
	if text[0] != '{' {
		return errors.New("the record is not a JSON object")
	}
	return nil
}
