package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/records"
)

var (
	errNoID    = errors.New("the record has no _id; choose one with --id-field, --id-hash or --id-hash-record, or use --resolve-pipelines if an ingest pipeline sets it")
	errNoIndex = errors.New("the record has no _index; choose one with --index")
)

// addresser gives records their ID, index and routing.
type addresser struct {
	flags   Address
	id      address.IDRule
	index   address.Template
	name    []byte            // scratch
	indices map[string]string // names that have passed the check, each as one string of its own
}

func newAddresser(flags Address) (*addresser, error) {
	index, err := address.ParseTemplate(flags.Index, flags.DateFormat)
	id := address.IDRule{Fields: flags.IDField, HashFields: flags.IDHash, HashRecord: flags.IDHashRecord}
	return &addresser{flags: flags, id: id, index: index, indices: map[string]string{}}, err
}

// fields returns every field that an address is made from.
func (a *addresser) fields() []string {
	fields := slices.Concat(a.id.Fields, a.id.HashFields, a.index.Fields())
	for _, field := range []string{a.flags.RoutingField, a.flags.VersionField} {
		if field != "" {
			fields = append(fields, field)
		}
	}
	return fields
}

func isTable(record *records.Record) bool { return record.Preamble.Format == records.CSV }

func fieldsOf(record *records.Record) address.Fields {
	return address.Fields{Object: gjson.Parse(record.Source), Columns: record.Preamble.Columns}
}

func (a *addresser) apply(record *records.Record) error {
	if record.Delete && (a.id.IsSet() || len(a.index.Fields()) > 0 || a.flags.RoutingField != "") {
		return errors.New("a delete has no document, so it cannot have the address that the flags take from one")
	}
	document := fieldsOf(record)
	if err := a.setID(record, document); err != nil {
		return err
	}
	if err := a.setIndex(record, document); err != nil {
		return err
	}
	if err := a.setVersion(record, document); err != nil {
		return err
	}
	record.Source = a.index.RelaxMongoDates(document)
	if a.flags.Pipeline != "" {
		record.Pipeline = a.flags.Pipeline
	}
	var err error
	if a.flags.RoutingField != "" {
		record.Routing, err = document.Text(a.flags.RoutingField)
	}
	return err
}

func (a *addresser) setID(record *records.Record, document address.Fields) error {
	if a.id.IsSet() {
		id, err := a.id.ID(document)
		if err != nil {
			return err
		}
		record.ID = id
	}
	if record.ID == "" && a.flags.ResolvePipelines && !a.id.IsSet() && !record.Delete {
		return nil // a pipeline may give it one
	}
	if record.ID == "" {
		return errNoID
	}
	if err := es.CheckID(record.ID); err != nil {
		return err
	}
	if len(a.id.Fields) == 1 {
		return checkIdentifies(a.id.Fields[0], record.ID, isTable(record))
	}
	// Among several hashed fields, one may well be empty or a rounded measurement.
	parts := a.id.Fields
	if len(a.id.HashFields) == 1 {
		parts = a.id.HashFields
	}
	for _, field := range parts {
		if err := checkIdentifies(field, document.Get(field).String(), isTable(record)); err != nil {
			return err
		}
	}
	return nil
}

// scientific is how a spreadsheet writes a number that is too long for its cell.
var scientific = regexp.MustCompile(`^-?\d(?:[.,](\d+))?[Ee]\+(\d{2,3})$`)

var missingValues = []string{`\N`, "NULL", "null", "#N/A"}

// checkIdentifies refuses a value that different records get when their real IDs are missing or lost.
func checkIdentifies(field, value string, inTable bool) error {
	value = strings.TrimSpace(value)
	switch {
	case value == "":
		return fmt.Errorf("field %q is blank", field)
	case inTable && slices.Contains(missingValues, value):
		return fmt.Errorf("field %q holds %s, which stands for a missing value", field, value)
	case !strings.Contains(value, "+"):
		return nil
	}
	match := scientific.FindStringSubmatch(value)
	if match == nil {
		return nil
	}
	const shortestRounded = 11 // a spreadsheet shows smaller numbers in full
	exponent, _ := strconv.Atoi(match[2])
	if exponent >= shortestRounded && exponent > len(match[1]) {
		return fmt.Errorf("field %q holds %q: a spreadsheet has rounded the ID; export the column as text", field, value)
	}
	return nil
}

func (a *addresser) setVersion(record *records.Record, document address.Fields) error {
	field := a.flags.VersionField
	if field == "" || record.Delete {
		return nil
	}
	version, err := address.Version(field, document.Get(field))
	record.Version, record.VersionType = version, string(guard.VersionExternal)
	return err
}

func (a *addresser) setIndex(record *records.Record, document address.Fields) error {
	name := a.name[:0]
	if a.index.IsSet() {
		var err error
		name, err = a.index.AppendName(name, document)
		if err != nil {
			return err
		}
	} else {
		name = append(name, record.Index...)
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
