package proxy

// The engine refuses a whole bulk for one malformed action, and what counts as malformed differs between engines
// and versions. So the proxy does not judge. It shows the engine whatever looks unusual, in a bulk that cannot be stored.

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// invalidAction fails the engine's validation, which comes after it has parsed a bulk and before it stores any of it.
// It goes first, because Elasticsearch can work on a large bulk in parts.
const (
	invalidAction = `{"delete":{"_index":"createonce-asks"}}` + "\n"
	itsRefusal    = "Validation Failed: 1: id is missing;"
)

// findFlaw returns what keeps the guard from carrying out an action. The engine refuses most such actions too.
func (a *action) findFlaw() string {
	changes := a.verb == verbUpdate || a.verb == verbDelete
	switch {
	case a.unsupported != "":
		return a.unsupported
	case a.index == "":
		return "an action with no index"
	case a.hasID && es.CheckID(a.id) != nil, !a.hasID && (changes || a.conditional() || a.versioned()):
		return "an [_id] that is missing, empty or too long"
	case a.hasVersion != a.versioned(), a.version < 0:
		return "anything but a whole [version] from 0 with an external [version_type]"
	case a.versioned() && (a.conditional() || a.operation() == verbCreate || a.verb == verbUpdate):
		return "a [version] on a create, an update or a conditional write"
	case a.conditional() && (a.ifSeqNo == nil || a.ifPrimaryTerm == nil || *a.ifSeqNo < 0 || *a.ifPrimaryTerm < 0 || a.operation() == verbCreate):
		return "anything but both [if_seq_no] and [if_primary_term] on a change"
	case a.verb == verbUpdate && !a.isPlainUpdate():
		return "an update with this body"
	default:
		return ""
	}
}

func (a *action) isPlainUpdate() bool {
	if es.CheckJSON(a.body) != nil {
		return false
	}
	update, err := es.ParseUpdate(a.body)
	return err == nil && (!update.Upserts || !a.conditional())
}

// vet returns the engine's refusal of the request as a whole, if it has one.
func (w *work) vet() error {
	var shown []byte
	line, seen := 1, map[string]bool{"": true}
	for i := range w.actions {
		a := &w.actions[i]
		a.flaw = a.findFlaw()
		if a.mappingType != "" && !w.style.types {
			a.newFields += "_type"
		}
		if a.flaw == "" && seen[a.newFields] && !a.hasOddScript() {
			continue
		}
		seen[a.newFields] = true
		// The engine skips blank lines, and counts them in its messages.
		shown = append(shown, bytes.Repeat(newline, max(a.line-line, 0))...)
		shown = append(shown, w.textOf(a)...)
		line = a.line + bytes.Count(a.text, newline)
	}
	if shown == nil && len(w.options.newParams) == 0 {
		return nil
	}
	return w.askEngine(shown, w.options.newParams)
}

// hasOddScript reports whether an update's script has another shape than clients give it. The engine parses it with the bulk.
func (a *action) hasOddScript() bool {
	if a.verb != verbUpdate {
		return false
	}
	script := gjson.GetBytes(a.body, "script")
	if !script.IsObject() {
		return script.Exists() && script.Type != gjson.String
	}
	for name, value := range script.ForEach {
		isText := value.Type == gjson.String && (name.Str == "source" || name.Str == "id" || name.Str == "lang")
		if !isText && (name.Str != "params" || !value.IsObject()) {
			return true
		}
	}
	return script.Get("source").Exists() == script.Get("id").Exists()
}

// textOf returns an action as lines of a bulk.
func (w *work) textOf(a *action) []byte {
	if w.route.kind == bulk {
		return a.text
	}
	text := es.AppendString(fmt.Appendf(nil, `{%q:{"_index":`, a.verb), w.route.index)
	if w.route.hasID {
		text = es.AppendString(append(text, `,"_id":`...), w.route.id)
	}
	for _, name := range []string{"op_type", "version", "version_type", "if_seq_no", "if_primary_term"} {
		text = es.AppendField(text, name, w.route.params.Get(name))
	}
	text = append(text, "}}\n"...)
	switch a.verb {
	case verbDelete:
		return text
	case verbUpdate:
		return append(append(text, es.OneLine(string(a.body))...), '\n')
	default:
		return append(text, "{}\n"...)
	}
}

// askEngine returns nil if the engine finds no fault with these lines and parameters.
func (x *exchange) askEngine(lines []byte, params url.Values) error {
	query := url.Values{"format": {"json"}}
	maps.Copy(query, params)
	path := x.route.bulkPath()
	if x.route.kind != bulk {
		path = "/_bulk"
	}
	body := append([]byte(invalidAction), lines...)
	var refusal *es.Error
	err := x.retry(x.r.Context(), func() error {
		reply, err := x.fetch(x.asPost(path, query.Encode(), body))
		if err != nil {
			return err
		}
		refusal = es.ReplyError(reply.status, string(reply.body))
		if refusal.Class().Transient() && !es.IsProcessorFailure(refusal.Type) {
			return refusal
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case refusal.Reason == itsRefusal:
		return nil
	case refusal.Type == "", refusal.Status == http.StatusUnauthorized, refusal.Status == http.StatusForbidden:
		return refusal
	}
	object := strings.ReplaceAll(withoutInvalidAction(refusal.Raw), "request ["+path+"]", "request ["+x.r.URL.EscapedPath()+"]")
	return &failure{status: refusal.Status, object: es.Without(gjson.Parse(object), "root_cause"), reason: reasonMalformed}
}

var counted = regexp.MustCompile(`(?:line \[|Validation Failed: |;)(\d+)[\]:]`)

// withoutInvalidAction makes the engine's words those that it would have for the client's own request.
func withoutInvalidAction(text string) string {
	text = strings.ReplaceAll(text, itsRefusal, "Validation Failed: ")
	return counted.ReplaceAllStringFunc(text, func(match string) string {
		digits := counted.FindStringSubmatch(match)[1]
		number, _ := strconv.Atoi(digits)
		return strings.Replace(match, digits, strconv.Itoa(number-1), 1)
	})
}
