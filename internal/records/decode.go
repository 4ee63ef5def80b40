package records

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// ErrEncoding means that an input holds bytes that are not text in the encoding that it is read in.
var ErrEncoding = errors.New("name the file's encoding with --encoding, such as windows-1252, windows-1251 or shift_jis")

// Decode unpacks an input and returns it as UTF-8. Its encoding is that of its byte-order mark, or else
// Options.Encoding, or else UTF-8.
func Decode(raw io.Reader, options Options) (io.Reader, error) {
	named, err := htmlindex.Get(cmp.Or(options.Encoding, "utf-8"))
	if err != nil {
		return nil, fmt.Errorf("--encoding %q is not known; try utf-8, utf-16le, windows-1252 or shift_jis", options.Encoding)
	}
	plain, err := decompress(raw)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(plain, headBytes)
	head, err := peek(buffered)
	if err != nil {
		return nil, err
	}
	if err := checkNotBinary(head, options.Delimiter); err != nil {
		return nil, err
	}
	var check transform.Transformer = noReplacements{}
	if isUTF8(head, named) {
		// Its decoder would put U+FFFD for a bad byte, and UTF-8 text may hold that character in its own right.
		named, check = encoding.Nop, encoding.UTF8Validator
	}
	return transform.NewReader(buffered, transform.Chain(unicode.BOMOverride(named.NewDecoder()), check)), nil
}

func isUTF8(head []byte, named encoding.Encoding) bool {
	has := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }
	return has(byteOrderMark) || named == unicode.UTF8 && !has("\xff\xfe") && !has("\xfe\xff")
}

// noReplacements fails at U+FFFD, which a decoder writes for bytes that it cannot read.
type noReplacements struct{ transform.NopResetter }

func (noReplacements) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	good, _, found := bytes.Cut(src, []byte(string(utf8.RuneError)))
	written, read, err = encoding.UTF8Validator.Transform(dst, good, atEOF)
	if found && err == nil {
		err = encoding.ErrInvalidUTF8
	}
	return written, read, err
}

// encodingError shows the line at which the text ends, which is just before the bad bytes.
func (in *input) encodingError() error {
	const shown = 30
	text := in.unread()
	start := max(bytes.LastIndexByte(text, '\n')+1, len(text)-shown)
	line := in.line + bytes.Count(text, []byte("\n"))
	return lineError(line, fmt.Errorf("the bytes after %q are not valid text; %w", bytes.ToValidUTF8(text[start:], nil), ErrEncoding))
}

// linesEndInReturns goes by the first line, because a later cell may hold a \n even in such a file.
func linesEndInReturns(head []byte) bool {
	end := bytes.IndexAny(head, "\r\n")
	if end < 0 {
		return false
	}
	next := bytes.TrimLeft(head[end:], "\r")
	if len(next) == 0 || next[0] == '\n' {
		return false
	}
	// A \r can also be part of a quoted name, or be left in front of a column that a script has added.
	inQuotes := bytes.Count(head[:end], []byte(`"`))%2 == 1
	if inQuotes || bytes.ContainsAny(next[:1], usualDelimiters) {
		const nearby = 4096
		return !bytes.Contains(next[:min(len(next), nearby)], []byte("\n"))
	}
	return true
}

func replaceReturns(text []byte) {
	for i, c := range text {
		if c == '\r' {
			text[i] = '\n'
		}
	}
}
