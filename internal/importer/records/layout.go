package records

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// layout is one way to read the start of a table.
type layout struct {
	delimiter  byte
	headerLine int
	width      int
	named      bool    // the header has the columns that the user named
	fit        float64 // the share of later rows that are as wide as the header
	rowsBelow  int
	settled    bool  // a pipe need not be asked for more rows
	doubt      error // why the header may be the wrong row
	skipBytes  int   // of the line that names the delimiter
}

const usualDelimiters = ",;\t|"

var separatorLine = regexp.MustCompile(`^(?i)"?sep=([\t -~])"?[,;\t ]*\r?\n`)

// findLayout chooses the delimiter and the header line.
func findLayout(in *input, options Options) (layout, error) {
	delimiters := []byte(usualDelimiters)
	start := in.preview()
	if match := separatorLine.FindSubmatch(start.unread()); match != nil {
		delimiters = []byte{match[1][0]}
		start.skip(len(match[0]))
	}
	switch {
	case options.Delimiter != 0:
		delimiters = []byte{options.Delimiter}
	case options.Format == TSV:
		delimiters = []byte{'\t'}
	case len(options.Columns) == 1:
		delimiters = []byte{'\n'} // each line is one cell
	}
	layouts := make([]layout, len(delimiters))
	tooWide := false
	for i, delimiter := range delimiters {
		rows := sample(start.preview(), delimiter, options.Quoting)
		tooWide = tooWide || len(rows) > 0 && errors.Is(rows[0].err, errTooWide)
		layouts[i] = tryDelimiter(rows, options)
		layouts[i].delimiter, layouts[i].skipBytes = delimiter, start.start
	}
	slices.SortStableFunc(layouts, func(a, b layout) int { return slices.Compare(b.rank(), a.rank()) })
	best := layouts[0]
	if tooWide && best.width <= 1 { // any other delimiter makes that row one cell
		return layout{settled: true}, fmt.Errorf("header: %w", errTooWide)
	}
	if len(layouts) > 1 && best.width > 1 && slices.Equal(best.rank(), layouts[1].rank()) {
		return best, fmt.Errorf("the cells could be separated by %q or by %q; choose with --delimiter", best.delimiter, layouts[1].delimiter)
	}
	if best.headerLine == 0 && options.HeaderLine > 0 {
		return best, errors.New("--header-line names no row near the start of the file")
	}
	return best, best.doubt
}

func (l layout) rank() []float64 {
	flag := func(set bool) float64 {
		if set {
			return 1
		}
		return 0
	}
	return []float64{flag(l.named), flag(l.width > 1), l.fit, float64(l.width)}
}

type sampleRow struct {
	line  int
	cells []string
	err   error
}

const sampleRows = 200

func sample(in *input, delimiter byte, quoting Quoting) (rows []sampleRow) {
	reader := rowReader{in: in, delimiter: delimiter, quoting: quoting}
	for len(rows) < sampleRows {
		record, cells, err := reader.next()
		if err != nil {
			break
		}
		if record.Err != nil || filled(cells) > 0 {
			rows = append(rows, sampleRow{record.Line, cells, record.Err})
		}
	}
	return rows
}

// tryDelimiter finds the header among the rows that a delimiter gives.
func tryDelimiter(rows []sampleRow, options Options) layout {
	if options.Columns != nil && options.HeaderLine == 0 {
		fit := countAsWide(rows, len(options.Columns)) / float64(max(len(rows), 1))
		return layout{width: usualWidth(rows), named: fit > 0, fit: fit, settled: len(rows) > 0}
	}
	usual := usualWidth(rows)
	hasColumns := func(row sampleRow) bool {
		return len(options.Named) > 0 && !slices.ContainsFunc(options.Named, func(name string) bool { return !hasName(row.cells, name) })
	}
	// A title is narrower than the table, or padded to its width with empty cells.
	fillsTable := func(row sampleRow) bool { return len(row.cells) >= usual && 2*filled(row.cells) > usual }
	tests := []func(sampleRow) bool{
		func(row sampleRow) bool { return hasColumns(row) && fillsTable(row) },
		hasColumns,
		func(row sampleRow) bool {
			namesOnlyItsLast := usual > 0 && len(row.cells) == usual && row.cells[0] == "" && row.cells[usual-1] != ""
			return fillsTable(row) || namesOnlyItsLast
		},
		func(row sampleRow) bool { return row.cells != nil },
	}
	if options.HeaderLine > 0 {
		tests = []func(sampleRow) bool{func(row sampleRow) bool { return row.line == options.HeaderLine }}
	}
	for _, isHeader := range tests {
		at := slices.IndexFunc(rows, isHeader)
		if at < 0 {
			continue
		}
		if options.HeaderLine == 0 {
			at = firstVersion(rows, at)
		}
		header, below := rows[at], rows[at+1:]
		found := layout{headerLine: header.line, width: len(header.cells), named: hasColumns(header), rowsBelow: len(below)}
		found.fit = countAsWide(rows[at:], found.width) / float64(len(rows))
		// A column of one cell could still turn out to be the lines of a title.
		likely := len(options.Named) == 0 && found.width > 1 && len(below) > 0 && len(below[0].cells) == found.width
		certain := likely || found.named || options.HeaderLine > 0
		found.settled = certain && len(below) > 0 || len(rows) == sampleRows
		if options.HeaderLine == 0 {
			found.doubt = checkHeader(rows, at, options.Named, found.named)
		}
		return found
	}
	return layout{}
}

// firstVersion returns where the header rows[at] first appears, if it had fewer columns then.
// The rows between the two are data, and must not be skipped as a title.
func firstVersion(rows []sampleRow, at int) int {
	isNew := func(cell string) bool { return !slices.Contains(rows[at].cells, cell) }
	for i, row := range rows[:at] {
		width := len(row.cells)
		narrower := filled(row.cells) > 1 && width < len(rows[at].cells)
		if narrower && len(rows[i+1].cells) == width && !slices.ContainsFunc(row.cells, isNew) {
			return i
		}
	}
	return at
}

func countAsWide(rows []sampleRow, width int) (count float64) {
	for _, row := range rows {
		if len(row.cells) == width {
			count++
		}
	}
	return count
}

// usualWidth is that of most rows, without last cells that are empty in all of those.
func usualWidth(rows []sampleRow) (used int) {
	counts, usual := map[int]int{}, 0
	for _, row := range rows {
		width := len(row.cells)
		counts[width]++
		if counts[width] > counts[usual] || counts[width] == counts[usual] && width > usual {
			usual = width
		}
	}
	for _, row := range rows {
		for i, cell := range row.cells {
			if len(row.cells) == usual && strings.TrimSpace(cell) != "" {
				used = max(used, i+1)
			}
		}
	}
	return used
}

func filled(cells []string) (count int) {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			count++
		}
	}
	return count
}
