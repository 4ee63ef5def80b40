package importer

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/importer/address"
)

// fieldTypes is a set of the engine's types.
type fieldTypes uint8

const (
	longType fieldTypes = 1 << iota
	doubleType
	booleanType
	dateType

	numberTypes = longType | doubleType
	allTypes    = numberTypes | booleanType | dateType
)

// doubleDigits is how many digits of a whole number a double always keeps.
const doubleDigits = 15

// decimal has no leading zero and no plus sign, as those mark codes and telephone numbers.
var decimal = regexp.MustCompile(`^-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d+)?$`)

// typesOfNumber returns the types that keep all of a number, and none for any other text.
func typesOfNumber(text string) (types fieldTypes) {
	if !decimal.MatchString(text) {
		return 0
	}
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return 0
	case strings.ContainsAny(text, ".eE"):
		return doubleType
	case len(text) <= doubleDigits:
		return numberTypes
	}
	if strconv.FormatFloat(number, 'f', -1, 64) == text {
		types |= doubleType
	}
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		types |= longType
	}
	return types
}

// isPlaceholder reports whether a text, if it is found among numbers, says that there is none.
func isPlaceholder(text string) bool {
	return text == "NA" || text == "-" || slices.Contains(missingValues, text) || spreadsheetError.MatchString(text)
}

// eachValue visits the strings, numbers and booleans of a document, with their dotted paths, until visit
// returns false. It passes over null and "", as the engine does. The text of a number is as it was written.
func eachValue(value gjson.Result, path []byte, visit func(path []byte, text string, kind gjson.Type) bool) bool {
	switch {
	case value.Type == gjson.String:
		return value.Str == "" || visit(path, value.Str, value.Type)
	case value.Type != gjson.JSON:
		return value.Type == gjson.Null || visit(path, value.Raw, value.Type)
	case value.IsObject() && len(path) > 0:
		path = append(path, '.')
	}
	goOn := true
	value.ForEach(func(key, member gjson.Result) bool {
		goOn = eachValue(member, append(path, key.Str...), visit) // an array's keys are empty
		return goOn
	})
	return goOn
}

// optionalTime is the engine's pattern for what yearFirst allows after the day.
const optionalTime = "[[ ]['T']HH:mm[:ss][.SSSSSSSSS][.SSSSSSSS][.SSSSSSS][.SSSSSS][.SSSSS][.SSSS][.SSS][.SS][.S][XXX][XX][X][ 'UTC']]"

var yearFirst = regexp.MustCompile(`^\d{4}(-\d\d-|/\d\d/)\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z| UTC|[-+]\d\d(:?\d\d)?)?)?$`)

// monthNamePatterns end with Kibana's.
var monthNamePatterns = []string{"d MMM yyyy", "d-MMM-yyyy", "MMM d, yyyy", "MMM d, yyyy @ HH:mm:ss.SSS"}

// portablePattern matches the patterns that the engine reads as Go does.
var portablePattern = regexp.MustCompile(`^(yyyy|MM?M?|dd?|HH|mm|ss|SSS|[ ./:,@-])+$`)

// dateSpellings are those with one meaning, and the user's own. A date field takes them all, whichever
// the sample has, because exports vary: many leave out the last zeros of a time.
type dateSpellings struct {
	format  string   // the engine's
	layouts []string // Go's, for those that do not start with the year
}

func newDateSpellings(own string) (d dateSpellings) {
	var ownPatterns []string
	if portablePattern.MatchString(own) {
		ownPatterns = []string{own}
	}
	for _, pattern := range slices.Concat(ownPatterns, monthNamePatterns) {
		if layout, err := address.Layout(pattern); err == nil {
			d.layouts = append(d.layouts, layout)
		}
	}
	yearFirstPatterns := []string{"strict_date_optional_time", "yyyy-MM-dd" + optionalTime, "yyyy/MM/dd" + optionalTime}
	d.format = strings.Join(slices.Concat(ownPatterns, yearFirstPatterns, monthNamePatterns, []string{"epoch_millis"}), "||")
	return d
}

func (d dateSpellings) isDate(text string) bool {
	if !strings.ContainsAny(text, "0123456789") {
		return false
	}
	if yearFirst.MatchString(text) {
		if _, err := new(address.PlainDates).Parse(text); err == nil {
			return true
		}
	}
	return slices.ContainsFunc(d.layouts, func(layout string) bool {
		date, err := time.Parse(layout, text)
		// Go also takes JAN, and a fraction that the layout lacks. The engine takes neither.
		return err == nil && strings.ReplaceAll(date.Format(layout), "0", "") == strings.ReplaceAll(text, "0", "")
	})
}
