// Package names turns aliases, data streams, date math and patterns into concrete indices.
package names

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/createonce/createonce/internal/cluster/glob"
	"github.com/createonce/createonce/internal/fault"
)

const maxNameBytes = 255

// Check refuses what cannot name one index, alias or data stream.
func Check(name string) error {
	if name == "" {
		return fault.Reject(errors.New("the index name is empty"))
	}
	forbidden := `\/*?"<>| ,#:`
	if isDateMath(name) {
		forbidden = `*?",#`
	}
	var flaw string
	switch at := strings.IndexAny(name, forbidden); {
	case len(name) > maxNameBytes:
		return fault.Reject(fmt.Errorf("the index name has %d bytes, and the limit is %d", len(name), maxNameBytes))
	case at >= 0:
		flaw = fmt.Sprintf("holds %q", name[at])
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		flaw = "holds a control character or invalid UTF-8"
	case strings.ContainsAny(name[:1], "_-+"):
		flaw = fmt.Sprintf("starts with %q", name[0])
	case name == "." || name == "..":
		flaw = "is a relative path"
	default:
		return nil
	}
	return fault.Reject(fmt.Errorf("the index name %q %s", name, flaw))
}

func isDateMath(name string) bool {
	return strings.HasPrefix(name, "<") && strings.HasSuffix(name, ">")
}

// Patterns are names in which * stands for any run of characters.
type Patterns []string

// Check refuses an empty list, and any pattern that is more than a name with wildcards.
func (p Patterns) Check() error {
	if len(p) == 0 {
		return errors.New("no index pattern is given")
	}
	for _, pattern := range p {
		if isDateMath(pattern) {
			return fmt.Errorf("pattern %q: date math names one index at a time; use a wildcard", pattern)
		}
		if err := Check(strings.ReplaceAll(pattern, "*", "x")); err != nil {
			return fmt.Errorf("pattern %q is not an index name with * wildcards", pattern)
		}
	}
	return nil
}

// Match reports whether any of the names matches. A name that starts with a dot belongs to the
// engine, and matches only a pattern that starts with one too.
func (p Patterns) Match(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return name != "" && slices.ContainsFunc(p, func(pattern string) bool {
			return (name[0] != '.' || pattern[0] == '.') && glob.Match(pattern, name)
		})
	})
}
