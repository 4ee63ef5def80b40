package records

import (
	"cmp"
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
	headerLine int  // 0 if the file has no header
	toldUsed   bool // that a cell after the named columns is not empty
	preamble   *Preamble
	scratch    []byte
}

func newTableReader(in *input, found layout, options Options) (*tableReader, error) {
	in.skip(found.skipBytes)
	r := &tableReader{rows: rowReader{in: in, delimiter: found.delimiter, quoting: options.Quoting}, options: options}
	if options.Columns != nil && options.HeaderLine == 0 {
		r.header, r.preamble = options.Columns, &Preamble{Format: CSV, Text: r.aboveHeader()}
		r.nameColumns(options.Columns)
		return r, nil
	}
	for {
		row, cells, err := r.rows.next()
		if errors.Is(err, io.EOF) {
			return r, nil
		}
		if err != nil {
			return nil, err
		}
		row.Close()
		switch {
		case row.Err == nil && filled(cells) == 0:
		case row.Line < found.headerLine:
			options.Announce(fmt.Sprintf("skipping line %d as a title: %.60q; --header-line overrides that", row.Line, row.Text))
		case row.Err != nil:
			return nil, lineError(row.Line, fmt.Errorf("header: %w", row.Err))
		default:
			r.setHeader(row, cells)
			return r, nil
		}
	}
}

func (r *tableReader) setHeader(row *Record, cells []string) {
	r.header, r.preamble = cells, &Preamble{Format: CSV, Text: r.aboveHeader() + row.Text + "\n"}
	r.headerLine = row.Line
	r.spaced = len(cells) > 1 && strings.Count(row.Text, string(r.rows.delimiter)+" ") == len(cells)-1
	switch {
	case r.options.Columns != nil:
		cells = r.options.Columns
	case isRecased(cells, r.options.Named):
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i] = strings.ToLower(cells[i])
		}
		if !slices.Equal(cells, r.header) {
			r.options.Announce("reading the header in lower case, as the flags spell it; to keep its case, spell them as it does")
		}
	}
	r.nameColumns(cells)
}

// hasName reports whether cells have a name, in any letter case.
func hasName(cells []string, name string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
}

// nameColumns gives each column a name of its own.
func (r *tableReader) nameColumns(cells []string) {
	r.rows.width = len(cells)
	written := map[string]bool{}
	for i, cell := range cells {
		name := strings.TrimSpace(cell)
		written[name] = true
		if name != "" {
			r.named = i + 1
		}
	}
	uses := map[string]int{}
	for i, cell := range cells {
		given := strings.TrimSpace(cell)
		base := cmp.Or(given, fmt.Sprintf("column_%d", i+1))
		name := base
		for uses[name] > 0 || name != given && written[name] {
			uses[base] = max(uses[base], 1) + 1
			name = fmt.Sprintf("%s_%d", base, uses[base])
		}
		uses[name]++
		r.columns = append(r.columns, name)
		switch {
		case given == "" && i < r.named:
			r.options.Announce(fmt.Sprintf("column %d has no name; calling it %s", i+1, name))
		case given != "" && name != given:
			r.options.Announce(fmt.Sprintf("column %d repeats the name %.60q; calling it %.60q", i+1, given, name))
		}
	}
	r.preamble.Columns = r.columns
}

