package es

import (
	"iter"
	"strings"

	"github.com/mailru/easyjson/jlexer"
	"github.com/tidwall/gjson"
)

// replyReader reads a reply in one pass. Its strings are parts of the reply. After a fault in the
// JSON it yields nothing more, and Error says why.
type replyReader struct{ jlexer.Lexer }

func newReplyReader(reply []byte) *replyReader { return &replyReader{jlexer.Lexer{Data: reply}} }

// fields yields the names of the next object. The loop's body must read or skip each value.
func (r *replyReader) fields(yield func(string) bool) {
	r.Delim('{')
	for !r.IsDelim('}') {
		name := r.UnsafeFieldName(true)
		r.WantColon()
		if !yield(name) {
			return
		}
		r.WantComma()
	}
	r.Delim('}')
}

// list stops before each element of the array that the reply has under name.
func (r *replyReader) list(name string) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for field := range r.fields {
			if field != name {
				r.SkipRecursive()
				continue
			}
			r.Delim('[')
			for !r.IsDelim(']') {
				if !yield(struct{}{}) {
					return
				}
				r.WantComma()
			}
			r.Delim(']')
		}
		r.Consumed()
	}
}

// text reads a string. The engine writes null where it has none.
func (r *replyReader) text() string {
	if r.IsNull() {
		r.Skip()
		return ""
	}
	return r.UnsafeString()
}

// since returns the value that has been read since a position just after its name.
func (r *replyReader) since(start int) string {
	return strings.TrimLeft(asString(r.Data[min(start, r.GetPos()):r.GetPos()]), ": \t\r\n")
}

// versionField reads a part of a version, and skips any other field.
func (r *replyReader) versionField(field string, v *Version) {
	switch field {
	case "_seq_no":
		v.SeqNo = r.Int64()
	case "_primary_term":
		v.PrimaryTerm = r.Int64()
	case "_version":
		v.Number = r.Int64()
	default:
		r.SkipRecursive()
	}
}

// refusal reads an error object.
func (r *replyReader) refusal() *Error {
	start := r.GetPos()
	var e Error
	for field := range r.fields {
		switch field {
		case "type":
			e.Type = r.text()
		case "reason":
			e.Reason = r.text()
		case "index":
			e.Index = r.text()
		default:
			r.SkipRecursive()
		}
	}
	e.Raw = r.since(start)
	if e.Type == "version_conflict_engine_exception" {
		return &e // a replay meets one for each document, and keeps none
	}
	return ParseError(0, gjson.Parse(e.Raw))
}
