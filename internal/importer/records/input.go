package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
)

const (
	chunkBytes = 256 << 10
	headBytes  = 128 << 10 // how much is looked at to recognise an input
	// maxOverflow is where a record with no end in sight stops the run.
	maxOverflow = 1 << 30
)

// input is a window on decoded text. It grows only to hold one record.
type input struct {
	source          io.Reader
	err             error // what ended source
	buffer          []byte
	start           int // of the unread part
	line            int // at start
	indent          int // the blanks before start on its line, or -1 if there is more than blanks
	maxBytes        int
	isPipe          bool
	returnsEndLines bool
	texts           strings.Builder // the block that small records share
}

// newInput reads the head of a decoded text, and makes its lines end in \n.
func newInput(text io.Reader, options Options) *input {
	in := &input{source: text, line: 1, maxBytes: options.MaxBytes, isPipe: options.IsPipe}
	in.at(0)
	in.soonAt(headBytes)
	if linesEndInReturns(in.head()) {
		replaceReturns(in.unread())
		in.returnsEndLines = true
	}
	return in
}

func (in *input) unread() []byte { return in.buffer[in.start:] }

// fill reads more, and reports whether there was any.
func (in *input) fill() bool {
	if in.err != nil {
		return false
	}
	if cap(in.buffer)-len(in.buffer) < chunkBytes/4 {
		in.buffer, in.start = append(in.buffer[:0], in.unread()...), 0
		in.buffer = slices.Grow(in.buffer, chunkBytes)
	}
	for in.err == nil {
		var n int
		n, in.err = in.source.Read(in.buffer[len(in.buffer):min(cap(in.buffer), len(in.buffer)+chunkBytes)])
		if in.returnsEndLines {
			replaceReturns(in.buffer[len(in.buffer):][:n])
		}
		in.buffer = in.buffer[:len(in.buffer)+n]
		if n > 0 {
			return true
		}
	}
	return false
}

// at returns the unread byte at offset, if the input is that long.
func (in *input) at(offset int) (byte, bool) {
	for offset >= len(in.unread()) {
		if !in.fill() {
			return 0, false
		}
	}
	return in.buffer[in.start+offset], true
}

// head is as much of the start of the input as has been read.
func (in *input) head() []byte { return in.unread()[:min(len(in.unread()), headBytes)] }

// wholeLines is the head without a line that is cut off, unless that is the only one of a large input.
func (in *input) wholeLines() []byte {
	head := in.head()
	end := bytes.LastIndexByte(head, '\n') + 1
	if errors.Is(in.err, io.EOF) && len(head) < headBytes || end == 0 && len(head) == headBytes {
		return head
	}
	return head[:end]
}

// growHead waits for another line, and reports whether the head has changed.
func (in *input) growHead() bool {
	had := len(in.unread())
	if had >= headBytes || in.err != nil {
		return false
	}
	for in.fill() && len(in.unread()) < headBytes && endOfLine(in.unread()[had:]) < 0 {
		had = len(in.unread())
	}
	return true
}

// preview returns an input that holds the head's whole lines.
func (in *input) preview() *input {
	return &input{buffer: in.wholeLines(), err: io.EOF, line: in.line, maxBytes: headBytes}
}

// failure returns the error that cut the input short, if one did.
func (in *input) failure() error {
	switch {
	case in.err == nil, errors.Is(in.err, io.EOF):
		return nil
	case errors.Is(in.err, io.ErrUnexpectedEOF):
		return lineError(in.line, errTruncated)
	case errors.Is(in.err, encoding.ErrInvalidUTF8):
		return in.encodingError()
	default:
		return lineError(in.line, in.err)
	}
}

// end is the error for having no more to read.
func (in *input) end() error {
	if err := in.failure(); err != nil {
		return err
	}
	return io.EOF
}

