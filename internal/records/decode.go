package records

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

var otherArchives = map[string]string{"PK\x03\x04": "a zip archive or a workbook", "BZh9": "a bzip2 archive", "\xfd7zX": "an xz archive", "PAR1": "a Parquet file"}

func decompress(raw io.Reader) (plain io.Reader, closePlain func(), err error) {
	buffered := bufio.NewReader(raw)
	peeked, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	switch magic := string(peeked); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		if plain, err = gzip.NewReader(buffered); err != nil {
			return nil, nil, fmt.Errorf("the gzip archive is truncated or damaged: %w", err)
		}
		return plain, func() {}, nil
	case magic == "\x28\xb5\x2f\xfd", magic == "\x50\x2a\x4d\x18": // the second starts pzstd's files
		const largestWindow = 128 << 20
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow))
		if err != nil {
			return nil, nil, err
		}
		return decoder, decoder.Close, nil
	case otherArchives[magic] != "":
		return nil, nil, fmt.Errorf("this is %s; unpack or export it first, or compress it with gzip or zstd", otherArchives[magic])
	}
	return buffered, func() {}, nil
}

// decode returns the input in an encoding in which ASCII is ASCII, with lines that end in \n.
func decode(plain io.Reader, options Options) (*input, error) {
	in := &input{source: plain, line: 1, maxBytes: options.MaxBytes, text: &textDecoder{announce: options.Announce}}
	in.at(3)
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
	if in.at(len(byteOrderMark) - 1); bytes.HasPrefix(in.unread(), []byte(byteOrderMark)) {
		in.start += len(byteOrderMark)
		in.text.state = certainlyUTF8
	}
	start := in.unread()
	if first := bytes.IndexByte(start, '\r'); first >= 0 && first < len(start)-1 && bytes.IndexByte(start, '\n') < 0 {
		in.transform(returnsToNewlines{})
	}
	wholeLines := in.unread()[:bytes.LastIndexByte(in.unread(), '\n')+1]
	if good, bad := countUTF8(wholeLines); good > 0 && good >= bad {
		in.text.state = certainlyUTF8
	} else if bad > 0 && in.text.state == onlyASCIISoFar {
		in.text.state = mostlyNotUTF8
	}
	return in, nil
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
		if chosen, err = htmlindex.Get(options.Encoding); err != nil {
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
func (d *textDecoder) decode(raw []byte, line int) (string, error) {
	text := string(raw)
	if d.transcoded && strings.ContainsRune(text, utf8.RuneError) {
		d.transcoded = false
		d.announce(fmt.Sprintf("line %d holds U+FFFD, which can stand for bytes that are invalid in the file's encoding", line))
	}
	valid := utf8.Valid(raw)
	switch {
	case d.state == certainlyUTF8 && valid, valid && utf8.RuneCount(raw) == len(raw):
		return text, nil
	case d.state == certainlyUTF8:
		return text, errNotUTF8
	case valid && d.state != onlyASCIISoFar:
		return text, errIsUTF8
	case valid:
		d.state = certainlyUTF8
		return text, nil
	}
	decoded, err := charmap.Windows1252.NewDecoder().String(text)
	if good, bad := countUTF8(raw); err != nil || good >= bad || strings.ContainsRune(decoded, utf8.RuneError) {
		return text, errNoGuess
	}
	if d.state != assumedWindows1252 {
		d.state = assumedWindows1252
		d.announce(fmt.Sprintf("line %d is not UTF-8; assuming Windows-1252; --encoding overrides that", line))
	}
	return decoded, nil
}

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
