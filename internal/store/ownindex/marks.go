package ownindex

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
)

// Marks give names a short value each. A write of _meta replaces all of it, so racing writers erase
// each other. A mark is a field of the mapping, which no document uses, and the engine merges fields.
type Marks map[string]string

// markPrefix is followed by the name in hexadecimal, as a field's name cannot hold every character.
const markPrefix = "createonce_"

type markField struct {
	Meta struct {
		Mark string `json:"mark"`
	} `json:"meta"`
}

func (m Marks) fields() string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		fields = append(fields, fmt.Sprintf(`"%s%x":{"type":"keyword","meta":{"mark":%s}}`, markPrefix, name, es.Quote(m[name])))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

// Marks returns all of the index's.
func (i Index) Marks() Marks {
	marks := Marks{}
	for field, definition := range i.Mappings.Fields {
		encoded, isMark := strings.CutPrefix(field, markPrefix)
		if name, err := hex.DecodeString(encoded); isMark && err == nil {
			marks[string(name)] = definition.Meta.Mark
		}
	}
	return marks
}

// With returns the names whose mark has this value, in order.
func (m Marks) With(value string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(name string) bool { return m[name] != value })
}
