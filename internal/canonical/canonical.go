// Package canonical spells each JSON value in exactly one way.
//
// Derived IDs are hashes of this spelling, so it is a stored format and must never change.
package canonical

import (
	"bytes"
	"cmp"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// Equal reports whether two valid JSON texts are the same value.
func Equal(a, b []byte) bool {
	return bytes.Equal(a, b) || bytes.Equal(Append(nil, gjson.ParseBytes(a)), Append(nil, gjson.ParseBytes(b)))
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
	exponent := big.NewInt(int64(len(digits) - len(significant) - len(fraction)))
	if written, ok := new(big.Int).SetString(power, 10); ok {
		exponent.Add(exponent, written)
	}
	if exponent.Sign() == 0 {
		return dst
	}
	return exponent.Append(append(dst, 'e'), 10)
}
