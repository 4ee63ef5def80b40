package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/createonce/createonce/internal/records"
)

const stdinName = "-"

// importSource reads the input files, one after another.
type importSource struct {
	files      []inputFile
	stdin      io.Reader
	options    records.Options
	addressing records.Addressing
	totalBytes int64 // zero if an input's size is not known
	readBytes  atomic.Int64
}

type inputFile struct {
	name string
	info fs.FileInfo // nil for a standard input that is not a file
}

// sourced is a record and the file that it came from.
type sourced struct {
	*records.Record
	file string
}

func newImportSource(c *importCommand, env *environment) (s *importSource, err error) {
	s = &importSource{stdin: env.stdin}
	if s.addressing, err = c.Address.addressing(); err != nil {
		return nil, err
	}
	if s.options, err = c.Input.options(); err != nil {
		return nil, err
	}
	s.options.Columns = s.addressing.Fields()
	sized := true
	for _, name := range c.Files {
		file := inputFile{name: name}
		if file.info, err = s.stat(name); err != nil {
			return nil, err
		}
		if sized = sized && file.isRegular(); sized {
			s.totalBytes += file.info.Size()
		} else {
			s.totalBytes = 0
		}
		s.files = append(s.files, file)
	}
	return s, nil
}

func (f inputFile) isRegular() bool { return f.info != nil && f.info.Mode().IsRegular() }

func (s *importSource) stat(name string) (info fs.FileInfo, err error) {
	if name != stdinName {
		if info, err = os.Stat(name); err == nil && info.IsDir() {
			err = fmt.Errorf("%s is a directory; name the files in it", name)
		}
		return info, err
	}
	if file, ok := s.stdin.(*os.File); ok {
		if term.IsTerminal(int(file.Fd())) {
			return nil, errors.New("name a file to import, or pipe one to standard input")
		}
		info, err = file.Stat()
	}
	return info, err
}

// all yields every record until ctx ends.
func (s *importSource) all(ctx context.Context, announce func(string)) iter.Seq2[sourced, error] {
	return func(yield func(sourced, error) bool) {
		for _, file := range s.files {
			name, options := file.name, s.options
			if name == stdinName {
				name = "standard input"
			}
			options.Announce = func(text string) { announce(name + ": " + text) }
			more, err := s.readFile(ctx, file, options, func(record *records.Record) bool { return yield(sourced{record, name}, nil) })
			if err != nil {
				yield(sourced{}, fmt.Errorf("%s: %w", name, err))
			}
			if err != nil || !more {
				return
			}
		}
	}
}

func (s *importSource) readFile(ctx context.Context, file inputFile, options records.Options, each func(*records.Record) bool) (more bool, err error) {
	raw := s.stdin
	if file.name != stdinName {
		opened, err := os.Open(file.name)
		if err != nil {
			return false, err
		}
		defer opened.Close()
		raw = opened
	}
	if !file.isRegular() {
		pipe := interruptible(ctx, raw)
		defer pipe.Close()
		raw = pipe
	}
	reader, err := records.NewReader(countingReader{raw, &s.readBytes}, options)
	if err != nil {
		return false, err
	}
	defer reader.Close()
	for record, err := range s.addressing.Records(reader) {
		if err != nil {
			return false, err
		}
		if !each(record) {
			return false, nil
		}
	}
	return true, nil
}

// interruptible makes a read of a pipe, which can wait for ever, end with ctx.
func interruptible(ctx context.Context, source io.Reader) io.ReadCloser {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}

type countingReader struct {
	source io.Reader
	count  *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.count.Add(int64(n))
	return n, err
}
