package importer

import (
	"errors"
	"io"

	"github.com/createonce/createonce/internal/importer/records"
)

// openFile is the input that is being read.
type openFile struct {
	inputFile
	closer io.Closer // nil for standard input
	reader *records.Reader
	held   []*records.Record // the sample: addressed, and not yet handed on
	ahead  chan reading      // of a read that was begun in the background, if there is one
	err    error             // what ended the reader
}

type reading struct {
	record *records.Record
	err    error
}

// read returns nil once the file has ended.
func (f *openFile) read() *records.Record {
	if f.err != nil {
		return nil
	}
	var next reading
	if f.ahead != nil {
		next, f.ahead = <-f.ahead, nil
	} else {
		next.record, next.err = f.reader.Next()
	}
	if f.err = next.err; f.err != nil {
		return nil
	}
	next.record.File = f.label()
	return next.record
}

// arrivesBy reports whether the next read of a pipe would end before a deadline. If not, that read goes on.
func (f *openFile) arrivesBy(deadline <-chan struct{}) bool {
	if f.isRegular() {
		return true
	}
	ahead, arrived := make(chan reading, 1), make(chan struct{})
	f.ahead = ahead
	go func() {
		defer close(arrived)
		record, err := f.reader.Next()
		ahead <- reading{record, err}
	}()
	select {
	case <-arrived:
		return true
	case <-deadline:
		return false
	}
}

func (f *openFile) sample() sample {
	start := sample{isWhole: errors.Is(f.err, io.EOF)}
	for _, record := range f.held {
		if record.Err == nil && !record.Delete {
			start.documents = append(start.documents, sampled{record.Line, record.Source})
			start.columns = record.Preamble.Columns
		}
	}
	return start
}

// close waits for a read in the background, so the context of a pipe must have ended.
func (f *openFile) close() {
	if f.ahead != nil {
		if record := f.read(); record != nil {
			record.Close()
		}
	}
	for _, record := range f.held {
		record.Close()
	}
	if f.closer != nil {
		f.closer.Close()
	}
}
