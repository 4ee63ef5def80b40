package records

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/importer/address"
)

// shapeReader reads JSON objects as plain documents, search hits or bulk actions.
// With no format given, the first valid object decides.
type shapeReader struct {
	values   *valueReader
	preamble *Preamble
	peeked   *Record
}

func newShapeReader(values *valueReader, format Format) *shapeReader {
	if format == NDJSON {
		format = JSON
	}
	return &shapeReader{values: values, preamble: &Preamble{Format: format}}
}

func (r *shapeReader) next() (record *Record, err error) {
	record, r.peeked = r.peeked, nil
	if record == nil {
		record, err = r.values.next()
		if err != nil {
			return nil, err
		}
	}
	object := gjson.Parse(record.Source)
	if r.preamble.Format == Auto {
		r.preamble = &Preamble{Format: shapeOf(record, object)}
	}
	record.Preamble = r.preamble
	if record.Err != nil {
		return record, nil
	}
	switch r.preamble.Format {
	case Hits:
		unwrapHit(record, object)
	case Bulk:
		err = r.pair(record, object)
	}
	return record, err
}

var startOfAction = regexp.MustCompile(`^\{\s*"(create|index|update|delete)"\s*:\s*\{\s*"?_`)

func shapeOf(record *Record, object gjson.Result) Format {
	action, _ := asAction(object)
	switch {
	case action != "", record.Err != nil && startOfAction.MatchString(record.Text):
		return Bulk
	case record.Err != nil:
		return Auto
	case isHit(object):
		return Hits
	default:
		return JSON
	}
}

var hitFields = []string{"sort", "fields", "highlight", "inner_hits", "matched_queries", "ignored_field_values", "found", "routing"}

// isHit is strict, because all of a hit but its _source is thrown away.
func isHit(object gjson.Result) bool {
	for key := range object.ForEach {
		if !strings.HasPrefix(key.Str, "_") && !slices.Contains(hitFields, key.Str) {
			return false
		}
	}
	return object.Get("_source").IsObject()
}

func unwrapHit(record *Record, hit gjson.Result) {
	source := hit.Get("_source")
	record.Source = source.Raw
	if !source.IsObject() {
		record.Source, record.Err = "", errors.New("the search hit has no _source object")
	}
	// Where _routing was asked for as a field, the reply has it there, alone or in an array.
	for _, routing := range hit.Get("fields._routing").Array() {
		record.Routing = routing.String()
	}
	record.address(hit)
}

// address copies what a hit or an action says about where its document belongs.
func (r *Record) address(meta gjson.Result) {
	for key, value := range meta.ForEach {
		var field *string
		switch key.Str {
		case "_id":
			field = &r.ID
		case "_index":
			field = &r.Index
		case "_routing", "routing":
			field = &r.Routing
		case "pipeline":
			field = &r.Pipeline
		}
		if field != nil && value.Type != gjson.Null {
			var err error
			*field, err = address.Scalar(key.Str, value)
			r.fail(err)
		}
	}
}

var (
	actions           = []string{"create", "index", "update", "delete"}
	actionFields      = []string{"_id", "_index", "_type", "routing", "_routing", "pipeline"}
	otherActionFields = []string{
		"version", "version_type", "if_seq_no", "if_primary_term", "retry_on_conflict", "require_alias", "dynamic_templates", "_source",
		"require_data_stream",
	}
)

// asAction returns the name and fields of a bulk action, or nothing if object is not one.
func asAction(object gjson.Result) (name string, meta gjson.Result) {
	for key, value := range object.ForEach {
		if name != "" || !slices.Contains(actions, key.Str) || !value.IsObject() {
			return "", gjson.Result{}
		}
		name, meta = key.Str, value
	}
	if name == "" || meta.Get("_id").Exists() || meta.Get("_index").Exists() {
		return name, meta
	}
	for key := range meta.ForEach {
		if !slices.Contains(actionFields, key.Str) && !slices.Contains(otherActionFields, key.Str) {
			return "", gjson.Result{}
		}
	}
	return name, meta
}

// setAction takes what an action asks for, beyond the address.
func (r *Record) setAction(action string, meta gjson.Result) error {
	// With no _id, the engine makes one up, and so never replaces.
	r.Replace = action == "index" && r.ID != ""
	r.Delete = action == "delete"
	versionType := meta.Get("version_type").Str
	versioned := (action == "index" || action == "delete") && (versionType == "external" || versionType == "external_gte")
	for key, value := range meta.ForEach {
		switch {
		case slices.Contains(actionFields, key.Str), value.Type == gjson.False:
		case key.Str == "retry_on_conflict" && action == "update": // the guard always retries
		case key.Str != "version" && key.Str != "version_type":
			return fmt.Errorf("the action's %q cannot be honoured by an import", key.Str)
		case !versioned:
			return fmt.Errorf("the action's %q can be honoured only on index and delete, with a version_type of external or external_gte", key.Str)
		}
	}
	if !versioned {
		return nil
	}
	version, err := address.Version("version", meta.Get("version"))
	r.Version, r.VersionType = version, versionType
	return err
}

// setUpdate leaves in Source the fields that the update would store, which is what types are inferred from.
func (r *Record) setUpdate() {
	r.Update, r.Source = r.Source, "{}"
	for _, field := range []string{"upsert", "doc"} {
		if fields := gjson.Get(r.Update, field); fields.IsObject() {
			r.Source = fields.Raw
		}
	}
}

// pair joins an action to the document after it.
func (r *shapeReader) pair(record *Record, object gjson.Result) error {
	action, meta := asAction(object)
	record.Source = ""
	if action == "" {
		record.Err = errors.New("expected a bulk action; if the file holds plain documents, use --format json")
		return nil
	}
	record.address(meta)
	if err := record.setAction(action, meta); err != nil {
		record.Err = err
	}
	if record.Delete {
		return nil
	}
	document, err := r.values.next()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err == nil {
		if next, _ := asAction(gjson.Parse(document.Source)); next == "" {
			record.Text += "\n" + document.Text
			record.Source, record.Overflow = document.Source, document.Overflow
			record.fail(document.Err)
			if action == "update" && record.Err == nil {
				record.setUpdate()
			}
			return nil
		}
		r.peeked = document
	}
	record.Err = fmt.Errorf("the bulk action %q has no document after it", action)
	return nil
}
