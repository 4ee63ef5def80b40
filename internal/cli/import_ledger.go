package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/records"
)

type outcome string

const (
	created    outcome = "created"
	located    outcome = "located"
	replaced   outcome = "replaced"
	rejected   outcome = "rejected"
	unfinished outcome = "unfinished"
)

type counts struct {
	Read       int64 `json:"read"`
	Created    int64 `json:"created"`
	Located    int64 `json:"located"`
	Replaced   int64 `json:"replaced"`
	Rejected   int64 `json:"rejected"`
	Unfinished int64 `json:"unfinished"`
}

func (c *counts) add(o outcome) {
	c.Read++
	switch o {
	case created:
		c.Created++
	case located:
		c.Located++
	case replaced:
		c.Replaced++
	case rejected:
		c.Rejected++
	case unfinished:
		c.Unfinished++
	}
}

type resultLine struct {
	ID      *string `json:"id"`
	Index   *string `json:"index"`
	Outcome outcome `json:"outcome"`
	Routing string  `json:"routing,omitempty"`
	File    string  `json:"file,omitempty"`
	Line    int     `json:"line,omitempty"`
	Error   string  `json:"error,omitempty"`
}

// ledger records each record's fate, in the counts, the results, the rejects and the checkpoint.
type ledger struct {
	checkpoint
	command *importCommand
	source  *importSource
	results *output
	rejects []*output // one for each of checkpoint.Rejects
	begun   bool
}

func openLedger(c *importCommand, source *importSource, registryIdentity string) (l *ledger, err error) {
	l = &ledger{command: c, source: source}
	if err := l.checkPaths(c.Results, c.Rejects, c.Checkpoint); err != nil {
		return nil, err
	}
	if c.Checkpoint != "" {
		if l.checkpoint, err = loadCheckpoint(c, source, registryIdentity); err != nil {
			return nil, err
		}
	}
	if c.Results != "" {
		if l.results, err = openOutput(c.Results, l.ResultsBytes); err != nil {
			return nil, err
		}
	}
	if c.Rejects != "" && len(l.Rejects) == 0 {
		l.Rejects = []rejectsFile{{}}
	}
	for i, saved := range l.Rejects {
		out, err := openOutput(l.rejectsPath(i), saved.Bytes)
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

func (l *ledger) outputs() []*output {
	if l.results == nil {
		return l.rejects
	}
	return append([]*output{l.results}, l.rejects...)
}

// begin empties the outputs. It waits for the first record, so that a mistyped flag costs no earlier rejects.
func (l *ledger) begin() (err error) {
	if l.begun {
		return nil
	}
	l.begun = true
	for _, out := range l.outputs() {
		err = cmp.Or(err, out.cut())
	}
	return err
}

// checkPaths keeps an output from emptying an input or another output.
func (l *ledger) checkPaths(paths ...string) error {
	for i, path := range paths {
		info, err := os.Stat(path)
		isInput := err == nil && slices.ContainsFunc(l.source.files, func(f inputFile) bool { return f.isRegular() && os.SameFile(f.info, info) })
		if isInput || slices.ContainsFunc(paths[:i], func(other string) bool { return sameFile(path, other) }) {
			return fmt.Errorf("%s would be overwritten: --results, --rejects, --checkpoint and the inputs must all be different files", path)
		}
	}
	return nil
}

func (l *ledger) add(record sourced, line resultLine) error {
	if err := l.begin(); err != nil {
		return err
	}
	if line.Outcome == unfinished {
		// The checkpoint stops here for good, so that a resumed run tries this record again.
		if err := l.save(); err != nil {
			return err
		}
	}
	l.Counts.add(line.Outcome)
	if l.command.Checkpoint != "" {
		l.Checksum = checksum(l.Checksum, record)
	}
	if l.results != nil {
		if err := writeJSON(l.results, line); err != nil {
			return err
		}
	}
	if line.Outcome == rejected && l.rejects != nil {
		if err := l.keep(record.Record); err != nil {
			return fmt.Errorf("--rejects: %w", err)
		}
	}
	if l.Counts.Read%l.command.CheckpointEvery == 0 {
		return l.save()
	}
	return nil
}

// keep writes a rejected record to the file for its kind of input.
func (l *ledger) keep(record *records.Record) error {
	at := slices.IndexFunc(l.Rejects, func(f rejectsFile) bool { return f.accepts(*record.Preamble) })
	if at < 0 {
		at = len(l.rejects)
		path := l.rejectsPath(at)
		if err := l.checkPaths(path, l.command.Results, l.command.Checkpoint); err != nil {
			return err
		}
		out, err := openOutput(path, 0)
		if err == nil {
			err = out.cut()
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
		if l.command.Input.Encoding != "" {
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
	path := l.command.Rejects
	if i == 0 {
		return path
	}
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), i+1, extension)
}

// save writes the checkpoint, after everything that it vouches for is on disk.
func (l *ledger) save() (err error) {
	if l.command.Checkpoint == "" || l.Counts.Unfinished > 0 {
		return nil
	}
	if l.results != nil {
		if l.ResultsBytes, err = l.results.sync(); err != nil {
			return err
		}
	}
	for i, out := range l.rejects {
		if l.Rejects[i].Bytes, err = out.sync(); err != nil {
			return err
		}
	}
	return l.write(l.command.Checkpoint)
}

func (l *ledger) close(finished bool) (err error) {
	if finished {
		err = l.begin()
	}
	err = cmp.Or(err, l.save())
	for _, out := range l.outputs() {
		err = cmp.Or(err, out.close())
	}
	if err == nil && finished && l.command.Checkpoint != "" {
		err = os.Remove(l.command.Checkpoint)
	}
	return err
}
