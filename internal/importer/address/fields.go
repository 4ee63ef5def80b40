// Package address derives IDs and index names from the fields of a document.
package address

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

var errNoField = errors.New("the record has no field")

// Fields reads a document by dotted paths.
type Fields struct {
	Object  gjson.Result
	Columns []string // of the table that the document is a row of, if any
	Index   string   // that a search hit or a bulk action names, which the path _index finds
}

// ignoresCase reports whether a path may find a column in another letter case, as people retype headers.
// One that is a column's very name may not, even in a row where that cell is empty.
func (f Fields) ignoresCase(path string) bool {
	return f.Columns != nil && !slices.Contains(f.Columns, path)
}

// Get follows a path. A key that itself holds dots matches too.
func (f Fields) Get(path string) gjson.Result {
	found := follow(f.Object, path)
	if !found.Exists() && path == "_index" && f.Index != "" {
		return gjson.Parse(es.Quote(f.Index))
	}
	if !found.Exists() && f.ignoresCase(path) {
		for key, value := range f.Object.ForEach {
			if strings.EqualFold(key.Str, path) {
				return value
			}
		}
	}
	return found
}

func follow(container gjson.Result, path string) (found gjson.Result) {
	if container.Type != gjson.JSON {
		return found
	}
	container.ForEach(func(key, value gjson.Result) bool {
		if rest, ok := strings.CutPrefix(path, key.String()); ok && rest == "" {
			found = value
		} else if ok && rest[0] == '.' {
			found = follow(value, rest[1:])
		}
		return !found.Exists()
	})
	return found
}

// Text returns a string field, or a number's digits as they are written.
func (f Fields) Text(path string) (string, error) { return Scalar(path, f.Get(path)) }

// Scalar is Text for a value that has been found. The name is for the error.
func Scalar(name string, value gjson.Result) (string, error) {
	value = unwrapMongo(value)
	switch {
	case !value.Exists():
		return "", fmt.Errorf("%w %q", errNoField, name)
	case value.Type == gjson.Null, value.Type == gjson.String && value.Str == "":
		return "", fmt.Errorf("field %q is empty", name)
	case value.Type == gjson.JSON:
		return "", fmt.Errorf("field %q is an object or an array, not a string or a number", name)
	case value.Type != gjson.String:
		return value.Raw, nil
	case hasLoneSurrogate(value):
		return "", fmt.Errorf("field %q holds half of a surrogate pair, so two values could be taken for one", name)
	}
	return value.Str, nil
}

// hasLoneSurrogate reports whether decoding a string gave more U+FFFD than were written.
func hasLoneSurrogate(value gjson.Result) bool {
	const replacement = string(utf8.RuneError)
	decoded := strings.Count(value.Str, replacement)
	return decoded > 0 && decoded > strings.Count(value.Raw, replacement)+strings.Count(strings.ToLower(value.Raw), `\ufffd`)
}

// Paths lists the document's fields, for a message.
func (f Fields) Paths() (paths []string) {
	const most = 60
	var walk func(prefix string, object gjson.Result)
	walk = func(prefix string, object gjson.Result) {
		for key, value := range object.ForEach {
			switch {
			case len(paths) >= most:
				return
			case value.IsObject():
				walk(prefix+key.Str+".", value)
			case value.IsArray() && value.Get("0").IsObject():
				paths = append(paths, fmt.Sprintf("%.60s (if that holds the records, use --records-at)", prefix+key.Str))
			default:
				paths = append(paths, fmt.Sprintf("%.60s", prefix+key.Str))
			}
		}
	}
	walk("", f.Object)
	return paths
}

// members is the text between the brackets of an object or an array.
type members struct{ strings.Builder }

// add takes an empty key for an array's element.
func (m *members) add(key, value string) {
	if m.Len() > 0 {
		m.WriteByte(',')
	}
	if key != "" {
		m.WriteString(key + ":")
	}
	m.WriteString(value)
}

// Drop returns the document's text without the field at a path, and whether it had any.
// The path passes through arrays, to each of their elements.
func (f Fields) Drop(path string) (string, bool) {
	if f.Object.Type != gjson.JSON {
		return f.Object.Raw, false
	}
	// A column has no fields inside it, so "No." or "Sum.1" is another column.
	isColumn := slices.ContainsFunc(f.Columns, func(column string) bool { return strings.EqualFold(column, path) })
	var kept members
	found := false
	for key, value := range f.Object.ForEach {
		text, dropped := value.Raw, false
		switch {
		case f.Object.IsArray():
			text, dropped = Fields{Object: value}.Drop(path)
		case key.Str == path, strings.EqualFold(key.Str, path) && f.ignoresCase(path), !isColumn && strings.HasPrefix(key.Str, path+"."):
			found = true
			continue
		case strings.HasPrefix(path, key.Str+"."):
			text, dropped = Fields{Object: value}.Drop(path[len(key.Str)+1:])
		}
		kept.add(key.Raw, text)
		found = found || dropped
	}
	switch {
	case !found:
		return f.Object.Raw, false
	case f.Object.IsArray():
		return "[" + kept.String() + "]", true
	default:
		return "{" + kept.String() + "}", true
	}
}
