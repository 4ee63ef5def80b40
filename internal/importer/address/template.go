package address

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Template makes an index name from text with {field} and {field:yyyy.MM.dd} in it.
// It learns how its input spells dates, so it is not safe for concurrent use.
type Template struct {
	parts     []templatePart
	parseDate dateParser
}

// templatePart is text, and the field after it, if any.
type templatePart struct {
	text  string
	field string
	date  pattern
}

// ParseTemplate parses text. A date-math name, in angle brackets, is left to the engine.
func ParseTemplate(text, dateFormat string) (Template, error) {
	parseDate, format, err := newDateParser(dateFormat)
	if err != nil {
		return Template{}, err
	}
	parts, err := parseParts(text)
	if err != nil {
		return Template{}, fmt.Errorf("--index %q: %w", text, err)
	}
	var dates pattern
	for _, part := range parts {
		dates = append(dates, part.date...)
	}
	if dates.has(minute) && !dates.has(hour) {
		return Template{}, fmt.Errorf("--index %q has minutes and no hour; %s", text, minutesHint)
	}
	if format != nil {
		if err := format.checkSupplies(dates); err != nil {
			return Template{}, fmt.Errorf("--date-format %q: %w", dateFormat, err)
		}
	}
	return Template{parts: parts, parseDate: parseDate}, nil
}

func parseParts(text string) (parts []templatePart, err error) {
	if strings.HasPrefix(text, "<") {
		return []templatePart{{text: text}}, nil
	}
	for text != "" {
		before, rest, opened := strings.Cut(text, "{")
		inside, after, closed := strings.Cut(rest, "}")
		field, date, isDate := strings.Cut(inside, ":")
		part := templatePart{text: before, field: field}
		switch {
		case strings.Contains(before, "}"):
			err = errors.New("a } has no {")
		case opened && (!closed || field == "" || strings.Contains(inside, "{")):
			err = errors.New("each { needs a field name and a }")
		case isDate:
			part.date, err = parsePattern(date)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
		text = after
	}
	return parts, nil
}

// IsSet reports whether the template has any text.
func (t Template) IsSet() bool { return len(t.parts) > 0 }

// Fields returns the fields that the template reads.
func (t Template) Fields() (fields []string) {
	for _, part := range t.parts {
		if part.field != "" {
			fields = append(fields, part.field)
		}
	}
	return fields
}

// AppendName fills the template in. Dates are in UTC.
func (t Template) AppendName(name []byte, document Fields) ([]byte, error) {
	for _, part := range t.parts {
		name = append(name, part.text...)
		if part.field == "" {
			continue
		}
		value := document.Get(part.field)
		text, err := Scalar(part.field, value)
		if err != nil {
			return nil, err
		}
		if part.date == nil {
			if strings.Contains(text, "<") { // it would become date math
				return nil, fmt.Errorf("field %q holds \"<\", which an index name cannot", part.field)
			}
			name = append(name, text...)
			continue
		}
		var date time.Time
		if isMongoMillis(part.field, value) {
			date, err = parseEpoch(text, time.Millisecond)
		} else {
			date, err = t.parseDate(strings.TrimSpace(text))
		}
		if err != nil {
			return nil, fmt.Errorf("%w from %.40q in field %q: %w", ErrDate, text, part.field, err)
		}
		name = part.date.appendDate(name, date.UTC())
	}
	return name, nil
}
