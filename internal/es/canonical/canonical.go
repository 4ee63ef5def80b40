// Package canonical spells each JSON value in exactly one way.
//
// Derived IDs are hashes of this spelling, so it is a stored format and must never change.
package canonical

import (
	"bytes"
	"cmp"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// Equal reports whether two valid JSON texts are the same value.
func Equal(a, b string) bool {
	return a == b || bytes.Equal(Append(nil, gjson.Parse(a)), Append(nil, gjson.Parse(b)))
}

// Append appends value with no spaces, sorted keys, and strings and numbers in one spelling each.
func Append(dst []byte, value gjson.Result) []byte {
	switch {
	case value.IsObject():
		return appendObject(dst, value)
	case value.IsArray():
		dst = append(dst, '[')
		for i, element := range value.ForEach {
			dst = Append(separate(dst, int(i.Num)), element)
		}
		return append(dst, ']')
	case value.Type == gjson.String && strings.ContainsRune(value.Str, utf8.RuneError):
		// Every lone surrogate decodes to this rune, so only the spelling keeps them apart.
		return append(dst, value.Raw...)
	case value.Type == gjson.String:
		return es.AppendString(dst, value.Str)
	case value.Type == gjson.Number:
		return appendNumber(dst, value.Raw)
	default:
		return append(dst, value.Raw...)
	}
}

func appendObject(dst []byte, object gjson.Result) []byte {
	type member struct{ name, key, value string } // not gjson.Results, which take three times the memory
	var members []member
	for key, value := range object.ForEach {
		members = append(members, member{key.Str, key.Raw, value.Raw})
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	dst = append(dst, '{')
	for i, m := range members {
		dst = Append(append(Append(separate(dst, i), gjson.Parse(m.key)), ':'), gjson.Parse(m.value))
	}
	return append(dst, '}')
}

func separate(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

// appendNumber writes the significant digits and a power of ten, so no digit is ever rounded away.
func appendNumber(dst []byte, number string) []byte {
	number, negative := strings.CutPrefix(strings.ToLower(number), "-")
	mantissa, power, _ := strings.Cut(number, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return append(dst, '0')
	}
	if negative {
		dst = append(dst, '-')
	}
	dst = append(dst, significant...)
	shift := int64(len(digits) - len(significant) - len(fraction))
	exponent := strconv.FormatInt(shift, 10)
	if power != "" {
		exponent = addTo(power, shift)
	}
	if exponent == "0" {
		return dst
	}
	return append(append(dst, 'e'), exponent...)
}

// addTo adds to a whole number of any length.
func addTo(number string, more int64) string {
	sum := big.NewInt(more)
	if written, ok := new(big.Int).SetString(number, 10); ok {
		sum.Add(sum, written)
	}
	return sum.String()
}
