package proxy

import (
	"bytes"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

var (
	newline       = []byte("\n")
	byteOrderMark = []byte("\ufeff") // the engine passes over one at the start of any line

	errNoBody = newFailure(http.StatusBadRequest, "parse_exception", "request body is required").because(reasonMalformed)
)

// parseBulk splits a bulk. The engine has the first word on one that it cannot split.
func parseBulk(body []byte, defaults action) ([]action, error) {
	if len(body) > 0 && body[len(body)-1] != '\n' {
		return nil, unsupported("a bulk that does not end with a newline")
	}
	actions := make([]action, 0, bytes.Count(body, newline)/2+1)
	for number, rest := 1, body; len(rest) > 0; number++ {
		start := rest
		var line []byte
		line, rest, _ = bytes.Cut(rest, newline)
		line = bytes.TrimPrefix(line, byteOrderMark)
		if len(bytes.Trim(line, " \t\r")) == 0 {
			continue
		}
		actions = append(actions, defaults)
		a := &actions[len(actions)-1]
		a.line = number
		if !a.parseLine(line) {
			return nil, unsupported(fmt.Sprintf("line [%d], which is not one action in strict JSON,", number))
		}
		if a.verb != verbDelete {
			if len(rest) == 0 {
				return nil, unsupported(fmt.Sprintf("the action on line [%d], which has no document after it,", number))
			}
			a.body, rest, _ = bytes.Cut(rest, newline)
			a.body = bytes.TrimPrefix(a.body, byteOrderMark)
			number++
		}
		a.text = start[:len(start)-len(rest)]
	}
	return actions, nil
}

// parseLine reads an action line, and reports whether it is one.
func (a *action) parseLine(line []byte) bool {
	if !utf8.Valid(line) || es.CheckJSON(line) != nil {
		return false
	}
	members := 0
	for key, fields := range gjson.ParseBytes(line).ForEach {
		members++
		a.verb = verb(key.Str)
		if !fields.IsObject() || a.verb != verbCreate && a.verb != verbIndex && a.verb != verbUpdate && a.verb != verbDelete {
			return false
		}
		for name, value := range fields.ForEach {
			a.set(name.Str, value)
		}
	}
	return members == 1
}
