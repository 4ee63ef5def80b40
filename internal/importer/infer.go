package importer

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/records"
)

// tableTypes learns what the columns of tables hold.
type tableTypes struct {
	config   Config
	messages *messages
	// The user's own form of dates, if the engine reads that pattern as Go does.
	dateFormat, dateLayout string
	told                   bool

	mu      sync.Mutex // the guard creates indices while the reader goes on
	columns map[string]*column
}

// column is what all of a column's cells have been so far. The engine must be able to parse each as it is.
type column struct {
	whole, number, boolean, date bool

	long        bool     // a whole number has more digits than a double keeps
	sampled     bool     // there are cells that have not been seen
	dateFormats []string // of the cells that were dates
}

var portablePattern = regexp.MustCompile(`^(yyyy|MM?|dd?|HH|mm|ss|[ ./:-])+$`)

func newTableTypes(config Config, messages *messages) (*tableTypes, error) {
	t := &tableTypes{config: config, messages: messages, columns: map[string]*column{}}
	if !portablePattern.MatchString(config.Address.DateFormat) {
		return t, nil
	}
	var err error
	t.dateFormat = config.Address.DateFormat
	t.dateLayout, err = address.Layout(t.dateFormat)
	return t, err
}

// observeFiles reads all the tables that can be read twice. The run proper reports what is wrong with them.
func (t *tableTypes) observeFiles(ctx context.Context, source *source) {
	for _, file := range source.files {
		if file.canReopen() {
			t.observeFile(ctx, file.name, source.options)
		}
	}
	t.announce()
}

func (t *tableTypes) observeFile(ctx context.Context, name string, options records.Options) {
	file, err := os.Open(name)
	if err != nil {
		return
	}
	defer file.Close()
	reader, err := records.NewReader(file, options)
	if err != nil {
		return
	}
	for ctx.Err() == nil {
		record, err := reader.Next()
		if err != nil {
			return
		}
		record.Close()
		if !isTable(record) {
			return
		}
		t.observe(record.Source, false)
	}
}

// observeStart takes the first rows of a table that is about to be sent.
func (t *tableTypes) observeStart(file inputFile, documents []string) {
	if t.config.Mapping != "" || t.config.InferTypes && file.canReopen() || !t.config.InferTypes && t.told {
		return
	}
	for _, document := range documents {
		t.observe(document, true)
	}
	t.announce()
}

func (t *tableTypes) observe(document string, sampled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, cell := range gjson.Parse(document).ForEach {
		c := t.columns[name.Str]
		if c == nil {
			c = &column{whole: true, number: true, boolean: true, date: true}
			t.columns[strings.Clone(name.Str)] = c
		}
		c.sampled = c.sampled || sampled
		c.boolean = c.boolean && (cell.Str == "true" || cell.Str == "false")
		if c.number {
			c.observeNumber(cell.Str)
		}
		if c.date || len(c.dateFormats) == 0 {
			c.observeDate(t.formatOf(cell.Str))
		}
	}
}

// decimal has no leading zero and no plus sign, as those mark codes and telephone numbers.
var decimal = regexp.MustCompile(`^-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?$`)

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

// properties returns the mappings of the columns that need one.
func (t *tableTypes) properties() map[string]fieldMapping {
	t.mu.Lock()
	defer t.mu.Unlock()
	properties := map[string]fieldMapping{}
	for name, c := range t.columns {
		mapping, needed := c.mapping()
		if needed && !t.isDropped(name) {
			properties[name] = mapping
		}
	}
	return properties
}

func (t *tableTypes) isDropped(name string) bool {
	return slices.Contains(allMetadata, name) || containsFold(t.config.Address.DropField, name)
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// announce shows the types or, without the flag, the numbers that will be text.
func (t *tableTypes) announce() {
	properties := t.properties()
	var typed, numbers []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		kind := properties[name].Type
		typed = append(typed, fmt.Sprintf("%q as %s", name, kind))
		if (kind == "long" || kind == "double") && !containsFold(t.config.Address.IDField, name) {
			numbers = append(numbers, strconv.Quote(name))
		}
	}
	switch {
	case t.config.InferTypes && typed != nil:
		t.messages.say(fmt.Sprintf("a new index maps %.2000s; the other columns are text", strings.Join(typed, ", ")))
	case !t.config.InferTypes && numbers != nil:
		t.told = true
		t.messages.say(fmt.Sprintf("cells are sent as strings, so a new index with no template maps the numbers in %.200s as text; "+
			"--infer-types maps them as numbers", strings.Join(numbers, ", ")))
	}
}
