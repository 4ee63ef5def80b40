package importer

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/importer/outfile"
	"github.com/createonce/createonce/internal/importer/records"
)

// rejects keeps rejected records, in one file for each kind of input. It never writes to a file that
// holds something else, such as the rejects of an earlier run.
type rejects struct {
	config Config
	notify func(string)
	path   string // of the first file; without --rejects, empty until a record needs it
	files  []*rejectsFile
}

// rejectsFile is one of the run's own files. It is part of the checkpoint.
type rejectsFile struct {
	Number int            `json:"number"` // see rejects.pathOf
	Format records.Format `json:"format"`
	Header string         `json:"header,omitempty"`
	Bytes  int64          `json:"bytes"`

	out *outfile.File
}

func (f *rejectsFile) accepts(p *records.Preamble) bool {
	// Damaged JSON before the first valid record is of no one shape.
	anyJSON := f.Format == records.Auto || p.Format == records.Auto
	return f.Header == p.Text && (f.Format == p.Format || anyJSON)
}

// resume takes up the files of an interrupted run, where its checkpoint left them.
func (r *rejects) resume(saved []*rejectsFile) (err error) {
	for _, file := range saved {
		file.out, err = outfile.Open(r.pathOf(file.Number), file.Bytes)
		if err != nil {
			return err
		}
		err = file.out.Cut()
		if file.Bytes > 0 {
			r.files = append(r.files, file)
		} else { // it is free again
			err = errors.Join(err, file.out.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pathOf is the user's path, and then rejects.2.csv and so on.
func (r *rejects) pathOf(number int) string {
	if number == 1 {
		return r.path
	}
	extension := filepath.Ext(r.path)
	return fmt.Sprintf("%s.%d%s", strings.TrimSuffix(r.path, extension), number, extension)
}

func (r *rejects) keep(record *records.Record) error {
	file, err := r.fileFor(record.Preamble)
	if err != nil {
		return err
	}
	if file.Format == records.Auto {
		file.Format = record.Preamble.Format
	}
	_, _ = file.out.WriteString(record.Text) // a bufio.Writer repeats its first error
	if record.Overflow != nil {
		if _, err := io.Copy(file.out, io.NewSectionReader(record.Overflow, 0, math.MaxInt64)); err != nil {
			return err
		}
	}
	return file.out.WriteByte('\n')
}

func (r *rejects) fileFor(preamble *records.Preamble) (*rejectsFile, error) {
	for _, file := range r.files {
		if file.accepts(preamble) {
			return file, nil
		}
	}
	file, err := r.openFree()
	if err != nil {
		return nil, err
	}
	r.files = append(r.files, file)
	if path := r.pathOf(file.Number); path != r.config.Rejects {
		r.notify("keeping rejected records in " + path)
	}
	if r.config.Input.Encoding != "" {
		_, _ = file.out.WriteString("\ufeff") // the file is UTF-8, and this outranks the flag
	}
	file.Format, file.Header = preamble.Format, preamble.Text
	_, err = file.out.WriteString(preamble.Text)
	return file, err
}

// openFree opens the first of the numbered files that is neither in use nor holds anything.
func (r *rejects) openFree() (*rejectsFile, error) {
	if r.path == "" {
		folder, err := os.MkdirTemp("", "createonce-")
		if err != nil {
			return nil, err
		}
		r.path = filepath.Join(folder, "rejects")
	}
	for number := 1; ; number++ {
		path := r.pathOf(number)
		inUse := slices.ContainsFunc(r.files, func(file *rejectsFile) bool { return file.Number == number })
		if inUse || outfile.HoldsData(path) || outfile.Same(path, r.config.Results) || outfile.Same(path, r.config.Checkpoint) {
			continue
		}
		out, err := outfile.Open(path, 0)
		return &rejectsFile{Number: number, out: out}, err
	}
}
