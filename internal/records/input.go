package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	chunkBytes = 256 << 10
	headBytes  = 128 << 10 // how much is looked at to recognise an input
	// maxOverflow is where a record with no end in sight stops the run.
	maxOverflow = 1 << 30
)

// input is a window on decoded text. It grows only to hold one record.
type input struct {
	source   io.Reader
	err      error // what ended source
	buffer   []byte
	start    int // of the unread part
	line     int // at start
	indent   int // the blanks before start on its line, or -1 if there is more than blanks
	maxBytes int
	text     *textDecoder
}

func (in *input) unread() []byte { return in.buffer[in.start:] }

// fill reads more, and reports whether there was any.
func (in *input) fill() bool {
	if cap(in.buffer)-len(in.buffer) < chunkBytes/4 {
		in.buffer, in.start = append(in.buffer[:0], in.unread()...), 0
		in.buffer = slices.Grow(in.buffer, chunkBytes)
	}
	for in.err == nil {
		var n int
		n, in.err = in.source.Read(in.buffer[len(in.buffer):min(cap(in.buffer), len(in.buffer)+chunkBytes)])
		if in.buffer = in.buffer[:len(in.buffer)+n]; n > 0 {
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

func (in *input) head() []byte {
	in.at(headBytes)
	return in.unread()[:min(len(in.unread()), headBytes)]
}

// failure returns the error that cut the input short, if one did.
func (in *input) failure() error {
	switch {
	case in.err == nil, errors.Is(in.err, io.EOF):
		return nil
	case errors.Is(in.err, io.ErrUnexpectedEOF):
		return lineError(in.line, errors.New("the archive is truncated"))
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
	if last := bytes.LastIndexByte(skipped, '\n'); last >= 0 {
		in.line += bytes.Count(skipped, []byte("\n"))
		in.indent, skipped = 0, skipped[last+1:]
	}
	if in.indent >= 0 && len(bytes.TrimLeft(skipped, " \t")) == 0 {
		in.indent += len(skipped)
	} else {
		in.indent = -1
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

// take returns the next n bytes as a record's text.
func (in *input) take(n int) *Record {
	record := &Record{Line: in.line}
	record.Text, record.Err = in.text.decode(bytes.TrimRight(in.unread()[:n], "\r\n"), in.line)
	in.skip(n)
	return record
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

// overflow moves a record that is past the limit to a temporary file. Its first n bytes are measured.
func (in *input) overflow(n int, met bool, end ender) (_ *Record, err error) {
	record := &Record{Line: in.line, Err: fmt.Errorf("the record is larger than %d bytes; --max-record-bytes sets that limit", in.maxBytes)}
	if record.Overflow, err = os.CreateTemp("", "createonce-record-"); err != nil {
		return nil, err
	}
	for size := n; ; size += n {
		if _, err = record.Overflow.Write(in.unread()[:n]); err == nil && size > max(maxOverflow, in.maxBytes) {
			err = lineError(record.Line, fmt.Errorf("%w, and has no end after %d bytes", record.Err, size))
		}
		in.skip(n)
		if err == nil && (met || !in.fill()) {
			if err = in.failure(); err == nil || met {
				return record, nil
			}
		}
		if err != nil {
			record.Close()
			return nil, err
		}
		if n = end(in.unread()); n >= 0 {
			met = true
		} else {
			n = len(in.unread())
		}
	}
}
