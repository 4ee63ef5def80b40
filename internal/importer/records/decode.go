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
	check := validText{converted: !isUTF8(head, named)}
	if !check.converted {
		named = encoding.Nop // UTF-8's decoder would hide a bad byte behind U+FFFD, which is valid in its own right
	}
	text := transform.NewReader(buffered, transform.Chain(unicode.BOMOverride(named.NewDecoder()), check))
	return eagerReader{text, buffered}, nil
}

func isUTF8(head []byte, named encoding.Encoding) bool {
	has := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }
	return has(byteOrderMark) || named == unicode.UTF8 && !has("\xff\xfe") && !has("\xfe\xff")
}

// validText passes UTF-8 on, and fails at the first byte that was not text.
type validText struct {
	transform.NopResetter
	converted bool // by a decoder, which writes U+FFFD for such a byte
}

func (v validText) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	replaced := false
	if v.converted {
		src, _, replaced = bytes.Cut(src, []byte(string(utf8.RuneError)))
	}
	if len(src) <= len(dst) && utf8.Valid(src) { // many times faster than the validator
		written, read = copy(dst, src), len(src)
	} else {
		written, read, err = encoding.UTF8Validator.Transform(dst, src, atEOF)
	}
	if replaced && err == nil {
		err = encoding.ErrInvalidUTF8
	}
	return written, read, err
}

// eagerReader gives all the text that has arrived. A transform.Reader gives 4 KiB at a time, which would
// cut many lines in two and so keep them off the fast path.
type eagerReader struct {
	text    io.Reader
	arrived *bufio.Reader // what text is made from
}

func (r eagerReader) Read(buffer []byte) (total int, err error) {
	const wholeCharacter = 8 // with fewer bytes, the decoder could wait for more
	for err == nil && total < len(buffer) && (total == 0 || r.arrived.Buffered() >= wholeCharacter) {
		var n int
		n, err = r.text.Read(buffer[total:])
		total += n
	}
	return total, err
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
