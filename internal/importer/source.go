package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/createonce/createonce/internal/importer/records"
)

// source reads the input files, one after another, and addresses their records.
type source struct {
	files     []inputFile
	stdin     io.Reader
	options   records.Options
	addresser *addresser
	trimmer   *trimmer
	messages  *messages
	// onOpen hears of each file once its sample is held, before any of its records is sent.
	onOpen    func(*openFile) error
	readBytes atomic.Int64

	opened  int // how many of files
	current *openFile
	partial int64 // the inputs that lack some of their records
}

func newSource(config Config, messages *messages) (*source, error) {
	addresser, err := newAddresser(config.Address, config.Input.AsWritten)
	if err != nil {
		return nil, err
	}
	options, err := config.Input.options()
	if err != nil {
		return nil, err
	}
	options.Named = addresser.fields()
	files, err := listFiles(config)
	if err != nil {
		return nil, err
	}
	return &source{
		files: files, stdin: config.Stdin, options: options, addresser: addresser,
		trimmer: newTrimmer(config.Address, config.Input.AsWritten, messages.say), messages: messages,
	}, nil
}

// next returns the next record, which the caller closes, or errInputEnded. Once ctx has ended it returns ctx's
// error: at once for a file, and for a pipe, which cannot be read again, after the records that have arrived.
func (s *source) next(ctx context.Context) (*records.Record, error) {
	for {
		if s.current == nil && s.opened == len(s.files) {
			return nil, errInputEnded
		}
		record, err := s.nextOfFile(ctx)
		if err == nil {
			return record, nil
		}
		switch {
		case errors.Is(err, records.ErrPartial):
			s.partial++
			s.announce(err.Error() + "; fetch all its pages into one input, or accept it with --as-written")
		case !errors.Is(err, io.EOF):
			return nil, fmt.Errorf("%s: %w", s.current.label(), err)
		}
		s.close()
		if s.opened == len(s.files) {
			s.trimmer.finish()
		}
	}
}

func (s *source) nextOfFile(ctx context.Context) (*records.Record, error) {
	if s.current == nil {
		s.current = &openFile{inputFile: s.files[s.opened]}
		s.opened++
		if err := s.open(ctx); err != nil {
			return nil, err
		}
	}
	file := s.current
	switch {
	case file.isRegular() && ctx.Err() != nil:
		return nil, ctx.Err()
	case len(file.held) > 0:
		record := file.held[0]
		file.held[0], file.held = nil, file.held[1:]
		return record, nil
	}
	record := file.read()
	if record != nil {
		s.address(record)
		return record, nil
	}
	if errors.Is(file.err, context.Canceled) && !file.isRegular() && file.reader.HasRest() {
		s.announce("the last record had not arrived whole, and is not sent")
	}
	return nil, file.err
}

func (s *source) open(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	file, raw := s.current, s.stdin
	if file.isCompanion {
		s.announce("this holds no records; of a dump, the mappings and settings are restored, and the aliases and templates are not")
		return io.EOF
	}
	if file.name != Stdin {
		opened, err := os.Open(file.name)
		if err != nil {
			return err
		}
		file.closer, raw = opened, opened
	}
	options := s.options
	options.Announce, options.IsPipe = s.announce, !file.isRegular()
	if options.IsPipe {
		raw = &interruptible{ctx: ctx, source: raw}
	} else {
		raw = cancellable{ctx, raw}
	}
	reader, err := records.NewReader(countingReader{raw, &s.readBytes}, options)
	if err != nil {
		return err
	}
	file.reader = reader
	if err := s.holdSample(); err != nil {
		return err
	}
	return s.onOpen(file)
}

func (s *source) address(record *records.Record) {
	if record.Err != nil {
		return
	}
	record.Err = s.addresser.apply(record)
	if record.Err == nil {
		s.trimmer.apply(record)
	}
}

func (s *source) announce(text string) { s.messages.sayOfKind(s.current.label()+": ", text) }

// close ends the current file.
func (s *source) close() {
	if s.current != nil {
		s.current.close()
		s.current = nil
	}
}
