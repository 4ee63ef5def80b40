package records

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
)

// tableReader turns the rows of CSV or TSV into objects of strings.
type tableReader struct {
	in        *input
	options   Options
	delimiter byte
	header    []string // as written
	columns   []string
	named     int // the columns up to the last that has a name
	preamble  *Preamble
}

func newTableReader(in *input, options Options) (*tableReader, error) {
	found, err := findLayout(in, options)
	if err != nil {
		return nil, err
	}
	r := &tableReader{in: in, options: options, delimiter: found.delimiter}
	for {
		row, cells, err := nextRow(in, r.delimiter)
		if errors.Is(err, io.EOF) {
			return r, nil
		}
		if err != nil {
			return nil, err
		}
		row.Close()
		switch blank := row.Err == nil && filled(cells) == 0; {
		case blank:
		case row.Line < found.headerLine:
			options.Announce(fmt.Sprintf("skipping line %d as a title: %.60q; --header-line overrides that", row.Line, row.Text))
		case row.Err != nil:
			return nil, lineError(row.Line, fmt.Errorf("header: %w", row.Err))
		default:
			return r, r.setHeader(row, cells)
		}
	}
}

func (r *tableReader) setHeader(row *Record, cells []string) error {
	r.header, r.preamble = cells, &Preamble{Format: CSV, Text: row.Text + "\n"}
	if r.delimiter != ',' && r.delimiter != '\t' {
		r.preamble.Text = "sep=" + string(r.delimiter) + "\n" + r.preamble.Text
	}
	seen := map[string]bool{}
	for i, cell := range cells {
		name := strings.TrimSpace(cell)
		if name != "" {
			r.named = i + 1
		} else {
			name = fmt.Sprintf("column_%d", i+1)
		}
		if seen[name] {
			return lineError(row.Line, fmt.Errorf("the header has two columns named %q; rename one, or name the real header with --header-line", name))
		}
		seen[name], r.columns = true, append(r.columns, name)
	}
	for i, cell := range cells[:r.named] {
		if strings.TrimSpace(cell) == "" {
			r.options.Announce(fmt.Sprintf("column %d has no name; calling it %s", i+1, r.columns[i]))
		}
	}
	return nil
}

func (r *tableReader) next() (*Record, error) {
	for {
		record, cells, err := nextRow(r.in, r.delimiter)
		if err != nil {
			return nil, err
		}
		record.Preamble = r.preamble
		switch {
		case record.Err != nil:
		case filled(cells) == 0, strings.TrimSpace(record.Text) == "\x1a": // DOS's end-of-file mark
			continue
		case r.repeatsHeader(cells):
			r.options.Announce(fmt.Sprintf("skipping line %d, which repeats the header", record.Line))
			continue
		case len(cells) > r.named && filled(cells[r.named:]) > 0:
			record.Err = fmt.Errorf("the row has %d cells and the header names %d; a cell that holds %q must be quoted", len(cells), r.named, r.delimiter)
		case len(cells) < r.named && !r.options.ShortRows:
			record.Err = fmt.Errorf("the row has %d cells and the header names %d; if the missing ones are the last and empty, use --short-rows", len(cells), r.named)
		default:
			record.Source = r.object(cells)
		}
		return record, nil
	}
}

func (r *tableReader) repeatsHeader(cells []string) bool {
	return len(cells) > 1 && len(cells) == len(r.header) &&
		strings.TrimPrefix(cells[0], byteOrderMark) == r.header[0] && slices.Equal(cells[1:], r.header[1:])
}

func (r *tableReader) object(cells []string) string {
	object := []byte{'{'}
	for i, cell := range cells[:min(len(cells), r.named)] {
		if cell == "" {
			continue
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = es.AppendString(append(es.AppendString(object, r.columns[i]), ':'), cell)
	}
	return string(append(object, '}'))
}
