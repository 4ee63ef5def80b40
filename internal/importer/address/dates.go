package address

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ErrDate means that a field is not a date in the expected form.
var ErrDate = errors.New("cannot read a date")

// dateParser reads a field's text as a time.
type dateParser func(string) (time.Time, error)

// newDateParser also returns the format as a pattern, if it is one.
func newDateParser(format string) (dateParser, pattern, error) {
	switch format {
	case "":
		return new(PlainDates).Parse, nil, nil
	case "epoch_second":
		return func(text string) (time.Time, error) { return parseEpoch(text, time.Second) }, nil, nil
	case "epoch_millis":
		return func(text string) (time.Time, error) { return parseEpoch(text, time.Millisecond) }, nil, nil
	}
	tokens, err := parsePattern(format)
	if err == nil {
		err = tokens.checkNoRepeats()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("--date-format: %w", err)
	}
	// In a Go layout, an underscore before the day would be part of it.
	withoutUnderscores := strings.NewReplacer("_", "\x00").Replace
	layout := withoutUnderscores(tokens.layout())
	return func(text string) (time.Time, error) {
		parsed, err := time.Parse(layout, withoutUnderscores(text))
		if err != nil {
			return parsed, fmt.Errorf("it does not match --date-format %q", format)
		}
		return parsed, nil
	}, tokens, nil
}

// PlainDates reads the dates of one input, in the spellings that can mean only one time.
type PlainDates struct {
	layout string // the last that matched
	// epochVotes is the numbers that could only be epoch milliseconds, less those that could also be a date's digits.
	epochVotes int
}

// plainLayouts have a year of four digits, and either start with it or name the month.
// They take no zone name but UTC and GMT, because the others are not unique.
var plainLayouts = func() []string {
	times := []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "20060102T150405", "20060102 150405", "2/Jan/2006:15:04:05"}
	days := []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006",
		"Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday 2 January 2006", "Monday January 2 2006",
	}
	for _, day := range days {
		times = append(times, day+" 15:04:05", day+" 15:04", day+" 3:04:05 PM", day+" 3:04 PM")
	}
	var layouts []string
	for _, zone := range []string{"Z07:00", "", "Z0700", "Z07"} {
		for _, layout := range times {
			layouts = append(layouts, layout+zone)
		}
		layouts = append(layouts, "Mon Jan 2 15:04:05"+zone+" 2006")
	}
	return append(layouts, days...)
}()

var plainSpelling = strings.NewReplacer(
	" +0000 UTC", "Z", " UTC", "Z", " GMT", "Z", " Z", "Z", " +", "+", " -", "-", ", ", " ", " @ ", " ", "\u202f", " ", "\u00a0", " ")

// Parse reads one date.
func (d *PlainDates) Parse(text string) (time.Time, error) {
	if !strings.ContainsAny(text, ": ") {
		number, err := strconv.ParseFloat(text, 64)
		if err == nil {
			return d.parseNumber(text, number)
		}
	}
	text = strings.ToUpper(text)
	if strings.Contains(text, " ") || strings.Contains(text, "\u00a0") {
		text = plainSpelling.Replace(text)
	}
	if d.layout != "" {
		parsed, err := time.Parse(d.layout, text)
		if err == nil {
			return parsed, nil
		}
	}
	for _, layout := range plainLayouts {
		parsed, err := time.Parse(layout, text)
		if err == nil {
			d.layout = layout
			return parsed, nil
		}
	}
	return time.Time{}, errors.New("it is neither ISO 8601, epoch milliseconds nor another form with one meaning; give its form with --date-format, such as dd/MM/yyyy")
}

func (d *PlainDates) parseNumber(text string, number float64) (time.Time, error) {
	// Outside 1973 to 5138 a number is far likelier to be seconds, microseconds or yyyyMMdd.
	if number < 1e11 || number >= 1e14 {
		return time.Time{}, errors.New("it is no likely count of epoch milliseconds; say what it is with --date-format, such as epoch_second, epoch_millis or yyyyMMdd")
	}
	if number >= 1e12 && number < 1e13 && text[0] != '0' {
		return parseEpoch(text, time.Millisecond)
	}
	if isCompactTime(text) {
		d.epochVotes--
	} else {
		d.epochVotes++
	}
	if d.epochVotes < 0 {
		return time.Time{}, errors.New("it could be epoch milliseconds or the digits of a date; say which with --date-format, such as epoch_millis, yyyyMMddHHmmss or yyyyMMddHHmm")
	}
	return parseEpoch(text, time.Millisecond)
}

// compactLayouts start with the year, the day or the month.
var compactLayouts = []string{"20060102150405", "200601021504", "060102150405", "02012006150405", "020120061504", "01022006150405", "010220061504"}

func isCompactTime(text string) bool {
	const openEnd = 9999 // the year that databases use for "never"
	for _, layout := range compactLayouts {
		parsed, err := time.Parse(layout, text)
		year := parsed.Year()
		if err == nil && (year >= 1900 && year < 2100 || year == openEnd) {
			return true
		}
	}
	return false
}

func parseEpoch(text string, unit time.Duration) (time.Time, error) {
	const year1, year10000 = -62135596800e3, 253402300800e3
	number, err := strconv.ParseFloat(text, 64)
	millis := number * float64(unit/time.Millisecond)
	if err == nil && millis >= year1 && millis < year10000 {
		return time.UnixMilli(int64(millis)), nil
	}
	return time.Time{}, errors.New("it is not a count of the unit that --date-format names")
}
