package importer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/outfile"
	"github.com/createonce/createonce/internal/records"
)

// ledger records each record's fate, in the counts, the results, the rejects and the checkpoint.
type ledger struct {
	checkpoint
	config  Config
	inputs  []inputFile
	results *outfile.File
	rejects []*outfile.File // one for each of checkpoint.Rejects
	begun   bool
	torn    bool // a record is counted, but its lines are not all written
	summer  checksummer
}

func openLedger(config Config, inputs []inputFile, registryIdentity string) (*ledger, error) {
	l := &ledger{config: config, inputs: inputs}
	err := l.checkPaths(config.Results, config.Rejects, config.Checkpoint)
	if err == nil && config.Checkpoint != "" {
		l.checkpoint, err = loadCheckpoint(config, inputs, registryIdentity)
	}
	if err == nil && config.Results != "" {
		l.results, err = outfile.Open(config.Results, l.ResultsBytes)
	}
	if err != nil {
		return nil, err
	}
	if config.Rejects != "" && len(l.Rejects) == 0 {
		l.Rejects = []rejectsFile{{}}
	}
	for i, saved := range l.Rejects {
		out, err := outfile.Open(l.rejectsPath(i), saved.Bytes)
		if err != nil {
			return nil, err
		}
		l.rejects = append(l.rejects, out)
	}
	if l.Counts.Read > 0 {
		if err := l.begin(); err != nil {
			return nil, err
		}
	}
	return l, l.save()
}

func (l *ledger) outputs() []*outfile.File {
	if l.results == nil {
		return l.rejects
	}
	return append([]*outfile.File{l.results}, l.rejects...)
}

// begin empties the outputs. It waits for the first record, so that a mistyped flag costs no earlier rejects.
func (l *ledger) begin() error {
	if l.begun {
		return nil
	}
	l.begun = true
	for _, out := range l.outputs() {
		if err := out.Cut(); err != nil {
			return err
		}
	}
	return nil
}

// checkPaths keeps an output from emptying an input or another output.
func (l *ledger) checkPaths(paths ...string) error {
	for i, path := range paths {
		info, err := os.Stat(path)
		isInput := err == nil && slices.ContainsFunc(l.inputs, func(f inputFile) bool { return f.isRegular() && os.SameFile(f.info, info) })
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

// appendResult appends a line of --results.
func appendResult(line []byte, record *records.Record, v verdict) []byte {
	line = appendOrNull(append(line, `{"id":`...), record.ID)
	line = appendOrNull(append(line, `,"index":`...), v.index)
	line = es.AppendField(line, "outcome", string(v.outcome))
	line = es.AppendField(line, "routing", v.routing)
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

// keep writes a rejected record to the file for its kind of input.
func (l *ledger) keep(record *records.Record) error {
	at := slices.IndexFunc(l.Rejects, func(f rejectsFile) bool { return f.accepts(*record.Preamble) })
	if at < 0 {
		at = len(l.rejects)
		path := l.rejectsPath(at)
		if err := l.checkPaths(path, l.config.Results, l.config.Checkpoint); err != nil {
			return err
		}
		out, err := outfile.Open(path, 0)
		if err == nil {
			err = out.Cut()
		}
		if err != nil {
			return err
		}
		l.Rejects, l.rejects = append(l.Rejects, rejectsFile{}), append(l.rejects, out)
	}
	file, out := &l.Rejects[at], l.rejects[at]
	text := record.Text
	if file.Format == "" {
		text = record.Preamble.Text + text
		if l.config.Input.Encoding != "" {
			text = "\ufeff" + text // the file is UTF-8, and this outranks the flag
		}
	}
	if file.Format == "" || file.Format == records.Auto {
		file.Format, file.Header = record.Preamble.Format, record.Preamble.Text
	}
	_, _ = out.WriteString(text) // a bufio.Writer repeats its first error
	if record.Overflow != nil {
		if _, err := io.Copy(out, io.NewSectionReader(record.Overflow, 0, 1<<62)); err != nil {
			return err
		}
	}
	return out.WriteByte('\n')
}

// rejectsPath is the user's path, and for inputs of other kinds rejects.2.csv and so on.
func (l *ledger) rejectsPath(i int) string {
	path := l.config.Rejects
	if i == 0 {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), i+1, extension)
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
	for i, out := range l.rejects {
		l.Rejects[i].Bytes, err = out.Sync()
		if err != nil {
			return err
		}
	}
	return l.write(l.config.Checkpoint)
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
