package records

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
)

// endsCleanly reports whether what follows the value at offset n can follow a record.
// If not, a stray bracket may have closed the record early, and part of it must not be stored.
func (r *valueReader) endsCleanly(n int) bool {
	for ; n < r.in.maxBytes+chunkBytes; n++ {
		c, ok := r.in.soonAt(n)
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
	r.in.soonAt(n + longestKey)
	return member.Match(r.in.unread()[n:])
}

// damaged takes a record whose brackets cannot be trusted: the rest of its line, and the lines after
// it that are indented further or close it. The failed scan covered the given number of bytes.
func (r *valueReader) damaged(scanned int) (*Record, error) {
	r.damagedTo = max(r.damagedTo, r.in.line+bytes.Count(r.in.unread()[:scanned], []byte("\n")))
	indent := r.in.indent
	if r.inArray && indent < 0 {
		return nil, lineError(r.in.line, errors.New("the array is damaged or truncated here, so its later records cannot be told apart"))
	}
	n, met := r.in.measure(0, endOfLine)
	if met && n <= r.in.maxBytes && !r.inArray && len(bytes.TrimSpace(r.in.unread()[:n])) > 1 {
		// A pipe's next line is not waited for, unless this one is a lone bracket.
		if _, more := r.in.soonAt(n); !more {
			return r.take(n, objectFault(r.in.unread()[:n])), nil
		}
	}
	for met && indent >= 0 && r.continuesAt(n, indent) {
		n, met = r.in.measure(n, endOfLine)
	}
	if n > r.in.maxBytes {
		return r.in.overflow(n, met, endOfLine)
	}
	if err := r.in.failure(); !met && err != nil {
		return nil, err
	}
	_, more := r.in.soonAt(n)
	text := r.in.unread()[:n]
	if more && endsInsideFlatObject(text, indent) {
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
