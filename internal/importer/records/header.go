package records

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// checkHeader refuses a guess at the header that would lose a row of data if it were wrong.
func checkHeader(rows []sampleRow, at int, named []string, hasNamed bool) error {
	header, below := rows[at], rows[at+1:]
	if at > 0 {
		above := rows[at-1]
		isFull := len(above.cells) == len(header.cells) && 2*filled(above.cells) > len(header.cells)
		if isFull && above.line == header.line-1 {
			return lineError(above.line, fmt.Errorf("this row could be a title, or data above the header; "+
				"to skip all that is above line %[1]d, use --header-line %[1]d", header.line))
		}
	}
	// If the flags name a column that the header lacks, the first record shows that, with a better message.
	if hasNamed || len(named) > 0 && len(below) > 0 || readsAsNames(header.cells, below) {
		return nil
	}
	return lineError(header.line, fmt.Errorf("%.80q could be the header or a row of data; if the file has no header, "+
		"name its --columns, and otherwise use --header-line %d", strings.Join(header.cells, ","), header.line))
}

// readsAsNames reports whether no cell of a row is a value, and one is plainly the name of its column.
func readsAsNames(cells []string, below []sampleRow) bool {
	if slices.ContainsFunc(cells, func(cell string) bool { return shapeOfCell(cell) == valueShape }) {
		return false
	}
	repeatsIt := func(row sampleRow) bool {
		return len(row.cells) >= len(cells) && slices.Equal(row.cells[:len(cells)], cells)
	}
	below = slices.DeleteFunc(slices.Clone(below), repeatsIt) // as in joined files
	for i, cell := range cells {
		var column []string
		for _, row := range below {
			if i < len(row.cells) && row.cells[i] != "" {
				column = append(column, row.cells[i])
			}
		}
		if isNameOf(cell, column) {
			return true
		}
	}
	return false
}

var usualName = regexp.MustCompile(`^(?i)\s*(\w*_)?(id|key|name|code|type|title|date|time|value|text|message|description)\s*$`)

// isNameOf reports whether a cell is more like a name than any cell below it.
func isNameOf(cell string, column []string) bool {
	if usualName.MatchString(cell) && !slices.Contains(column, cell) {
		return true
	}
	shape := shapeOfCell(cell)
	isAsLikely := func(other string) bool { return shapeOfCell(other) <= shape }
	return cell != "" && column != nil && !slices.ContainsFunc(column, isAsLikely)
}

// cellShape orders texts from the most like a column's name to the least.
type cellShape int

const (
	identifierShape cellShape = iota // unit_price
	wordsShape                       // Unit price
	codeShape                        // A17
	valueShape                       // -1.5, 2025-01-31, NULL
)

var (
	identifier   = regexp.MustCompile(`^[a-z_@][a-z_.]*$`)
	startOfValue = regexp.MustCompile(`^([-+.]?\d|(\\N|NULL|NA)$)`)
)

func shapeOfCell(cell string) cellShape {
	cell = strings.TrimSpace(cell)
	switch {
	case startOfValue.MatchString(cell):
		return valueShape
	case strings.ContainsFunc(cell, unicode.IsDigit):
		return codeShape
	case identifier.MatchString(cell):
		return identifierShape
	default:
		return wordsShape
	}
}
