package upkeep

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/es/canonical"
	"github.com/createonce/createonce/internal/protocol"
)

// stored is one copy of a duplicate, with its content.
type stored struct {
	id      string
	place   protocol.Place
	claimed bool
	Version protocol.Version
	Source  []byte
}

// keepRule narrows the copies of a duplicate to those worth keeping.
type keepRule func(copies []stored) ([]stored, error)

// parseKeepRule reads claimed, index:PATTERN, highest:FIELD or lowest:FIELD. With no text, the rule fits every copy.
func parseKeepRule(text string) (keepRule, error) {
	switch name, argument, _ := strings.Cut(text, ":"); {
	case text == "":
		return keepIf(func(stored) bool { return true }), nil
	case text == "claimed":
		return keepIf(func(s stored) bool { return s.claimed }), nil
	case name == "index" && names.Patterns{argument}.Check() == nil:
		return keepIf(func(s stored) bool { return names.Patterns{argument}.Match(s.place.Index, s.place.Stream) }), nil
	case name == "highest" && argument != "":
		return keepExtreme(argument, +1), nil
	case name == "lowest" && argument != "":
		return keepExtreme(argument, -1), nil
	}
	return nil, fmt.Errorf("%q is not a keep rule; use claimed, index:PATTERN, highest:FIELD or lowest:FIELD", text)
}

// choose returns the one copy to keep. It never guesses between copies that differ.
func (rule keepRule) choose(copies []stored) (stored, error) {
	best, err := rule(slices.Clone(copies))
	switch {
	case err != nil:
		return stored{}, err
	case len(best) == 0:
		return stored{}, errors.New("the keep rule fits no copy")
	case len(differences(best)) > 0:
		return stored{}, errDiffer
	}
	// A replay repeats an ID that its writer has chosen, and never one that the engine has generated.
	claimed := slices.IndexFunc(best, func(s stored) bool { return s.claimed })
	chosen := slices.IndexFunc(best, func(s stored) bool { return !es.LooksGenerated(s.id) })
	if claimed >= 0 {
		return best[claimed], nil
	}
	return best[max(chosen, 0)], nil
}

var errDiffer = errors.New("its copies differ, and no --keep rule chooses between them")

// differences names the first few fields in which the copies differ, in order. It is empty if they are identical.
func differences(copies []stored) (fields []string) {
	const named = 10
	for _, other := range copies[1:] {
		fields = append(fields, canonical.Differences(string(copies[0].Source), string(other.Source))...)
	}
	slices.Sort(fields)
	fields = slices.Compact(fields)
	return fields[:min(len(fields), named)]
}

func keepIf(fits func(stored) bool) keepRule {
	return func(copies []stored) ([]stored, error) {
		return slices.DeleteFunc(copies, func(s stored) bool { return !fits(s) }), nil
	}
}

func keepExtreme(field string, sign int) keepRule {
	return func(copies []stored) (best []stored, err error) {
		var extreme *big.Float
		for _, s := range copies {
			value := magnitude(fieldOf(s.Source, field))
			if value == nil {
				return nil, fmt.Errorf("the copy in %q has no number or RFC 3339 date in field %q", s.place.Index, field)
			}
			switch order := sign * value.Cmp(cmp.Or(extreme, value)); {
			case order > 0:
				extreme, best = value, []stored{s}
			case order == 0:
				extreme, best = value, append(best, s)
			}
		}
		return best, nil
	}
}

func fieldOf(source []byte, path string) gjson.Result {
	whole := gjson.Escape(path)
	if value := gjson.GetBytes(source, whole); value.Exists() {
		return value
	}
	return gjson.GetBytes(source, strings.ReplaceAll(whole, `\.`, "."))
}

// magnitude returns a number, or a date in epoch milliseconds, or nil.
func magnitude(value gjson.Result) *big.Float {
	const precision = 256
	text := value.Raw
	if value.Type == gjson.String {
		text = value.Str
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if date, err := time.Parse(layout, text); err == nil {
			millis := new(big.Float).SetPrec(precision).SetInt64(date.UnixMilli())
			return millis.Add(millis, big.NewFloat(float64(date.Nanosecond()%1e6)/1e6))
		}
	}
	number, _, err := big.ParseFloat(text, 10, precision, big.ToNearestEven)
	if err != nil {
		return nil
	}
	return number
}
