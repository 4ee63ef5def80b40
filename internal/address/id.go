package address

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/canonical"
	"github.com/createonce/createonce/internal/es"
)

// IDRule derives an ID from a document. At most one of its fields is set.
//
// The derivation is a stored format: a change would give old records new IDs, and so duplicates.
type IDRule struct {
	Fields     []string
	HashFields []string
	HashRecord bool
}

// IsSet reports whether there is a rule.
func (r IDRule) IsSet() bool { return len(r.Fields)+len(r.HashFields) > 0 || r.HashRecord }

var escapePart = strings.NewReplacer("%", "%25", ":", "%3A")

// ID applies the rule.
func (r IDRule) ID(document Fields) (string, error) {
	switch {
	case r.HashRecord:
		return hash(document.Object), nil
	case len(r.HashFields) > 0:
		return r.hashFields(document)
	case len(r.Fields) == 1:
		return document.Text(r.Fields[0])
	}
	parts := make([]string, len(r.Fields))
	for i, path := range r.Fields {
		text, err := document.Text(path)
		if err != nil {
			return "", err
		}
		parts[i] = escapePart.Replace(text)
	}
	return strings.Join(parts, ":"), nil
}

func (r IDRule) hashFields(document Fields) (string, error) {
	var members []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(r.HashFields))) {
		if value := document.Get(path); value.Exists() {
			members = append(members, es.Quote(path)+":"+value.Raw)
		}
	}
	if len(members) == 0 {
		return "", fmt.Errorf("%w among %q", errNoField, r.HashFields)
	}
	return hash(gjson.Parse("{" + strings.Join(members, ",") + "}")), nil
}

func hash(object gjson.Result) string {
	const keptBytes = 20
	sum := sha256.Sum256(canonical.Append(nil, object))
	return hex.EncodeToString(sum[:keptBytes])
}
