package canonical

import (
	"cmp"

	"github.com/tidwall/gjson"
)

// Difference returns the dotted path of a field in which two JSON objects differ, or "" if they are equal.
// It prefers a field that both have, since a pipeline or a mapping may have added or dropped the others.
func Difference(a, b string) string {
	changed, lone := differences(gjson.Parse(a), gjson.Parse(b), "")
	return cmp.Or(changed, lone)
}

// differences returns the first field with two values, and the first that only one object has.
func differences(a, b gjson.Result, prefix string) (changed, lone string) {
	others := b.Map()
	for key, value := range a.ForEach {
		other, shared := others[key.Str]
		delete(others, key.Str)
		switch path := prefix + key.Str; {
		case !shared:
			lone = cmp.Or(lone, path)
		case value.IsObject() && other.IsObject():
			innerChanged, innerLone := differences(value, other, path+".")
			if innerChanged != "" {
				return innerChanged, ""
			}
			lone = cmp.Or(lone, innerLone)
		case !Equal(value.Raw, other.Raw):
			return path, ""
		}
	}
	for key := range b.ForEach {
		if _, left := others[key.Str]; left {
			return "", cmp.Or(lone, prefix+key.Str)
		}
	}
	return "", lone
}
