package records

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
)

// tableReader turns the rows of CSV or TSV into objects of strings.
type tableReader struct {
	rows       rowReader
	options    Options
	header     []string // as written
	columns    []string
	named      int  // the columns up to the last that has a name
	spaced     bool // the header has a space after each delimiter
	toldSpaced bool
	preamble   *Preamble
}

func newTableReader(in *input, options Options) (*tableReader, error) {
	found, err := findLayout(in, options)
	if err != nil {
		return nil, err
	}
	r := &tableReader{rows: rowReader{in: in, delimiter: found.delimiter, quoting: options.Quoting}, options: options}
	for {
		row, cells, err := r.rows.next()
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
	r.header, r.preamble = cells, &Preamble{Format: CSV, Text: r.aboveHeader() + row.Text + "\n"}
	r.rows.width = len(cells)
	r.spaced = len(cells) > 1 && strings.Count(row.Text, string(r.rows.delimiter)+" ") == len(cells)-1
	recased := isRecased(cells, r.options.Columns)
	if recased {
		r.options.Announce("reading the header in lower case, as the flags spell it; to keep its case, spell them as it does")
	}
	seen := map[string]bool{}
	for i, cell := range cells {
		name := strings.TrimSpace(cell)
		if recased {
			name = strings.ToLower(name)
		}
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

// aboveHeader returns the lines that let the header be read again, with the same options.
func (r *tableReader) aboveHeader() string {
	lines := r.options.HeaderLine - 1
	if r.rows.delimiter == ',' || r.rows.delimiter == '\t' || lines == 0 {
		return strings.Repeat("\n", max(lines, 0))
	}
	return "sep=" + string(r.rows.delimiter) + strings.Repeat("\n", max(lines, 1))
}

var camelCase = regexp.MustCompile(`\p{Ll}\p{Lu}`)

// isRecased reports whether a header is the user's lower-case one in capitals. In camel case, the case means something.
func isRecased(header, named []string) bool {
	return !slices.ContainsFunc(header, camelCase.MatchString) && len(named) > 0 && !slices.ContainsFunc(named, func(name string) bool {
		return name != strings.ToLower(name) || slices.ContainsFunc(header, func(cell string) bool { return strings.TrimSpace(cell) == name })
	})
}

func (r *tableReader) next() (*Record, error) {
	for {
		record, cells, err := r.rows.next()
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
			record.Err = fmt.Errorf("the row has %d cells and the header names %d; a cell that holds %q must be quoted", len(cells), r.named, r.rows.delimiter)
		case len(cells) < r.named && !r.options.ShortRows:
			record.Err = fmt.Errorf("the row has %d cells and the header names %d; if the missing ones are the last and empty, use --short-rows", len(cells), r.named)
		default:
			record.Source = r.object(r.unspaced(record, cells))
		}
		return record, nil
	}
}

func (r *tableReader) repeatsHeader(cells []string) bool {
	return len(cells) > 1 && len(cells) == len(r.header) &&
		strings.TrimPrefix(cells[0], byteOrderMark) == r.header[0] && slices.Equal(cells[1:], r.header[1:])
}

// unspaced takes the space after each delimiter as part of it, if the header and the row both have them.
// A quoted cell needs none.
func (r *tableReader) unspaced(record *Record, cells []string) []string {
	delimiter := string(r.rows.delimiter)
	if !r.spaced || strings.Count(record.Text+" ", delimiter+" ")+strings.Count(record.Text, delimiter+`"`) < len(cells)-1 {
		return cells
	}
	if !r.toldSpaced {
		r.toldSpaced = true
		r.options.Announce("each delimiter has a space after it, which is left out of the cells")
	}
	for i := 1; i < len(cells); i++ {
		if !strings.Contains(record.Text, `"`+cells[i]) { // a quoted cell's space is its own
			cells[i] = strings.TrimPrefix(cells[i], " ")
		}
	}
	return cells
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
