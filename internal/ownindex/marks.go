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

// Mark returns the value of one mark, or nothing.
func (i Index) Mark(name string) string {
	return i.Mappings.Fields[markPrefix+hex.EncodeToString([]byte(name))].Meta.Mark
}

// Marked returns the names whose mark has this value, in no order.
func (i Index) Marked(value string) (marked []string) {
	for field, definition := range i.Mappings.Fields {
		encoded, isMark := strings.CutPrefix(field, markPrefix)
		name, err := hex.DecodeString(encoded)
		if isMark && err == nil && definition.Meta.Mark == value {
			marked = append(marked, string(name))
		}
	}
	return marked
}
