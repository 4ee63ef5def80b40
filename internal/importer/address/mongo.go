package address

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

var mongoWrappers = []string{"$oid", "$uuid", "$date", "$numberLong", "$numberInt"}

// unwrapMongo returns the string or number inside MongoDB's extended JSON, such as {"$oid":"55a0"}.
// It returns any other value as it is.
func unwrapMongo(value gjson.Result) gjson.Result {
	if !value.IsObject() {
		return value
	}
	var inner gjson.Result
	for key, member := range value.ForEach {
		if inner.Exists() || !slices.Contains(mongoWrappers, key.Str) {
			return value
		}
		inner = member
	}
	if inner.Exists() {
		return unwrapMongo(inner)
	}
	return value
}

// isMongoMillis reports whether a field is a $date in the form that counts milliseconds.
func isMongoMillis(path string, value gjson.Result) bool {
	if !value.IsObject() {
		return false
	}
	if !strings.HasSuffix(path, "$date") {
		value = value.Get("$date")
	}
	return value.Type == gjson.Number || value.Get("$numberLong").Exists()
}

// RelaxMongoDates returns the document's text with the template's dates as {"$date":"ISO 8601"}, where
// they were {"$date":{"$numberLong":…}}. An export mixes the two, and no mapping takes both.
func (t Template) RelaxMongoDates(document Fields) string {
	for _, part := range t.parts {
		text := document.Object.Raw
		if part.date == nil || !strings.Contains(text, "$numberLong") {
			continue
		}
		value := document.Get(part.field)
		if !strings.HasSuffix(part.field, "$date") {
			value = value.Get("$date")
		}
		date, err := parseEpoch(value.Get("$numberLong").Str, time.Millisecond)
		if err == nil {
			iso := date.UTC().Format(`"2006-01-02T15:04:05.999Z"`)
			document.Object = gjson.Parse(text[:value.Index] + iso + text[value.Index+len(value.Raw):])
		}
	}
	return document.Object.Raw
}
