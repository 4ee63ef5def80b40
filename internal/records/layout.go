package records

import (
	"bytes"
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
}

var separatorLine = regexp.MustCompile(`^(?i)"?sep=([\t -~])"?[,;\t ]*\r?\n`)

// findLayout chooses the delimiter and the header line.
func findLayout(in *input, options Options) (layout, error) {
	delimiters := []byte(",;\t|")
	if match := separatorLine.FindSubmatch(in.head()); match != nil {
		delimiters = []byte{match[1][0]}
		in.skip(len(match[0]))
	}
	switch {
	case options.Delimiter != 0:
		delimiters = []byte{options.Delimiter}
	case options.Format == TSV:
		delimiters = []byte{'\t'}
	}
	layouts := make([]layout, len(delimiters))
	for i, delimiter := range delimiters {
		layouts[i] = tryDelimiter(in, delimiter, options)
	}
	slices.SortStableFunc(layouts, func(a, b layout) int { return slices.Compare(b.rank(), a.rank()) })
	best := layouts[0]
	if len(layouts) > 1 && best.width > 1 && slices.Equal(best.rank(), layouts[1].rank()) {
		return best, fmt.Errorf("the cells could be separated by %q or by %q; choose with --delimiter", best.delimiter, layouts[1].delimiter)
	}
	if best.headerLine == 0 && options.HeaderLine > 0 {
		return best, errors.New("--header-line names no row near the start of the file")
	}
	return best, nil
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
}

func sample(in *input, delimiter byte, quoting Quoting) (rows []sampleRow) {
	const enough = 200
	head := in.head()
	if len(head) == headBytes {
		if last := bytes.LastIndexByte(head, '\n'); last > 0 {
			head = head[:last]
		}
	}
	copied := &input{source: bytes.NewReader(head), line: in.line, maxBytes: headBytes, text: &textDecoder{announce: func(string) {}}}
	for reader := (rowReader{in: copied, delimiter: delimiter, quoting: quoting}); len(rows) < enough; {
		record, cells, err := reader.next()
		if err != nil {
			break
		}
		if record.Err != nil || filled(cells) > 0 {
			rows = append(rows, sampleRow{record.Line, cells})
		}
	}
	return rows
}

func tryDelimiter(in *input, delimiter byte, options Options) layout {
	rows := sample(in, delimiter, options.Quoting)
	usual := usualWidth(rows)
	hasColumns := func(row sampleRow) bool {
		return len(options.Columns) > 0 && !slices.ContainsFunc(options.Columns, func(name string) bool {
			return !slices.ContainsFunc(row.cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
		})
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
		header := rows[at]
		found := layout{delimiter: delimiter, headerLine: header.line, width: len(header.cells), named: hasColumns(header)}
		for _, row := range rows[at:] {
			if len(row.cells) == found.width {
				found.fit++
			}
		}
		found.fit /= float64(len(rows))
		return found
	}
	return layout{delimiter: delimiter}
}

// usualWidth is that of most rows, without last cells that are empty in all of those.
func usualWidth(rows []sampleRow) (used int) {
	counts, usual := map[int]int{}, 0
	for _, row := range rows {
		width := len(row.cells)
		if counts[width]++; counts[width] > counts[usual] || counts[width] == counts[usual] && width > usual {
			usual = width
		}
	}
	for _, row := range rows {
		for len(row.cells) == usual && filled(row.cells[used:]) > 0 {
			used++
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
