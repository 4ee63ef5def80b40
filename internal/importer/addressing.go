package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/importer/address"
	"github.com/createonce/createonce/internal/importer/records"
)

var (
	errNoID = errors.New("the record has no _id; choose one with --id-field, --id-hash or --id-hash-record " +
		"(a dry run does not read the scope's --id-hash, and runs no pipeline without --pipeline)")
	errNoPipelineID = errors.New("the record has no _id, and no ingest pipeline gave it one; choose one with --id-field, --id-hash or --id-hash-record")
	errNoIndex      = errors.New("the record has no _index; choose one with --index")
)

// addresser gives records their ID, index and routing.
type addresser struct {
	flags     Address
	asWritten bool
	version   *address.VersionField
	id        address.IDRule
	index     address.Template
	// scopeHash returns the fields from which the scope of an index derives IDs. It is nil in a dry run.
	scopeHash func(index string) ([]string, error)
	// pipelineEffect says what pipelines may do to a record. It is nil in a dry run that has no engine.
	pipelineEffect func(index, asked string) (pipeline.Effect, error)
	warn           func(string)
	name           []byte            // scratch
	indices        map[string]string // names that have passed the check, each as one string of its own
}

func newAddresser(flags Address, asWritten bool) (*addresser, error) {
	index, err := address.ParseTemplate(flags.Index, flags.DateFormat)
	if err != nil {
		return nil, err
	}
	version, err := address.NewVersionField(flags.VersionField, flags.DateFormat)
	id := address.IDRule{Fields: flags.IDField, HashFields: flags.IDHash, HashRecord: flags.IDHashRecord}
	return &addresser{flags: flags, asWritten: asWritten, id: id, index: index, version: version, indices: map[string]string{}}, err
}

// fields returns every field that an address is made from.
func (a *addresser) fields() []string {
	fields := slices.Concat(a.id.Fields, a.id.Hashed(), a.index.Fields())
	for _, field := range []string{a.flags.RoutingField, a.flags.VersionField} {
		if field != "" {
			fields = append(fields, field)
		}
	}
	return fields
}

func isTable(record *records.Record) bool { return record.Preamble.Format == records.CSV }

func fieldsOf(record *records.Record) address.Fields {
	return address.Fields{Object: gjson.Parse(record.Source), Columns: record.Preamble.Columns, Index: record.Index}
}

func (a *addresser) apply(record *records.Record) error {
	if record.Delete && a.needsDocument() {
		return errors.New("a delete has no document, so it cannot have the address that the flags take from one")
	}
	if record.Update != "" && (a.needsDocument() || a.flags.VersionField != "" || len(a.flags.DropField) > 0) {
		return errors.New("an update is sent as it is written, so the flags can neither take an address or a version from it nor drop a field")
	}
	document := fieldsOf(record)
	idErr := a.setID(record, document)
	if idErr != nil && !errors.Is(idErr, errNoID) {
		return idErr
	}
	if err := a.setIndex(record, document); err != nil {
		return cmp.Or(idErr, err)
	}
	if a.flags.Pipeline != "" {
		record.Pipeline = a.flags.Pipeline
	}
	err := a.setScopeID(record, document, idErr)
	if errors.Is(err, errNoID) {
		err = a.leaveIDToPipeline(record)
	}
	if err != nil {
		return err
	}
	if err := a.setVersion(record, document); err != nil {
		return err
	}
	record.Source = a.index.RelaxMongoDates(document)
	if a.flags.RoutingField != "" {
		record.Routing, err = document.Text(a.flags.RoutingField)
	}
	return err
}

func (a *addresser) needsDocument() bool {
	isOfDocument := func(field string) bool { return field != "_index" }
	return a.id.IsSet() || a.flags.RoutingField != "" || slices.ContainsFunc(a.index.Fields(), isOfDocument)
}

