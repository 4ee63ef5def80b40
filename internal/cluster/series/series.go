// Package series says which indices belong together: those whose names differ only in a date or a
// rollover counter. docs/internals/formats.md has the grammar, which is a stored format: a series can be an ID space.
package series

import (
	"regexp"
	"strings"
	"unicode"
)

const (
	year    = `(?:19[7-9]\d|20\d\d)`
	month   = `(?:0[1-9]|1[0-2])`
	day     = `(?:0[1-9]|[12]\d|3[01])`
	hour    = `(?:[01]\d|2[0-3])`
	week    = `(?:0[1-9]|[1-4]\d|5[0-3])`
	sep     = `[-._]`
	counter = `0\d{5}`

	// After a separator, a number needs no leading zero.
	date = year + `(?:` +
		`(?:` + sep + `?` + month + `|` + sep + `[1-9])` +
		`(?:(?:` + sep + `?` + day + `|` + sep + `[1-9])(?:[-._t]?` + hour + `)?)?` +
		`|` + sep + `?w?` + week + `|` + sep + `?w[1-9])`
)

var (
	// stamps matches a date, or a counter that ends the name and may follow a date, at the start of a text.
	stamps = longest(`^(?:((?:` + date + sep + `)?` + counter + `)$|(` + date + `)(?:[^a-z0-9]|$))`)
	// lifecycle matches what lifecycle tools add to the name of an index that they replace.
	lifecycle = regexp.MustCompile(`^(?:restored-|partial-|shrink-(?:.{4}|[^-]+)-)+|(?:_shrunken)+$`)
	// withoutWord is for a name of which only numbers would be left, so the word after "shrink-" was no random one.
	withoutWord = regexp.MustCompile(`^(?:restored-|partial-|shrink-)+|(?:_shrunken)+$`)
)

// FirstName returns the name that an index had before lifecycle tools replaced it.
func FirstName(index string) string {
	name := lifecycle.ReplaceAllString(index, "")
	if !strings.ContainsFunc(name, unicode.IsLetter) {
		return withoutWord.ReplaceAllString(index, "")
	}
	return name
}

func longest(pattern string) *regexp.Regexp {
	compiled := regexp.MustCompile(pattern)
	compiled.Longest()
	return compiled
}

// Of returns the name of an index's series, such as logs-* for logs-2025.01.31-000002.
// Only the last stamp counts, since an earlier number that looks like one is more often a tenant's.
func Of(index string) string {
	name := FirstName(index)
	series := name
	for at := 0; at < len(name); at++ {
		if length := stampsAt(name, at); length > 0 {
			series = name[:at] + "*" + name[at+length:]
			at += length
		}
	}
	return series
}

// stampsAt returns the length of the stamp that starts at a position, if one does.
func stampsAt(name string, at int) int {
	if !isDigit(name[at]) || at > 0 && isDigit(name[at-1]) {
		return 0
	}
	match := stamps.FindStringSubmatch(name[at:])
	if match == nil {
		return 0
	}
	return len(match[1]) + len(match[2])
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// Same reports whether two indices are of one series.
func Same(a, b string) bool { return a == b || Of(a) == Of(b) }

var backingIndex = regexp.MustCompile(`^\.ds-(.+?)-(?:\d{4}\.\d\d\.\d\d-)?\d{6}$`)

// StreamOf returns the data stream that an index's name shows it to back, if any.
func StreamOf(index string) string {
	if !strings.Contains(index, ".ds-") {
		return ""
	}
	if match := backingIndex.FindStringSubmatch(FirstName(index)); match != nil {
		return match[1]
	}
	return ""
}
