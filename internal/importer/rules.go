package importer

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// typeRule is a dynamic template, under its name. Inferred types take this form, and not that of properties,
// because a rule yields to an index template that maps the field or forbids new ones, even one that
// the role may not read.
//
// The names are a stored format: by them a later run knows the types that an import has chosen.
type typeRule map[string]dynamicTemplate

const (
	fieldRulePrefix  = "createonce field "
	numberRulePrefix = "createonce JSON "
)

type dynamicTemplate struct {
	MatchPattern     string       `json:"match_pattern,omitempty"`
	PathMatch        string       `json:"path_match,omitempty"`
	MatchMappingType string       `json:"match_mapping_type,omitempty"`
	Mapping          fieldMapping `json:"mapping"`
}

type fieldMapping struct {
	Type            string                  `json:"type"`
	Format          string                  `json:"format,omitempty"`
	IgnoreMalformed bool                    `json:"ignore_malformed,omitempty"`
	IgnoreAbove     int                     `json:"ignore_above,omitempty"`
	Fields          map[string]fieldMapping `json:"fields,omitempty"`
}

// fieldRule uses a regular expression, because a simple pattern cannot escape a * in a name.
func fieldRule(path string, mapping fieldMapping) typeRule {
	return typeRule{fieldRulePrefix + path: {MatchPattern: "regex", PathMatch: regexp.QuoteMeta(path), Mapping: mapping}}
}

// jsonNumberRules also reach the fields that no sample has. The engine would choose long, which cuts a
// later fraction, or float, which keeps seven digits.
var jsonNumberRules = []typeRule{
	{numberRulePrefix + "long": {MatchMappingType: "long", Mapping: fieldMapping{Type: "double"}}},
	{numberRulePrefix + "double": {MatchMappingType: "double", Mapping: fieldMapping{Type: "double"}}},
}

// chosenTypes has, by path, the types that an import chose for an index, and "" for a field that somebody
// else has mapped. It is nil for an index that has no inferred types.
type chosenTypes map[string]string

func readChosenTypes(mappings gjson.Result) chosenTypes {
	chosen, inferred := chosenTypes{}, false
	for _, rule := range mappings.Get("dynamic_templates").ForEach {
		for name, template := range rule.ForEach {
			inferred = inferred || strings.HasPrefix(name.Str, numberRulePrefix)
			if path, found := strings.CutPrefix(name.Str, fieldRulePrefix); found {
				chosen[path] = template.Get("mapping.type").Str
			}
		}
	}
	if !inferred {
		return nil
	}
	chosen.yieldTo(mappings, "")
	return chosen
}

// yieldTo notes the fields that have got another type than the rules give.
func (c chosenTypes) yieldTo(object gjson.Result, prefix string) {
	for name, field := range object.Get("properties").ForEach {
		path := prefix + name.Str
		if ruled, found := c[path]; field.Get("type").Str != ruled && (found || field.Get("type").Str != "double") {
			c[path] = ""
		}
		c.yieldTo(field, path+".")
	}
}

var numberTypesByName = map[string]fieldTypes{"long": longType, "double": doubleType}

// check refuses a document with a value that the engine would accept, and index as another.
func (c chosenTypes) check(document string) (err error) {
	if c == nil {
		return nil
	}
	var scratch [longestPath]byte
	eachValue(gjson.Parse(document), scratch[:0], func(path []byte, text string, kind gjson.Type) bool {
		name, known := c[string(path)]
		if !known && kind == gjson.Number && len(text) > doubleDigits {
			name = "double"
		}
		wanted := numberTypesByName[name]
		if wanted != 0 && typesOfNumber(text)&wanted == 0 && !isPlaceholder(text) {
			err = fmt.Errorf("field %.100q holds %.40q, which its inferred type, %s, cannot keep; "+
				"choose the types of a new index with --mapping, or send the value anyway with --as-written", string(path), text, name)
		}
		return err == nil
	})
	return err
}
