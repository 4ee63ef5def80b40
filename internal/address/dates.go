package address

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ErrDate means that a field is not a date in the expected form.
var ErrDate = errors.New("cannot read a date")

// dateParser reads a field's text as a time.
type dateParser func(string) (time.Time, error)

func newDateParser(format string) (dateParser, error) {
	switch format {
	case "":
		return parseUnambiguous, nil
	case "epoch_second":
		return func(text string) (time.Time, error) { return parseEpoch(text, time.Second) }, nil
	case "epoch_millis":
		return func(text string) (time.Time, error) { return parseEpoch(text, time.Millisecond) }, nil
	}
	parts, err := dateParts(format)
	if err != nil {
		return nil, fmt.Errorf("--date-format: %w", err)
	}
	// In a Go layout, an underscore before the day would be part of it.
	withoutUnderscores := strings.NewReplacer("_", "\x00").Replace
	layout := withoutUnderscores(strings.Join(parts, ""))
	return func(text string) (time.Time, error) {
		parsed, err := time.Parse(layout, withoutUnderscores(text))
		if err != nil {
			return parsed, fmt.Errorf("it does not match --date-format %q", format)
		}
		return parsed, nil
	}, nil
}

var isoLayouts = func() (layouts []string) {
	for _, clock := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "20060102T150405"} {
		for _, zone := range []string{"Z07:00", "", "Z0700", "Z07"} {
			layouts = append(layouts, clock+zone)
		}
	}
	return append(layouts, time.DateOnly)
}()

func parseUnambiguous(text string) (time.Time, error) {
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		// Outside 1973 to 5138 a number is far likelier to be seconds, microseconds or yyyyMMdd.
		if number < 1e11 || number >= 1e14 {
			return time.Time{}, errors.New("it is no likely count of epoch milliseconds; say what it is with --date-format, such as epoch_second, epoch_millis or yyyyMMdd")
		}
		return parseEpoch(text, time.Millisecond)
	}
	iso := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range isoLayouts {
		if parsed, err := time.Parse(layout, iso); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errors.New("it is neither ISO 8601 nor epoch milliseconds; give its form with --date-format, such as dd/MM/yyyy")
}

func parseEpoch(text string, unit time.Duration) (time.Time, error) {
	const year1, year10000 = -62135596800e3, 253402300800e3
	number, err := strconv.ParseFloat(text, 64)
	if millis := number * float64(unit/time.Millisecond); err == nil && millis >= year1 && millis < year10000 {
		return time.UnixMilli(int64(millis)), nil
	}
	return time.Time{}, errors.New("it is not a count of the unit that --date-format names")
}

var (
	dateToken = regexp.MustCompile(`'[^']*'|y+|Y+|M+|d+|H+|h+|m+|s+|S+|X+|E+|[A-Za-z0-9]|[^A-Za-z0-9]`)
	goTokens  = map[string]string{
		"yyyy": "2006", "YYYY": "2006", "yy": "06", "MMMM": "January", "MMM": "Jan", "MM": "01", "M": "1", "dd": "02", "d": "2",
		"HH": "15", "H": "15", "hh": "03", "h": "3", "a": "PM", "mm": "04", "ss": "05", "SSS": "000", "SSSSSS": "000000",
		"XXX": "Z07:00", "XX": "Z0700", "X": "Z07", "Z": "Z0700", "EEEE": "Monday", "EEE": "Mon", "'T'": "T", "'Z'": "Z",
	}
)

// dateParts splits a pattern like yyyy.MM.dd into Go layouts, one for each token.
func dateParts(pattern string) ([]string, error) {
	parts := dateToken.FindAllString(pattern, -1)
	for i, token := range parts {
		if layout, ok := goTokens[token]; ok {
			parts[i] = layout
		} else if !strings.ContainsAny(token, " .,:/-_+[]") || len(token) > 1 {
			return nil, fmt.Errorf("%q in the date pattern %q is not supported; use yyyy, yy, MM, MMM, dd, HH, mm, ss, SSS and XXX", token, pattern)
		}
	}
	if len(parts) == 0 {
		return nil, errors.New("the date pattern is empty")
	}
	return parts, nil
}