func (a *addresser) setID(record *records.Record, document address.Fields) (err error) {
	own := record.ID
	switch {
	case a.id.IsSet():
		record.ID, err = a.id.ID(document)
	case own != "":
	case document.Get("_id").Exists(): // as in an export from Kibana or MongoDB
		record.ID, err = document.Text("_id")
	default:
		return errNoID
	}
	if err != nil {
		return err
	}
	// A bulk action asks to replace the document with its own ID, and no other.
	record.Replace = record.Replace && record.ID == own
	if err := es.CheckID(record.ID); err != nil {
		return err
	}
	if a.asWritten || record.ID == own {
		return nil
	}
	return checkParts(a.id, record, document)
}

// setScopeID gives a record that has no ID the one that serve would, if its scope derives IDs.
func (a *addresser) setScopeID(record *records.Record, document address.Fields, otherwise error) error {
	if record.ID != "" || a.scopeHash == nil || record.Delete || record.Update != "" {
		return otherwise
	}
	fields, err := a.scopeHash(record.Index)
	if err != nil || len(fields) == 0 {
		return cmp.Or(err, otherwise)
	}
	rule := address.IDRule{HashFields: fields}
	if field := rule.Lacking(document); field != "" {
		a.warn(fmt.Sprintf("the record lacks %q, which its scope's --id-hash names, so it is hashed whole", field))
	}
	if record.ID, err = rule.ID(document); err != nil || a.asWritten {
		return err
	}
	return checkParts(rule, record, document)
}

// leaveIDToPipeline lets a record go on without an ID, if a pipeline may give it one.
func (a *addresser) leaveIDToPipeline(record *records.Record) error {
	if a.pipelineEffect == nil || record.Delete || record.Update != "" {
		return errNoID
	}
	effect, err := a.pipelineEffect(record.Index, record.Pipeline)
	if err == nil && !effect.Has(pipeline.SetsID|pipeline.Unseen) {
		return errNoID
	}
	return stopUnlessRejected(err)
}

// checkParts looks for damage in the values that an ID is made from.
func checkParts(rule address.IDRule, record *records.Record, document address.Fields) error {
	switch {
	case len(rule.HashFields) == 1 && rule.Lacking(document) == "": // among several, one may well be empty or a rounded measurement
		field := rule.Hashed()[0]
		return checkUndamaged(field, document.Get(field).String(), isTable(record))
	case len(rule.Fields) == 1:
		return checkUndamaged(rule.Fields[0], record.ID, isTable(record))
	case !rule.IsSet():
		return checkUndamaged("_id", record.ID, isTable(record))
	}
	for _, field := range rule.Fields {
		part, _ := document.Text(field) // the ID has been made from it
		if err := checkUndamaged(field, part, isTable(record)); err != nil {
			return err
		}
	}
	return nil
}

func (a *addresser) setVersion(record *records.Record, document address.Fields) error {
	if a.flags.VersionField == "" || record.Delete {
		return nil
	}
	version, err := a.version.Read(document)
	record.Version, record.VersionType = version, string(guard.VersionExternal)
	return err
}

func (a *addresser) setIndex(record *records.Record, document address.Fields) error {
	name := a.name[:0]
	switch {
	case a.index.IsSet():
		var err error
		name, err = a.index.AppendName(name, document)
		if err != nil {
			return err
		}
	case record.Index != "":
		name = append(name, record.Index...)
	default:
		name = append(name, document.Get("_index").Str...)
	}
	a.name = name
	if len(name) == 0 {
		return errNoIndex
	}
	index, checked := a.indices[string(name)]
	if !checked {
		index = string(name)
		if err := names.Check(index); err != nil {
			return err
		}
		if len(a.indices) == mostIndices {
			clear(a.indices)
		}
		a.indices[index] = index
	}
	record.Index = index
	return nil
}

// mostIndices bounds what is kept for each index, as a template can give every record its own.
const mostIndices = 10_000
