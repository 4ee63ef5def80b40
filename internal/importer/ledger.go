package importer

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/importer/outfile"
	"github.com/createonce/createonce/internal/importer/records"
)

// ledger records each record's fate, in the counts, the results, the rejects and the checkpoint.
type ledger struct {
	checkpoint
	saved   checkpoint // as it is on disk
	config  Config
	results *outfile.File
	rejects *rejects // nil if the inputs can be read again, and the user has asked for none
	// reserved is the file that --rejects names. Opening it at the start shows a wrong path before any record depends on it.
	reserved *outfile.File
	begun    bool
	torn     bool // a record is counted, but its lines are not all written
	summer   checksummer
}

func openLedger(config Config, inputs []inputFile, registryIdentity string, notify func(string)) (*ledger, error) {
	if config.DryRun {
		if config.Results != "" || config.Rejects != "" {
			notify("a dry run writes neither --results nor --rejects")
		}
		return &ledger{config: config}, nil
	}
	l := &ledger{config: config}
	err := checkPaths(inputs, config.Results, config.Rejects, config.Checkpoint)
	if err == nil && config.Checkpoint != "" {
		l.checkpoint, err = loadCheckpoint(config, inputs, registryIdentity)
	}
	if err == nil && config.Results != "" {
		l.results, err = outfile.Open(config.Results, l.ResultsBytes)
	}
	if err == nil && config.Rejects != "" {
		l.reserved, err = outfile.Open(config.Rejects, 0)
	}
	hasPipe := slices.ContainsFunc(inputs, func(f inputFile) bool { return !f.isRegular() })
	if err == nil && (config.Rejects != "" || hasPipe) {
		l.rejects = &rejects{config: config, notify: notify, path: config.Rejects}
		err = l.rejects.resume(l.Rejects)
	}
	if err == nil && l.Counts.Read > 0 {
		err = l.begin()
	}
	if err != nil {
		return nil, err
	}
	return l, l.save()
}

func (l *ledger) rejectsFiles() []*rejectsFile {
	if l.rejects == nil {
		return nil
	}
	return l.rejects.files
}

func (l *ledger) outputs() []*outfile.File {
	outputs := []*outfile.File{l.results, l.reserved}
	for _, file := range l.rejectsFiles() {
		outputs = append(outputs, file.out)
	}
	return slices.DeleteFunc(outputs, func(out *outfile.File) bool { return out == nil })
}

// begin empties the results. It waits for the first record, so that a mistyped flag costs no earlier ones.
func (l *ledger) begin() error {
	if l.begun || l.results == nil {
		return nil
	}
	l.begun = true
	return l.results.Cut()
}

// checkPaths keeps an output from overwriting an input or another output.
func checkPaths(inputs []inputFile, paths ...string) error {
	for i, path := range paths {
		info, err := os.Stat(path)
		isInput := err == nil && slices.ContainsFunc(inputs, func(f inputFile) bool { return f.isRegular() && os.SameFile(f.info, info) })
		if isInput || slices.ContainsFunc(paths[:i], func(other string) bool { return outfile.Same(path, other) }) {
			return fmt.Errorf("%s would be overwritten: --results, --rejects, --checkpoint and the inputs must all be different files", path)
		}
	}
	return nil
}

func (l *ledger) add(record *records.Record, v verdict) error {
	if err := l.begin(); err != nil {
		return err
	}
	if v.outcome == unfinished {
		// The checkpoint stops here for good, so that a resumed run tries this record again.
		if err := l.save(); err != nil {
			return err
		}
	}
	l.Counts.add(v.outcome)
	if l.config.Checkpoint != "" {
		l.Checksum = l.summer.add(l.Checksum, record.Text)
	}
	if err := l.writeLines(record, v); err != nil {
		l.torn = true
		return err
	}
	if l.Counts.Read%l.config.CheckpointEvery == 0 {
		return l.save()
	}
	return nil
}

func (l *ledger) writeLines(record *records.Record, v verdict) error {
	if l.results != nil {
		if _, err := l.results.Write(appendResult(l.results.AvailableBuffer(), record, v)); err != nil {
			return err
		}
	}
	if v.outcome == rejected && l.rejects != nil {
		if err := l.keep(record); err != nil {
			return fmt.Errorf("--rejects: %w", err)
		}
	}
	return nil
}

// keep adds a new rejects file to the checkpoint at once. A resumed run would otherwise take it for an earlier run's.
func (l *ledger) keep(record *records.Record) error {
	if err := l.rejects.keep(record); err != nil {
		return err
	}
	if l.config.Checkpoint == "" || len(l.rejects.files) == len(l.saved.Rejects) {
		return nil
	}
	if err := l.flush(); err != nil { // no other run takes a file that holds something
		return err
	}
	l.saved.Rejects = l.rejects.files
	return l.saved.write(l.config.Checkpoint)
}

// appendResult appends a line of --results.
func appendResult(line []byte, record *records.Record, v verdict) []byte {
	line = appendOrNull(append(line, `{"id":`...), record.ID)
	line = appendOrNull(append(line, `,"index":`...), v.index)
	line = es.AppendField(line, "outcome", string(v.outcome))
	line = es.AppendField(line, "routing", v.routing)
	line = es.AppendField(line, "from", v.from)
	if v.err != nil {
		line = es.AppendField(line, "file", strings.ToValidUTF8(record.File, "\ufffd"))
		line = es.AppendNumber(line, "line", int64(record.Line))
		line = es.AppendField(line, "error", strings.ToValidUTF8(v.reason(), "\ufffd"))
	}
	return append(line, "}\n"...)
}

func appendOrNull(line []byte, text string) []byte {
	if text == "" {
		return append(line, "null"...)
	}
	return es.AppendString(line, strings.ToValidUTF8(text, "\ufffd"))
}

// save writes the checkpoint, after everything that it vouches for is on disk.
func (l *ledger) save() (err error) {
	if l.config.Checkpoint == "" || l.Counts.Unfinished > 0 || l.torn {
		return nil
	}
	if l.results != nil {
		l.ResultsBytes, err = l.results.Sync()
		if err != nil {
			return err
		}
	}
	l.Rejects = l.rejectsFiles()
	for _, file := range l.Rejects {
		file.Bytes, err = file.out.Sync()
		if err != nil {
			return err
		}
	}
	l.saved = l.checkpoint
	return l.saved.write(l.config.Checkpoint)
}

func (l *ledger) flush() error {
	for _, out := range l.outputs() {
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) close(finished bool) (err error) {
	if finished {
		err = l.begin()
	}
	if err == nil {
		err = l.save()
	}
	for _, out := range l.outputs() {
		err = errors.Join(err, out.Close())
	}
	if err == nil && finished && l.config.Checkpoint != "" {
		err = os.Remove(l.config.Checkpoint)
	}
	return err
}
