package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// missingValues are what programs write into a table where they have no value.
var missingValues = []string{`\N`, "NULL", "null", "(null)", "NaN", "nan", "None", "undefined", "N/A", "n/a", "<NA>"}

var (
	spreadsheetError = regexp.MustCompile(`^#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|##+)$`)
	// scientific is how a spreadsheet writes a number that is too long for its cell.
	scientific = regexp.MustCompile(`^-?\d(?:[.,](\d+))?[Ee]\+(\d{2,3})$`)
	// wholeAsFloat is how pandas writes the whole numbers of a column that has a gap.
	wholeAsFloat = regexp.MustCompile(`^-?\d+\.0$`)
)

// checkUndamaged refuses a value that would give different records one ID, or one record two.
func checkUndamaged(field, value string, inTable bool) error {
	damage := damageOf(value, inTable)
	if damage == "" {
		return nil
	}
	return fmt.Errorf("field %q holds %.40q, which %s; --as-written takes it as the ID", field, value, damage)
}

func damageOf(value string, inTable bool) string {
	trimmed := strings.TrimSpace(value)
	switch {
	case trimmed == "":
		return "is blank"
	case inTable && slices.Contains(missingValues, trimmed):
		return "stands for a missing value"
	case trimmed[0] == '#' && spreadsheetError.MatchString(trimmed):
		return "is a spreadsheet's error, and stands for a missing value"
	case isRounded(trimmed):
		return "a spreadsheet has rounded"
	case strings.HasSuffix(trimmed, ".0") && wholeAsFloat.MatchString(trimmed):
		return "is a whole number written as a decimal"
	case trimmed != value:
		return "has spaces around it"
	}
	return ""
}

func isRounded(value string) bool {
	if !strings.Contains(value, "+") {
		return false
	}
	match := scientific.FindStringSubmatch(value)
	if match == nil {
		return false
	}
	const shortestRounded = 11 // a spreadsheet shows smaller numbers in full
	exponent, _ := strconv.Atoi(match[2])
	return exponent >= shortestRounded && exponent > len(match[1])
}
