package es

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	fastjson "github.com/segmentio/encoding/json"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/fault"
)

// MaxIDBytes is the engine's limit. A longer ID fails the whole bulk that holds it.
const MaxIDBytes = 512

// CheckID refuses an ID that the engine would refuse, or could confuse with another.
func CheckID(id string) error {
	switch {
	case id == "":
		return fault.Reject(errors.New("the ID is empty"))
	case len(id) > MaxIDBytes:
		return fault.Reject(fmt.Errorf("the ID has %d bytes, and the limit is %d", len(id), MaxIDBytes))
	case !utf8.ValidString(id):
		return fault.Reject(errors.New("the ID is not valid UTF-8"))
	}
	return nil
}

// LooksGenerated knows the engine's own IDs by their length, and by the highest byte of the time in them, which is 1 or 2 until 2074.
// That byte is the sixth. In Elasticsearch's logsdb indices, an ID starts with the time.
func LooksGenerated(id string) bool {
	const length, decodedLength = 20, 15
	if len(id) != length {
		return false
	}
	raw, err := base64.RawURLEncoding.DecodeString(id)
	if err != nil || len(raw) != decodedLength {
		return false
	}
	return raw[5] == 1 || raw[5] == 2 || startsWithPastTime(raw)
}

// startsWithPastTime reads the first two bytes of a time in milliseconds. It is strict, because words such as
// ARTICLE and Account decode to times too, but to ones from before logsdb.
func startsWithPastTime(raw []byte) bool {
	const firstLogsDB = 0x0190 // June 2024
	start := int64(binary.BigEndian.Uint16(raw))
	return start >= firstLogsDB && start <= time.Now().UnixMilli()>>32+1
}

// DocumentLine returns a copy of a JSON object that is safe as one line of a bulk.
// Only whitespace changes.
func DocumentLine(body []byte) ([]byte, error) { return AppendDocumentLine(nil, body) }

// AppendDocumentLine is DocumentLine into a buffer.
func AppendDocumentLine(dst, body []byte) ([]byte, error) {
	body = bytes.Trim(body, " \t\r\n")
	switch {
	case len(body) == 0:
		return nil, fault.Reject(errors.New("the body is empty"))
	case !utf8.Valid(body):
		return nil, fault.Reject(errors.New("the body is not valid UTF-8"))
	}
	if err := CheckJSON(body); err != nil {
		return nil, fault.Reject(fmt.Errorf("the body is not valid JSON: %w", err))
	}
	if body[0] != '{' {
		return nil, fault.Reject(errors.New("the body is not a JSON object"))
	}
	if bytes.IndexByte(body, '\n') < 0 && bytes.IndexByte(body, '\r') < 0 {
		return append(dst, body...), nil
	}
	line := bytes.NewBuffer(dst)
	err := json.Compact(line, body)
	return line.Bytes(), err
}

// OneLine returns a stored source as a line of a bulk. In JSON a line break can only stand between tokens.
func OneLine(source string) []byte { return []byte(lineBreaks.Replace(source)) }

var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")

// CheckJSON returns nil if text is one JSON value, and else the first fault in it.
func CheckJSON(text []byte) error {
	// This one is many times faster, but recurses without a limit and cannot say what is wrong.
	const safeDepth = 1000
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= safeDepth && fastjson.Valid(text) {
		return nil
	}
	return json.Unmarshal(text, new(json.RawMessage))
}

// Without returns an object's text with some top-level members cut out.
func Without(object gjson.Result, names ...string) string {
	var kept []string
	for key, value := range object.ForEach {
		if !slices.Contains(names, key.Str) {
			kept = append(kept, key.Raw+":"+value.Raw)
		}
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// AppendString appends s as a JSON string.
func AppendString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	plain := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, s[plain:i]...)
		plain = i + 1
		if c < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		} else {
			dst = append(dst, '\\', c)
		}
	}
	return append(append(dst, s[plain:]...), '"')
}

// Quote returns s as a JSON string.
func Quote(s string) string { return string(AppendString(nil, s)) }

// AppendField appends `,"name":"value"`, or nothing if value is empty.
func AppendField(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	return AppendString(appendName(dst, name), value)
}

// AppendNumber appends `,"name":value`.
func AppendNumber(dst []byte, name string, value int64) []byte {
	return strconv.AppendInt(appendName(dst, name), value, 10)
}

func appendName(dst []byte, name string) []byte {
	return append(append(append(dst, ',', '"'), name...), '"', ':')
}

// kept returns got without holding on to the reply that it is part of. It is nearly always expected.
func kept(got, expected string) string {
	if got == expected {
		return expected
	}
	return strings.Clone(got)
}
