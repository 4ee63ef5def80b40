package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/importer/records"
)

// trimmer takes fields out of bodies. It runs after addressing, so it changes no ID.
type trimmer struct {
	drop      []string
	keepNulls bool
	toldNulls bool
	unmatched []string // those of drop that no record has had
	told      []string // the metadata fields that the user knows to leave the body
	notify    func(string)
}

func newTrimmer(flags Address, keepNulls bool, notify func(string)) *trimmer {
	t := &trimmer{drop: flags.DropField, unmatched: slices.Clone(flags.DropField), keepNulls: keepNulls, notify: notify}
	if len(flags.IDField) == 1 && (flags.IDField[0] == "_id" || flags.IDField[0] == "_id.$oid") {
		t.told = []string{"_id"}
	}
	return t
}

func (t *trimmer) apply(record *records.Record) {
	for _, path := range t.drop {
		var found bool
		record.Source, found = fieldsOf(record).Drop(path)
		if found {
			t.unmatched = slices.DeleteFunc(t.unmatched, func(other string) bool { return other == path })
		}
	}
	if record.Nulls != nil && !t.keepNulls {
		t.dropNulls(record)
	}
	if len(t.told) > 0 || strings.Contains(record.Source, `"_i`) {
		t.dropMetadata(record)
	}
}

func (t *trimmer) dropNulls(record *records.Record) {
	record.Source = es.Without(gjson.Parse(record.Source), record.Nulls...)
	if !t.toldNulls {
		t.toldNulls = true
		t.notify(record.File + `: leaving out the cells that hold \N or NULL without quotes; --as-written keeps them as text`)
	}
}

// The engine refuses _id and _index in a body. Beside _index, which marks an export from the engine,
// the other names are its own too. Elsewhere they can be the user's.
var (
	idOnly      = []string{"_id"}
	allMetadata = []string{"_id", "_index", "_score", "_type", "_routing", "_version", "_seq_no", "_primary_term", "_ignored"}
)

func (t *trimmer) dropMetadata(record *records.Record) {
	object := gjson.Parse(record.Source)
	metadata := idOnly
	if object.Get("_index").Exists() {
		metadata = allMetadata
	}
	var present []string
	for _, name := range metadata {
		if object.Get(name).Exists() {
			present = append(present, name)
		}
	}
	if present == nil {
		return
	}
	record.Source = es.Without(object, present...)
	news := slices.DeleteFunc(present, func(name string) bool { return slices.Contains(t.told, name) })
	if len(news) > 0 {
		t.told = append(t.told, news...)
		t.notify(fmt.Sprintf("%s: leaving the engine's metadata out of the bodies: %s", record.File, strings.Join(news, ", ")))
	}
}

// finish is for the end of the input.
func (t *trimmer) finish() {
	for _, path := range t.unmatched {
		t.notify(fmt.Sprintf("warning: no record had the field %q, which --drop-field names", path))
	}
}
