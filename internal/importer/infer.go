package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// sample is the start of an input, as it will be sent.
type sample struct {
	documents []sampled
	columns   []string // nil for JSON
	isWhole   bool     // the input has no more
}

type sampled struct {
	line int
	body string
}

// What an inference keeps to. The first is the engine's default limit for an index.
const (
	mostFields  = 1000
	longestPath = 255
)

// inference is what a sample shows of its fields.
type inference struct {
	sample
	dates  dateSpellings
	fields map[string]*evidence
}

// evidence is what the values of one field have in common.
type evidence struct {
	fitting    fieldTypes // those in which the engine can keep every value, as it is written
	odd        sampled    // the value that left no fitting type
	jsonNumber bool       // the first value is one, so the field is meant for numbers
	manyDigits bool       // a value has more than doubleDigits
	hasGaps    bool       // a value is a placeholder
	hasDates   bool

	values, lookalikes int
}

func infer(s sample, dateFormat string) *inference {
	in := &inference{sample: s, dates: newDateSpellings(dateFormat), fields: map[string]*evidence{}}
	for _, document := range s.documents {
		eachValue(gjson.Parse(document.body), nil, func(path []byte, text string, kind gjson.Type) bool {
			in.observe(path, sampled{document.line, text}, kind)
			return true
		})
	}
	return in
}

// lookalike is what a person would take for a number, a date or a boolean.
var lookalike = regexp.MustCompile(`^(?i:true|false|[-−($€£ ]*\p{Nd}[\p{Nd}\pZ.,'/:-]*[-)%€]?( \pL{1,3})?)$`)

var digits = regexp.MustCompile(`^[-+.]*\d[-+.\deE]*$`)

func (in *inference) observe(path []byte, value sampled, kind gjson.Type) {
	if len(path) > longestPath || kind == gjson.True || kind == gjson.False {
		return
	}
	field := in.fields[string(path)]
	if field == nil && len(in.fields) < mostFields {
		field = &evidence{fitting: allTypes, jsonNumber: kind == gjson.Number}
		in.fields[string(path)] = field
	}
	text := value.body
	if field == nil || field.jsonNumber && !digits.MatchString(text) { // the engine rejects such a record
		return
	}
	fitting := typesOfNumber(text)
	switch {
	case fitting != 0:
		field.manyDigits = field.manyDigits || len(text) > doubleDigits
	case text == "true", text == "false":
		fitting = booleanType
	case isPlaceholder(text):
		fitting, field.hasGaps = numberTypes, true
	case in.dates.isDate(text):
		fitting, field.hasDates = dateType, true
	}
	if !isPlaceholder(text) {
		field.values++
		if fitting != 0 || lookalike.MatchString(text) {
			field.lookalikes++
		}
	}
	if in.columns == nil && !field.jsonNumber {
		fitting &= dateType // JSON has numbers and booleans of its own, so a field of strings is neither
	}
	if field.fitting != 0 && field.fitting&fitting == 0 {
		field.odd = value
	}
	field.fitting &= fitting
}

// mapping returns a field's mapping, whose type is empty if the engine would choose text by itself.
func (in *inference) mapping(e *evidence) fieldMapping {
	switch {
	case e.values == 0:
		return fieldMapping{}
	case e.fitting&dateType != 0:
		return fieldMapping{Type: "date", Format: in.dates.format}
	case e.fitting&booleanType != 0:
		return fieldMapping{Type: "boolean"}
	case e.fitting&longType != 0 && e.manyDigits:
		return fieldMapping{Type: "long", IgnoreMalformed: e.hasGaps}
	case e.fitting&doubleType != 0: // also for whole numbers, as a long would cut a later fraction
		return fieldMapping{Type: "double", IgnoreMalformed: e.hasGaps}
	case e.jsonNumber, e.hasDates: // the engine would go by the first value, and reject the others
		return fieldMapping{Type: "text", Fields: map[string]fieldMapping{"keyword": {Type: "keyword", IgnoreAbove: 256}}}
	}
	return fieldMapping{}
}

// rules returns the inferred types, in the form that a new index is given.
func (in *inference) rules() []typeRule {
	var rules []typeRule
	for _, path := range slices.Sorted(maps.Keys(in.fields)) {
		field := in.fields[path]
		mapping := in.mapping(field)
		isCaughtBelow := field.jsonNumber && mapping.Type == "double"
		if mapping.Type != "" && !isCaughtBelow {
			rules = append(rules, fieldRule(path, mapping))
		}
	}
	return append(rules, jsonNumberRules...)
}

// notices say which types were chosen, and why a field is text although the user may expect otherwise.
func (in *inference) notices(flags Address) (notices []string) {
	var typed []string
	for _, path := range slices.Sorted(maps.Keys(in.fields)) {
		field := in.fields[path]
		switch kind := in.mapping(field).Type; {
		case kind != "" && kind != "text":
			typed = append(typed, fmt.Sprintf("%q as %s", path, kind))
		case 2*field.lookalikes > field.values && !slices.Contains(flags.IDField, path):
			notices = append(notices, fmt.Sprintf("field %q stays text, because line %d holds %.40q, %s",
				path, field.odd.line, field.odd.body, in.whyText(field)))
		}
	}
	for _, column := range in.columns {
		if !in.isWhole && in.fields[column] == nil && len(in.fields) < mostFields && !slices.Contains(flags.DropField, column) {
			notices = append(notices, fmt.Sprintf("column %.60q is empty in the sample, so numbers in it will be text; --mapping gives it a type", column))
		}
	}
	if typed != nil {
		notices = slices.Insert(notices, 0, fmt.Sprintf("a new index maps %.2000s, unless a template says otherwise", strings.Join(typed, ", ")))
	}
	return notices
}

var (
	leadingZero   = regexp.MustCompile(`^0\d+$`)
	groupedNumber = regexp.MustCompile(`^-?\d+([,.'\pZ]\d{3})*([,.]\d+)?$`)
	numericDate   = regexp.MustCompile(`^\d\d?[./-]\d\d?[./-]\d{2,4}\b`)
)

func (in *inference) whyText(field *evidence) string {
	switch text := field.odd.body; {
	case in.columns == nil && !field.jsonNumber && !field.hasDates && decimal.MatchString(text):
		return "which is a JSON string and not a number"
	case decimal.MatchString(text):
		return "which does not fit one type with the values before it"
	case leadingZero.MatchString(text):
		return "whose zeros a number would lose"
	case groupedNumber.MatchString(text):
		return "and the engine reads neither a decimal comma nor a thousands separator"
	case numericDate.MatchString(text):
		return "which could start with the day or the month; say which with --date-format, such as dd/MM/yyyy"
	}
	return "which the engine cannot read as a number, a date or a boolean"
}
