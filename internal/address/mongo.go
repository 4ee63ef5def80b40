package address

import (
	"strings"

	"github.com/tidwall/gjson"
)

// unwrapMongo returns the string or number inside MongoDB's extended JSON, such as {"$oid":"55a0"}.
// It returns any other value as it is.
func unwrapMongo(value gjson.Result) gjson.Result {
	if !value.IsObject() {
		return value
	}
	members := value.Map()
	for _, wrapper := range []string{"$oid", "$uuid", "$date", "$numberLong", "$numberInt"} {
		inner, found := members[wrapper]
		if found && len(members) == 1 {
			return unwrapMongo(inner)
		}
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
