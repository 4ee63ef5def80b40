package address

import (
	"fmt"
	"strings"
)

// Template makes an index name from text with {field} and {field:yyyy.MM.dd} in it.
type Template struct {
	parts     []templatePart
	parseDate dateParser
}

type templatePart struct {
	text    string
	field   string
	layouts []string // formatted one by one, as Go would read "01_2" as one token
}

// ParseTemplate parses text. A date-math name, in angle brackets, is left to the engine.
func ParseTemplate(text, dateFormat string) (t Template, err error) {
	if t.parseDate, err = newDateParser(dateFormat); err != nil {
		return t, err
	}
	if strings.HasPrefix(text, "<") {
		t.parts = []templatePart{{text: text}}
		return t, nil
	}
	for rest := text; rest != ""; {
		var part templatePart
		var opened bool
		if part.text, rest, opened = strings.Cut(rest, "{"); opened {
			inside, after, closed := strings.Cut(rest, "}")
			field, pattern, isDate := strings.Cut(inside, ":")
			if !closed || field == "" || strings.Contains(inside, "{") {
				return t, fmt.Errorf("--index %q: each { needs a field name and a }", text)
			}
			if part.field, rest = field, after; isDate {
				if part.layouts, err = dateParts(pattern); err != nil {
					return t, fmt.Errorf("--index: %w", err)
				}
			}
		}
		if strings.Contains(part.text, "}") {
			return t, fmt.Errorf("--index %q: a } has no {", text)
		}
		t.parts = append(t.parts, part)
	}
	return t, nil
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

// Name fills the template in. Dates are in UTC.
func (t Template) Name(document Fields) (string, error) {
	if len(t.parts) == 1 && t.parts[0].field == "" {
		return t.parts[0].text, nil
	}
	var name []byte
	for _, part := range t.parts {
		if name = append(name, part.text...); part.field == "" {
			continue
		}
		value, err := document.Text(part.field)
		if err != nil {
			return "", err
		}
		if part.layouts == nil {
			if strings.Contains(value, "<") { // it would become date math
				return "", fmt.Errorf("field %q holds \"<\", which an index name cannot", part.field)
			}
			name = append(name, value...)
			continue
		}
		date, err := t.parseDate(strings.TrimSpace(value))
		if err != nil {
			return "", fmt.Errorf("%w from %.40q in field %q: %w", ErrDate, value, part.field, err)
		}
		for _, layout := range part.layouts {
			name = append(name, strings.ToLower(date.UTC().Format(layout))...)
		}
	}
	return string(name), nil
}
