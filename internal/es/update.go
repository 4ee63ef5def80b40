package es

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"
)

// UpdateBody is the body of the engine's update, taken apart.
type UpdateBody struct {
	// Patch is the body without what could make a document, or its own condition.
	Patch                []byte
	Upserts, DocAsUpsert bool
	If                   Version
}

// ParseUpdate reads a JSON object. It refuses, in the engine's words, what would fail a whole bulk.
func ParseUpdate(body []byte) (UpdateBody, error) {
	var (
		update      = UpdateBody{Patch: make([]byte, 0, len(body))}
		doc, script gjson.Result
		conditional bool
	)
	for key, value := range gjson.ParseBytes(body).ForEach {
		switch key.Str {
		case "doc":
			doc = value
		case "script":
			script = value
		case "_source", "detect_noop":
		case "upsert":
			update.Upserts = update.Upserts || value.Type != gjson.Null
			continue
		case "doc_as_upsert":
			update.DocAsUpsert = value.Bool()
			continue
		case "scripted_upsert":
			continue
		case "if_seq_no":
			update.If.SeqNo, conditional = value.Int(), true
			continue
		case "if_primary_term":
			update.If.PrimaryTerm = value.Int()
			continue
		default:
			return update, Refusal("x_content_parse_exception", "[UpdateRequest] unknown field ["+key.Str+"]")
		}
		update.Patch = append(appendName(update.Patch, key.Str), value.Raw...)
	}
	update.Upserts = update.Upserts || update.DocAsUpsert
	switch {
	case doc.Exists() && script.Exists():
		return update, Invalid("can't provide both script and doc")
	case !doc.IsObject() && !script.Exists():
		return update, Invalid("script or doc is missing")
	case update.DocAsUpsert && !doc.Exists():
		return update, Invalid("doc must be specified if doc_as_upsert is enabled")
	case conditional != update.If.IsSet():
		return update, Invalid("if_seq_no and if_primary_term must be set together")
	}
	update.Patch[0] = '{' // in place of the first comma
	update.Patch = append(update.Patch, '}')
	return update, nil
}

// Invalid is the engine's refusal of a request that fails its validation.
func Invalid(flaw string) *Error {
	return Refusal("action_request_validation_exception", "Validation Failed: 1: "+flaw+";")
}

// Refusal is a 400 that the engine would give.
func Refusal(errorType, reason string) *Error {
	raw := fmt.Sprintf(`{"type":%q,"reason":%s}`, errorType, Quote(reason))
	return &Error{Status: http.StatusBadRequest, Type: errorType, Reason: reason, Raw: raw}
}