func (in *input) skip(n int) {
	skipped := in.unread()[:n]
	in.start += n
	if breaks := bytes.Count(skipped, []byte("\n")); breaks > 0 {
		in.line += breaks
		in.indent = 0
		skipped = skipped[bytes.LastIndexByte(skipped, '\n')+1:]
	}
	for i := 0; i < len(skipped) && in.indent >= 0; i++ {
		in.indent++
		if skipped[i] != ' ' && skipped[i] != '\t' {
			in.indent = -1
		}
	}
}

// skipAny passes over the bytes in set, and returns the first other one.
func (in *input) skipAny(set string) (byte, bool) {
	for {
		rest := bytes.TrimLeft(in.unread(), set)
		in.skip(len(in.unread()) - len(rest))
		if len(rest) > 0 {
			return rest[0], true
		}
		if !in.fill() {
			return 0, false
		}
	}
}

// skipLinesOf passes over the lines that have arrived whole and hold only the bytes in set.
func (in *input) skipLinesOf(set string) {
	blank := len(in.unread()) - len(bytes.TrimLeft(in.unread(), set))
	in.skip(bytes.LastIndexByte(in.unread()[:blank], '\n') + 1)
}

// skipMark passes over a byte-order mark, such as joined files have at each seam, and reports whether there was one.
func (in *input) skipMark() bool {
	for i := range len(byteOrderMark) {
		c, _ := in.at(i)
		if c != byteOrderMark[i] {
			return false
		}
	}
	in.start += len(byteOrderMark)
	return true
}

// take returns the next n bytes as a record's text.
func (in *input) take(n int) *Record {
	record := &Record{Line: in.line, Text: in.keep(bytes.TrimRight(in.unread()[:n], "\r\n"))}
	in.skip(n)
	return record
}

// keep copies text into a block that it shares with its neighbours.
func (in *input) keep(text []byte) string {
	const blockBytes = 64 << 10
	if len(text) > blockBytes/8 {
		return string(text)
	}
	if in.texts.Cap()-in.texts.Len() < len(text) {
		in.texts.Reset()
		in.texts.Grow(blockBytes)
	}
	in.texts.Write(text)
	return in.texts.String()[in.texts.Len()-len(text):]
}

// ender finds the end of a record in successive chunks. It returns -1 if the chunk does not hold it.
type ender func(chunk []byte) int

func endOfLine(chunk []byte) int {
	if at := bytes.IndexByte(chunk, '\n'); at >= 0 {
		return at + 1
	}
	return -1
}

// measure returns the offset at which end is met, starting from an offset, and whether it was.
// It stops at the end of the input, or once it is past the limit.
func (in *input) measure(from int, end ender) (n int, met bool) {
	for n = from; n <= in.maxBytes; n = len(in.unread()) {
		if _, ok := in.at(n); !ok {
			break
		}
		if at := end(in.unread()[n:]); at >= 0 {
			return n + at, true
		}
	}
	return n, false
}

func (in *input) tooLarge() error {
	return fmt.Errorf("the record is larger than %d bytes; --max-record-bytes sets that limit", in.maxBytes)
}

// overflow moves a record that is past the limit to a temporary file. Its first n bytes are measured.
func (in *input) overflow(n int, met bool, end ender) (*Record, error) {
	file, err := os.CreateTemp("", "createonce-record-")
	if err != nil {
		return nil, err
	}
	record := &Record{Line: in.line, Err: in.tooLarge(), Overflow: file}
	err = in.spill(record, n, met, end)
	if err != nil {
		record.Close()
		return nil, err
	}
	return record, nil
}

// spill writes the record's text to its overflow file, a chunk at a time.
func (in *input) spill(record *Record, n int, met bool, end ender) error {
	for size := n; size <= max(maxOverflow, in.maxBytes); size += n {
		if _, err := record.Overflow.Write(in.unread()[:n]); err != nil {
			return err
		}
		in.skip(n)
		if met {
			return nil
		}
		if !in.fill() {
			return in.failure()
		}
		n = end(in.unread())
		met = n >= 0
		if !met {
			n = len(in.unread())
		}
	}
	return lineError(record.Line, fmt.Errorf("%w, and has no end after %d bytes", record.Err, max(maxOverflow, in.maxBytes)))
}
