package address

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// pattern is a date pattern like yyyy.MM.dd, as tokens.
type pattern []token

type token struct {
	layout string // Go's
	unit   string // empty for what is no part of a date's value
}

const (
	year   = "year"
	month  = "month"
	day    = "day"
	hour   = "hour"
	minute = "minute"

	minutesHint = "mm is minutes, and MM is the month"
)

var (
	tokenText = regexp.MustCompile(`'[^']*'|y+|Y+|M+|d+|H+|h+|m+|s+|S+|X+|E+|(?s:.)`)
	tokens    = map[string]token{
		"yyyy": {"2006", year}, "YYYY": {"2006", year}, "yy": {"06", year},
		"MMMM": {"January", month}, "MMM": {"Jan", month}, "MM": {"01", month}, "M": {"1", month},
		"dd": {"02", day}, "d": {"2", day},
		"HH": {"15", hour}, "H": {"15", hour}, "hh": {"03", hour}, "h": {"3", hour}, "mm": {"04", minute},
		"a": {"PM", ""}, "ss": {"05", ""}, "SSS": {"000", ""}, "SSSSSS": {"000000", ""}, "SSSSSSSSS": {"000000000", ""},
		"XXX": {"Z07:00", ""}, "XX": {"Z0700", ""}, "X": {"Z07", ""}, "Z": {"Z0700", ""}, "EEEE": {"Monday", ""}, "EEE": {"Mon", ""},
	}
)

func parsePattern(text string) (pattern, error) {
	var parsed pattern
	for _, part := range tokenText.FindAllString(text, -1) {
		next, known := tokens[part]
		if !known {
			next.layout, known = literal(part)
		}
		if !known {
			return nil, fmt.Errorf("%q in the date pattern %q is not supported; use yyyy, yy, MM, MMM, dd, HH, mm, ss, SSS and XXX", part, text)
		}
		parsed = append(parsed, next)
	}
	if len(parsed) == 0 {
		return nil, errors.New("the date pattern is empty")
	}
	return parsed, nil
}

// literal returns the text of a punctuation mark or a quotation, unless Go would take that for a token.
func literal(part string) (string, bool) {
	text := strings.Trim(part, "'")
	isLetter := text == part && strings.ContainsFunc(text, func(r rune) bool { return r < unicode.MaxASCII && unicode.IsLetter(r) })
	holdsToken := time.Date(1999, 11, 23, 0, 0, 0, 0, time.UTC).Format(text) != text || strings.ContainsAny(text, "0123456789")
	return text, text != "" && !isLetter && !holdsToken
}

func (p pattern) layout() string {
	var layout strings.Builder
	for _, token := range p {
		layout.WriteString(token.layout)
	}
	return layout.String()
}

func (p pattern) has(unit string) bool {
	return slices.ContainsFunc(p, func(t token) bool { return t.unit == unit })
}

// checkNoRepeats refuses a pattern like yyyy-MM-dd HH:MM, in which the minutes would overwrite the month.
func (p pattern) checkNoRepeats() error {
	seen := map[token]bool{}
	for _, token := range p {
		if seen[token] && (token.unit == month || token.unit == minute) {
			return fmt.Errorf("the pattern has the %s twice; %s", token.unit, minutesHint)
		}
		seen[token] = true
	}
	return nil
}

// checkSupplies refuses a pattern for reading that lacks what an index name is made from.
func (p pattern) checkSupplies(name pattern) error {
	switch {
	case name.has(year) && !p.has(year):
		return errors.New("the pattern has no year, and --index needs one")
	case name.has(month) && !p.has(month) && p.has(minute):
		return errors.New("the pattern has no month, and --index needs one; " + minutesHint)
	case name.has(month) && !p.has(month):
		return errors.New("the pattern has no month, and --index needs one")
	}
	return nil
}

// appendDate formats token by token, as Go would read "01_2" as one. Index names are in lower case.
func (p pattern) appendDate(name []byte, date time.Time) []byte {
	start := len(name)
	for _, token := range p {
		name = date.AppendFormat(name, token.layout)
	}
	for i := start; i < len(name); i++ {
		if 'A' <= name[i] && name[i] <= 'Z' {
			name[i] += 'a' - 'A'
		}
	}
	return name
}

// Layout returns the Go layout for a date pattern.
func Layout(text string) (string, error) {
	parsed, err := parsePattern(text)
	return parsed.layout(), err
}
