package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/segmentio/encoding/ascii"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// decode returns the input in an encoding in which ASCII is ASCII, with lines that end in \n.
func decode(plain io.Reader, options Options) (*input, error) {
	in := &input{source: plain, line: 1, maxBytes: options.MaxBytes, isPipe: options.IsPipe, text: &textDecoder{announce: options.Announce}}
	in.at(3)
	in.soonAt(headBytes)
	if err := checkNotBinary(in.head(), options.Delimiter); err != nil {
		return nil, err
	}
	wide, err := chooseEncoding(in.unread(), options)
	if err != nil {
		return nil, err
	}
	if wide != nil {
		in.text.state = certainlyUTF8
	}
	if wide != nil && wide != unicode.UTF8 {
		in.transform(wide.NewDecoder())
		in.text.transcoded = true
	}
	if bytes.HasPrefix(in.unread(), []byte(byteOrderMark)) {
		in.start += len(byteOrderMark)
		in.text.state = certainlyUTF8
	}
	if linesEndInReturns(in.head()) {
		in.transform(returnsToNewlines{})
	}
	good, bad := countUTF8(in.wholeLines())
	if good > 0 && good >= bad {
		in.text.state = certainlyUTF8
	} else if bad > 0 && in.text.state == onlyASCIISoFar {
		in.text.state = mostlyNotUTF8
	}
	return in, checkNotMarkup(in.head())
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

// transform puts t between the window and all that is unread.
func (in *input) transform(t transform.Transformer) {
	rest := in.source
	if in.err != nil {
		rest = failingReader{in.err}
	}
	in.source = transform.NewReader(io.MultiReader(bytes.NewReader(in.unread()), rest), t)
	in.buffer, in.start, in.err = nil, 0, nil
	in.fill()
	in.soonAt(headBytes)
}

type failingReader struct{ err error }

func (f failingReader) Read([]byte) (int, error) { return 0, f.err }

// returnsToNewlines is for files whose lines end in \r alone.
type returnsToNewlines struct{ transform.NopResetter }

func (returnsToNewlines) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = transform.Nop.Transform(dst, src, atEOF)
	for i, c := range dst[:written] {
		if c == '\r' {
			dst[i] = '\n'
		}
	}
	return written, read, err
}

// chooseEncoding returns nil if the start of the input does not tell.
func chooseEncoding(start []byte, options Options) (chosen encoding.Encoding, err error) {
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	switch {
	case has("\xff\xfe\x00\x00"), has("\x00\x00\xfe\xff"):
		chosen = utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM)
	case has("\xff\xfe"), has("\xfe\xff"):
		chosen = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	case has(byteOrderMark):
		chosen = unicode.UTF8
	case options.Encoding != "":
		chosen, err = htmlindex.Get(options.Encoding)
		if err != nil {
			err = fmt.Errorf("--encoding %q is not known; try utf-8, utf-16le, windows-1252 or shift_jis", options.Encoding)
		}
	case len(start) < 4:
	case start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0:
		options.Announce("assuming UTF-16LE; --encoding overrides that")
		chosen = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0:
		options.Announce("assuming UTF-16BE; --encoding overrides that")
		chosen = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return chosen, err
}

// textDecoder settles between UTF-8 and Windows-1252 at the first record that tells them apart.
type textDecoder struct {
	state      textState
	transcoded bool
	announce   func(string)
}

type textState int

const (
	onlyASCIISoFar textState = iota
	certainlyUTF8
	mostlyNotUTF8
	assumedWindows1252
)

var (
	errNotUTF8 = errors.New("the record is not valid UTF-8, unlike the rest of the file; if the file has another encoding, name it with --encoding")
	errIsUTF8  = errors.New("the record looks like UTF-8, unlike the rest of the file; settle it with --encoding")
	errNoGuess = errors.New("the record is neither UTF-8 nor Windows-1252; name the file's encoding with --encoding")
)

// decode returns raw as UTF-8, or unchanged with an error.
func (d *textDecoder) decode(raw []byte, line int) ([]byte, error) {
	if ascii.Valid(raw) {
		return raw, nil
	}
	if d.transcoded && bytes.Contains(raw, replacement) {
		d.transcoded = false
		d.announce(fmt.Sprintf("line %d holds U+FFFD, which can stand for bytes that are invalid in the file's encoding", line))
	}
	valid := utf8.Valid(raw)
	switch {
	case valid && (d.state == certainlyUTF8 || d.state == onlyASCIISoFar):
		d.state = certainlyUTF8
		return raw, nil
	case valid:
		return raw, errIsUTF8
	case d.state == certainlyUTF8:
		return raw, errNotUTF8
	}
	decoded, err := charmap.Windows1252.NewDecoder().Bytes(raw)
	good, bad := countUTF8(raw)
	if err != nil || good >= bad || bytes.Contains(decoded, replacement) {
		return raw, errNoGuess
	}
	if d.state != assumedWindows1252 {
		d.state = assumedWindows1252
		first := bytes.IndexFunc(decoded, func(r rune) bool { return r >= utf8.RuneSelf })
		sample := decoded[max(0, first-15):]
		d.announce(fmt.Sprintf("line %d is not UTF-8; assuming Windows-1252, in which it has %.40q; if that is garbled, name the right --encoding", line, sample))
	}
	return decoded, nil
}

var replacement = []byte(string(utf8.RuneError))

// countUTF8 counts the valid sequences of several bytes, and the bytes that are in none.
func countUTF8(raw []byte) (good, bad int) {
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		if size > 1 {
			good++
		} else if r == utf8.RuneError {
			bad++
		}
		raw = raw[size:]
	}
	return good, bad
}
