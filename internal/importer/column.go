package importer

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/address"
)

// column is what all of a column's cells have been so far. The engine must be able to parse each as it is.
type column struct {
	whole, number, boolean, date bool

	long        bool     // a whole number has more digits than a double keeps
	sampled     bool     // there are cells that have not been seen
	dateFormats []string // of the cells that were dates
	lookalike   bool     // its first cell is what a person would take for a number or a boolean
	notNumber   string   // the first cell that the engine cannot parse as a number
}

// decimal has no leading zero and no plus sign, as those mark codes and telephone numbers.
var decimal = regexp.MustCompile(`^-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?$`)

var lookalike = regexp.MustCompile(`^(?i:true|false|[-−($€£ ]*\p{Nd}[\p{Nd}\pZ.,']*[-)%€]?)$`)

func (c *column) observeNumber(cell string) {
	const doubleDigits = 15
	c.number = decimal.MatchString(cell)
	if strings.ContainsAny(cell, ".eE") {
		c.whole = false
		return
	}
	_, err := strconv.ParseInt(cell, 10, 64)
	c.number = c.number && err == nil
	c.long = c.long || len(cell) > doubleDigits
}

func (c *column) observeDate(format string) {
	c.date = c.date && format != ""
	if format != "" && !slices.Contains(c.dateFormats, format) {
		c.dateFormats = append(c.dateFormats, format)
	}
}

const isoFormat = "strict_date_optional_time"

// yearFirst has groups for the separator in the day, the one before the time, the seconds, their fraction and the zone.
var yearFirst = regexp.MustCompile(`^\d{4}([-/])\d\d[-/]\d\d(?:([T ])\d\d:\d\d(:\d\d(?:\.(\d{1,9}))?)?(Z| UTC|[-+]\d\d(?::?\d\d)?)?)?$`)

var zonePatterns = map[int]string{len("Z"): "X", len("+01"): "X", len(" UTC"): " 'UTC'", len("+0100"): "XX", len("+01:00"): "XXX"}

// formatOf returns the engine's format for a cell, or nothing if it is not a date.
func (t *tableTypes) formatOf(cell string) string {
	if t.dateLayout != "" {
		date, err := time.Parse(t.dateLayout, cell)
		if err == nil && date.Format(t.dateLayout) == cell {
			return t.dateFormat
		}
	}
	match := yearFirst.FindStringSubmatch(cell)
	if match == nil {
		return ""
	}
	if _, err := new(address.PlainDates).Parse(cell); err != nil {
		return ""
	}
	inDay, beforeTime, seconds, fraction, zone := match[1], match[2], match[3], match[4], match[5]
	if inDay == "-" && beforeTime != " " && zone != " UTC" {
		return isoFormat
	}
	format := "yyyy" + inDay + "MM" + inDay + "dd"
	if beforeTime != "" {
		format += strings.ReplaceAll(beforeTime, "T", "'T'") + "HH:mm"
	}
	if seconds != "" {
		format += ":ss"
	}
	if fraction != "" {
		format += "." + strings.Repeat("S", len(fraction))
	}
	return format + zonePatterns[len(zone)]
}

// fieldMapping is one field of an index's mapping.
type fieldMapping struct {
	Type        string                  `json:"type"`
	Format      string                  `json:"format,omitempty"`
	IgnoreAbove int                     `json:"ignore_above,omitempty"`
	Fields      map[string]fieldMapping `json:"fields,omitempty"`
}

// mapping returns false for a column that is left to the engine.
func (c *column) mapping() (fieldMapping, bool) {
	switch {
	case c.date:
		// With ISO 8601 among its formats, the field takes the dates that queries use.
		formats := slices.DeleteFunc(slices.Clone(c.dateFormats), func(format string) bool { return format == isoFormat })
		return fieldMapping{Type: "date", Format: strings.Join(append(formats, isoFormat, "epoch_millis"), "||")}, true
	case c.boolean:
		return fieldMapping{Type: "boolean"}, true
	case c.number && c.whole && (c.long || !c.sampled): // a long would cut the fraction off an unseen cell
		return fieldMapping{Type: "long"}, true
	case c.number && !c.long:
		return fieldMapping{Type: "double"}, true
	case len(c.dateFormats) > 0: // the engine could take it for dates, by its first cell, and reject the others
		return fieldMapping{Type: "text", Fields: map[string]fieldMapping{"keyword": {Type: "keyword", IgnoreAbove: 256}}}, true
	}
	return fieldMapping{}, false
}
