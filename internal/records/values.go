package records

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// valueReader yields the JSON objects of lines, of arrays, or of objects one after another.
type valueReader struct {
	in        *input
	path      []string // to the array of records inside each top-level object
	inArray   bool
	sawObject bool // at the top level, where an array is then a bad record and not a container
}

var searchReply = regexp.MustCompile(`^\s*\{\s*("(_scroll|pit)_id"\s*:\s*"[^"]*"\s*,\s*)?"took"\s*:\s*\d+\s*,\s*"timed_out"`)

func newValueReader(in *input, options Options) *valueReader {
	r := &valueReader{in: in}
	switch {
	case options.RecordsAt != "":
		r.path = strings.Split(options.RecordsAt, ".")
	case options.Format != JSON && options.Format != NDJSON && searchReply.Match(in.unread()):
		options.Announce("this is the reply to a search; reading its hits; --format json overrides that")
		r.path = []string{"hits", "hits"}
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
		case !ok:
			return nil, r.in.end()
		case first == byteOrderMark[0] && r.startsWith(byteOrderMark):
			r.in.start += len(byteOrderMark) // files that were joined
		case r.inArray && first == ']':
			err = r.leaveArray()
		case !r.inArray && r.path != nil:
			err = r.enterPath()
		case !r.inArray && first == '[' && !r.sawObject:
			r.in.skip(1)
			r.inArray = true
		default:
			r.sawObject = r.sawObject || !r.inArray && first == '{'
			return r.value(first)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (r *valueReader) startsWith(prefix string) bool {
	r.in.at(len(prefix) - 1)
	return bytes.HasPrefix(r.in.unread(), []byte(prefix))
}

func (r *valueReader) value(first byte) (*Record, error) {
	if n := r.wholeLine(first); n > 0 {
		return r.take(n, nil), nil
	}
	var scan brackets
	n, met := r.in.measure(0, scan.end)
	switch {
	case !met && n <= r.in.maxBytes && r.in.failure() != nil:
		return nil, r.in.failure()
	case n > r.in.maxBytes && !scan.broken:
		return r.in.overflow(n, met, scan.end)
	case !met || n == 0 || scan.broken || !r.endsCleanly(n):
		return r.damaged()
	}
	fault := objectFault(r.in.unread()[:n])
	if fault != nil && !r.inArray && !r.oneLine(n) {
		return r.damaged() // it may be a broken line and the good ones after it
	}
	return r.take(n, fault), nil
}

func (r *valueReader) take(n int, fault error) *Record {
	record := r.in.take(n)
	if record.Err = cmp.Or(record.Err, fault); record.Err == nil {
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
	if line := r.in.unread()[:n]; shallow(line) && gjson.ValidBytes(line) {
		return len(bytes.TrimRight(line, jsonSpace))
	}
	return 0
}

// endsCleanly reports whether what follows the value at offset n can follow a record.
// If not, a stray bracket may have closed the record early, and part of it must not be stored.
func (r *valueReader) endsCleanly(n int) bool {
	for ; n < r.in.maxBytes+chunkBytes; n++ {
		c, ok := r.in.at(n)
		switch {
		case !ok, c == '{', c == ']' && r.inArray, c == byteOrderMark[0], c == '\n' && r.oneLine(n):
			return true
		case c == ',' && r.inArray && r.in.unread()[0] != '{':
			return true
		case strings.IndexByte(jsonSpace+",", c) < 0:
			return !r.continuesObject(n) && (r.inArray || !r.oneLine(n))
		}
	}
	return false
}

func (r *valueReader) oneLine(n int) bool { return bytes.IndexByte(r.in.unread()[:n], '\n') < 0 }

var member = regexp.MustCompile(`^("[^"\n]*"\s*:|\})`)

func (r *valueReader) continuesObject(n int) bool {
	const longestKey = 256
	r.in.at(n + longestKey)
	return member.Match(r.in.unread()[n:])
}

// damaged takes a record whose brackets cannot be trusted: the rest of its line, and the lines after
// it that are indented further or close it.
func (r *valueReader) damaged() (*Record, error) {
	indent := r.in.indent
	if r.inArray && indent < 0 {
		return nil, lineError(r.in.line, errors.New("the array is damaged or truncated here, so its later records cannot be told apart"))
	}
	n, met := r.in.measure(0, endOfLine)
	for met && indent >= 0 && r.continuesAt(n, indent) {
		n, met = r.in.measure(n, endOfLine)
	}
	if n > r.in.maxBytes {
		return r.in.overflow(n, met, endOfLine)
	}
	if err := r.in.failure(); !met && err != nil {
		return nil, err
	}
	text := r.in.unread()[:n]
	if _, more := r.in.at(n); more && endsInsideFlatObject(text, indent) {
		return nil, lineError(r.in.line, errors.New("the object is damaged and not indented, so its own parts cannot be told from later records"))
	}
	return r.take(n, objectFault(text)), nil
}

// endsInsideFlatObject reports whether text starts an object of several lines with no indentation, and does not end it.
func endsInsideFlatObject(text []byte, indent int) bool {
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	flat := len(rest) > 0 && len(rest)-len(bytes.TrimLeft(rest, " \t")) <= indent
	return flat && string(bytes.TrimSpace(first)) == "{" && !bytes.HasSuffix(bytes.TrimRight(rest, jsonSpace+","), []byte("}"))
}

func (r *valueReader) continuesAt(n, indent int) bool {
	for blanks := 0; ; blanks++ {
		c, ok := r.in.at(n + blanks)
		switch {
		case !ok:
			return false
		case blanks > indent:
			return !r.startsOwnLine(n)
		case c != ' ' && c != '\t':
			restOfString := r.inArray && blanks < indent && c != '{' && c != ']'
			return c == '}' || restOfString || c == '"' && r.continuesObject(n+blanks)
		}
	}
}

// startsOwnLine reports whether the line at offset n is an NDJSON record that happens to be indented.
func (r *valueReader) startsOwnLine(n int) bool {
	first, _, _ := bytes.Cut(r.in.unread(), []byte("\n"))
	end, _ := r.in.measure(n, endOfLine)
	return !r.inArray && end <= r.in.maxBytes && len(bytes.TrimSpace(first)) > 1 && r.oneLine(n-1) && objectFault(r.in.unread()[n:end]) == nil
}

func objectFault(text []byte) error {
	text = bytes.TrimLeft(text, jsonSpace)
	if !shallow(text) {
		var scan brackets
		if scan.end(text); scan.deepest > MaxDepth {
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

// enterPath reads on to the array that the path names.
func (r *valueReader) enterPath() error {
	missing := lineError(r.in.line, fmt.Errorf("there is no array at --records-at %q; a file with no wrapper, such as --rejects, needs no such flag", strings.Join(r.path, ".")))
	for _, wanted := range r.path {
		if !r.expect('{') {
			return missing
		}
		for key := ""; key != wanted; {
			r.in.skipAny(jsonSpace + ",")
			n, _ := r.in.measure(0, new(brackets).end)
			if json.Unmarshal(r.in.unread()[:n], &key) != nil {
				return missing
			}
			if r.in.skip(n); !r.expect(':') || key != wanted && !r.discard(new(brackets)) {
				return missing
			}
		}
	}
	if r.inArray = r.expect('['); !r.inArray {
		return missing
	}
	return nil
}

func (r *valueReader) leaveArray() error {
	r.in.skip(1)
	r.inArray = false
	if r.path != nil && !r.discard(&brackets{depth: len(r.path)}) {
		return lineError(r.in.line, errors.New("the object around the records is damaged or truncated"))
	}
	return nil
}

func (r *valueReader) expect(want byte) bool {
	c, ok := r.in.skipAny(jsonSpace)
	if ok && c == want {
		r.in.skip(1)
	}
	return ok && c == want
}

// discard passes over a value of any size.
func (r *valueReader) discard(scan *brackets) bool {
	for _, ok := r.in.skipAny(jsonSpace); ok; ok = r.in.fill() {
		if n := scan.end(r.in.unread()); n >= 0 {
			r.in.skip(n)
			return !scan.broken
		}
		r.in.skip(len(r.in.unread()))
	}
	return false
}
