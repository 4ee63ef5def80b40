package address

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/es/canonical"
)

// IDRule derives an ID from a document. At most one of its fields is set.
//
// The derivation is a stored format: a change would give old records new IDs, and so duplicates.
type IDRule struct {
	Fields     []string
	HashFields []string // one that ends with ? is optional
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
		return r.hashFields(document), nil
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

// Hashed returns the paths of HashFields.
func (r IDRule) Hashed() []string {
	paths := make([]string, len(r.HashFields))
	for i, field := range r.HashFields {
		paths[i] = strings.TrimSuffix(field, "?")
	}
	return paths
}

// Lacking returns a field that the hash needs, and that the document lacks or has null in.
func (r IDRule) Lacking(document Fields) string {
	for _, field := range r.HashFields {
		if !strings.HasSuffix(field, "?") && document.Get(field).Type == gjson.Null {
			return field
		}
	}
	return ""
}

// hashFields hashes a document whole if its fields do not identify it, so that different documents get different IDs.
func (r IDRule) hashFields(document Fields) string {
	var members []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(r.Hashed()))) {
		if value := document.Get(path); value.Exists() {
			members = append(members, es.Quote(path)+":"+value.Raw)
		}
	}
	if len(members) == 0 || r.Lacking(document) != "" {
		return hash(document.Object)
	}
	return hash(gjson.Parse("{" + strings.Join(members, ",") + "}"))
}

func hash(object gjson.Result) string {
	const keptBytes = 20
	sum := sha256.Sum256(canonical.Append(nil, object))
	return hex.EncodeToString(sum[:keptBytes])
}
