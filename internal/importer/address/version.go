package address

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// Version reads a whole number as an external version.
func Version(name string, value gjson.Result) (int64, error) {
	text, err := Scalar(name, value)
	if err != nil {
		return 0, err
	}
	version, err := strconv.ParseInt(text, 10, 64)
	if err != nil || version < 0 {
		return 0, fmt.Errorf("field %q holds %.40q, and a version must be a whole number from 0 to 2^63-1", name, text)
	}
	return version, nil
}

// VersionField reads the versions of one input from a field of whole numbers or of timestamps.
//
// A timestamp's version is its nanoseconds since 1970. That is a stored format. A coarser unit would
// make the later of two close changes stale.
type VersionField struct {
	name      string
	parseDate dateParser
	plain     PlainDates

	sawNumber, sawTimestamp bool
}

// NewVersionField takes timestamps in dateFormat, and in the spellings that need none.
func NewVersionField(name, dateFormat string) (*VersionField, error) {
	parseDate, _, err := newDateParser(dateFormat)
	return &VersionField{name: name, parseDate: parseDate}, err
}

// Read returns a document's version.
func (f *VersionField) Read(document Fields) (int64, error) {
	value := document.Get(f.name)
	text, err := Scalar(f.name, value)
	if err != nil {
		return 0, err
	}
	var version int64
	_, err = strconv.ParseFloat(text, 64)
	isNumber := err == nil
	if isNumber {
		version, err = Version(f.name, value)
	} else {
		version, err = f.nanoseconds(text)
	}
	switch {
	case err != nil:
		return 0, err
	case isNumber && f.sawTimestamp, !isNumber && f.sawNumber:
		return 0, fmt.Errorf("field %q holds %.40q, and numbers and timestamps cannot be ordered against each other", f.name, text)
	}
	f.sawNumber, f.sawTimestamp = isNumber, !isNumber
	return version, nil
}

func (f *VersionField) nanoseconds(text string) (int64, error) {
	date, err := f.parseDate(text)
	if err != nil {
		date, err = f.plain.Parse(text) // the format may be meant for the date in the index's name
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("%w from %.40q in the version field %q: %w", ErrDate, text, f.name, err)
	case date.Unix() < 0, date.After(time.Unix(0, math.MaxInt64)):
		return 0, fmt.Errorf("field %q holds %.40q, and a version's time must lie between 1970 and 2262", f.name, text)
	}
	return date.UnixNano(), nil
}