// aboveHeader returns the lines that let the header be read again, with the same options.
func (r *tableReader) aboveHeader() string {
	lines := r.options.HeaderLine - 1
	if strings.IndexByte(",\t\n", r.rows.delimiter) >= 0 || lines == 0 {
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
		case r.repeatsHeader(record, cells):
			r.options.Announce(fmt.Sprintf("skipping line %d, which repeats the header", record.Line))
			continue
		case !r.options.AsWritten && r.isDecoration(record):
			r.options.Announce(fmt.Sprintf("skipping line %d, which is no data: %.60q", record.Line, record.Text))
			continue
		case r.options.HeaderLine == 0 && r.reordersHeader(cells):
			return nil, lineError(record.Line, errReordered)
		case len(cells) > len(r.columns) && filled(cells[r.named:]) > 0:
			record.Err = fmt.Errorf("the row has %d cells and the header names %d; a cell that holds %q must be quoted", len(cells), r.named, r.rows.delimiter)
		case len(cells) < r.named && !r.options.ShortRows:
			record.Err = fmt.Errorf("the row has %d cells and the header names %d; if the missing ones are the last and empty, use --short-rows", len(cells), r.named)
		case !r.options.AsWritten && isTotals(cells):
			record.Err = errors.New("this looks like a row of totals; if it is a record, use --as-written")
		default:
			r.fill(record, r.unspaced(record, cells))
		}
		return record, nil
	}
}

var (
	ruler    = regexp.MustCompile(`^-+([ ,;|+\t]+-+)*\s*$`)
	rowCount = regexp.MustCompile(`^\(\d+ (rows?|row\(s\))( affected)?\)\s*$`)
)

// isDecoration recognises what a database's shell prints around the rows: dashes under the header, and a count.
func (r *tableReader) isDecoration(row *Record) bool {
	switch {
	case r.headerLine == 0:
		return false
	case row.Line == r.headerLine+1 && strings.Contains(row.Text, "--"):
		return ruler.MatchString(row.Text)
	}
	return row.Text[0] == '(' && rowCount.MatchString(row.Text)
}

var totalsLabels = []string{
	"total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "итого", "合计", "合計",
}

func isTotals(cells []string) bool {
	for _, cell := range cells {
		if label := strings.Trim(cell, " :"); label != "" {
			return hasName(totalsLabels, label)
		}
	}
	return false
}

// repeatsHeader reports whether a row is the header, or the sep= line above it, of a file that was joined to this one.
func (r *tableReader) repeatsHeader(record *Record, cells []string) bool {
	isSeparatorLine := strings.HasPrefix(record.Text, "sep=") && record.Text[len("sep="):] == string(r.rows.delimiter)
	return isSeparatorLine || len(cells) > 1 && slices.Equal(cells, r.header)
}

var errReordered = errors.New("this looks like a header with the columns in another order; " +
	"import joined files one by one or, if it is data, name the only header with --header-line")

func (r *tableReader) reordersHeader(cells []string) bool {
	if len(cells) < 2 || len(cells) != len(r.header) || !slices.Contains(r.header, cells[0]) {
		return false
	}
	return slices.Equal(slices.Sorted(slices.Values(cells)), slices.Sorted(slices.Values(r.header)))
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

// outgrows reports whether a cell, as a JSON string, needs more than some bytes.
func outgrows(cell string, room int) bool {
	const escapeBytes = len(`\u0000`)
	if len(cell)*escapeBytes <= room {
		return false
	}
	for _, c := range []byte(cell) {
		room--
		if c < ' ' {
			room -= escapeBytes - 1
		}
	}
	return room < 0
}

// fill makes a row's cells its record's document.
func (r *tableReader) fill(record *Record, cells []string) {
	object := r.scratch[:0]
	object = append(object, '{')
	for i, cell := range cells {
		if cell == "" || i >= r.named && strings.TrimSpace(cell) == "" {
			continue
		}
		if i >= r.named && !r.toldUsed {
			r.toldUsed = true
			r.options.Announce(fmt.Sprintf("column %d has no name; calling it %s", i+1, r.columns[i]))
		}
		if (cell == `\N` || cell == "NULL") && !slices.Contains(r.rows.quoted, i) {
			record.Nulls = append(record.Nulls, r.columns[i])
		}
		if outgrows(cell, 2*r.options.MaxBytes-len(object)) { // names and escapes can make a document many times its row
			record.Err = r.rows.in.tooLarge()
			return
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = es.AppendString(append(es.AppendString(object, r.columns[i]), ':'), cell)
	}
	object = append(object, '}')
	r.scratch = object
	record.Source = r.rows.in.keep(object)
}
