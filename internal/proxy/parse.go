package proxy

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

var (
	newline = []byte("\n")

	errNoBody = newFailure(http.StatusBadRequest, "parse_exception", "request body is required")
)

// parseBulk splits a bulk. As with the engine, a fault in its framing fails it whole, before any write.
func parseBulk(body []byte, defaults action) ([]action, error) {
	if len(body) == 0 {
		return nil, errNoBody
	}
	if body[len(body)-1] != '\n' {
		return nil, invalid(`The bulk request must be terminated by a newline [\n]`)
	}
	actions := make([]action, 0, bytes.Count(body, newline)/2+1)
	for number, rest := 1, body; len(rest) > 0; number++ {
		start := rest
		var line []byte
		line, rest, _ = bytes.Cut(rest, newline)
		if len(bytes.Trim(line, " \t\r")) == 0 {
			continue
		}
		actions = append(actions, defaults)
		a := &actions[len(actions)-1]
		if flaw := a.parseLine(line); flaw != "" {
			return nil, invalid(fmt.Sprintf("Malformed action/metadata line [%d], %s", number, flaw))
		}
		if a.verb != verbDelete {
			if len(rest) == 0 {
				return nil, refuse(http.StatusBadRequest, fmt.Sprintf("the action on line [%d] has no document after it", number))
			}
			a.body, rest, _ = bytes.Cut(rest, newline)
			number++
		}
		a.text = start[:len(start)-len(rest)]
	}
	if len(actions) == 0 {
		return nil, failedValidation("no requests added")
	}
	return actions, nil
}

// parseLine reads an action line, and says what is wrong with it in the engine's words.
func (a *action) parseLine(line []byte) (flaw string) {
	if !utf8.Valid(line) || es.CheckJSON(line) != nil {
		return "expected one of [create, delete, index, update] in strict JSON"
	}
	parsed := gjson.ParseBytes(line)
	if !parsed.IsObject() {
		return fmt.Sprintf("expected START_OBJECT but found [%s]", tokenName(parsed))
	}
	members := 0
	parsed.ForEach(func(key, fields gjson.Result) bool {
		members++
		a.verb = verb(key.Str)
		switch {
		case members > 1:
			flaw = "expected END_OBJECT but found [FIELD_NAME]"
		case a.verb != verbCreate && a.verb != verbIndex && a.verb != verbUpdate && a.verb != verbDelete:
			flaw = fmt.Sprintf("expected one of [create, delete, index, update] but found [%.80s]", key.Str)
		case !fields.IsObject():
			flaw = fmt.Sprintf("expected START_OBJECT or END_OBJECT but found [%s]", tokenName(fields))
		default:
			fields.ForEach(func(name, value gjson.Result) bool {
				a.set(name.Str, value)
				return true
			})
		}
		return flaw == ""
	})
	if members == 0 {
		return "expected FIELD_NAME but found [END_OBJECT]"
	}
	return flaw
}

func tokenName(value gjson.Result) string {
	switch {
	case value.IsArray():
		return "START_ARRAY"
	case value.IsBool():
		return "VALUE_BOOLEAN"
	default:
		return "VALUE_" + strings.ToUpper(value.Type.String())
	}
}
