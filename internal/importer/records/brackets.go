package records

import "bytes"

const jsonSpace = " \t\r\n\x1e" // the last separates the values of a JSON text sequence

// brackets finds the end of a JSON value that is given in chunks. It does not validate,
// but it gives up where a value was plainly cut short, so that it does not swallow the next.
type brackets struct {
	open     [MaxDepth]byte
	depth    int
	deepest  int
	last     byte // outside strings, and not a space
	inString bool
	escaped  bool
	broken   bool

	// A bracket that starts a line, no further in than the value did, may start the next record.
	// That breaks the value if the scan is wary, or is already too deep.
	indent    int
	wary      bool
	lineStart bool // only blanks have come since a line break
	blanks    int
}

func (b *brackets) end(chunk []byte) int {
	for i := 0; i < len(chunk); i++ {
		c := chunk[i]
		switch {
		case b.inString:
			i = b.skipString(chunk, i)
			if b.broken {
				return i
			}
			if !b.inString && b.depth == 0 {
				return i + 1
			}
			continue
		case c == '"':
			b.inString = true
		case c == '{' || c == '[':
			startsRecord := b.lineStart && b.blanks <= max(b.indent, 0) && (b.wary || b.depth >= MaxDepth)
			b.broken = startsRecord || !b.expectsValue()
			if b.broken {
				return i
			}
			if b.depth < MaxDepth {
				b.open[b.depth] = c
			}
			b.depth++
			b.deepest = max(b.deepest, b.depth)
		case b.depth == 0 && (c <= ' ' || c == ',' || c == '}' || c == ']'):
			return i // a number or a word ends here
		case c == '}' || c == ']':
			b.depth--
			if b.depth == 0 {
				return i + 1
			}
		case c == '\n':
			b.lineStart, b.blanks = true, 0
			continue
		case c <= ' ':
			b.blanks++
			continue
		}
		b.last, b.lineStart = c, false
	}
	return -1
}

func (b *brackets) expectsValue() bool {
	inArray := b.depth > MaxDepth || b.depth > 0 && b.open[b.depth-1] == '['
	return b.last == 0 || b.last == ':' || b.last == '[' || b.last == ',' && inArray
}

// skipString returns the offset of the closing quote, of a line break, or past the chunk.
func (b *brackets) skipString(chunk []byte, i int) int {
	for ; i < len(chunk); i++ {
		switch c := chunk[i]; {
		case c == '\n':
			b.broken = true
			return i
		case b.escaped:
			b.escaped = false
		case c == '\\':
			b.escaped = true
		case c == '"':
			b.inString = false
			return i
		}
	}
	return i
}

// shallow reports whether text certainly keeps to MaxDepth.
func shallow(text []byte) bool {
	return bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= MaxDepth
}
