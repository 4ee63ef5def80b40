package importer

// This file says what a record asks of the guard.

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/importer/records"
)

// checkChange refuses a change to a stored document that the user has ruled out.
func (r *Import) checkChange(record *records.Record) error {
	switch {
	case record.VersionType != "" && r.config.OnDuplicate == verify:
		return errors.New("a version replaces the stored document, which --on-duplicate verify does not do")
	case record.Delete && record.VersionType == "" && r.config.forbidsChanges():
		return fmt.Errorf(`the bulk action "delete" is not imported with --on-duplicate %s`, r.config.OnDuplicate)
	case record.Update != "" && r.config.forbidsChanges():
		return fmt.Errorf(`the bulk action "update" is not imported with --on-duplicate %s`, r.config.OnDuplicate)
	}
	return nil
}

// prepareUpdate makes an update of a record that is to be merged.
func (r *Import) prepareUpdate(record *records.Record) {
	switch {
	case record.Update != "" && gjson.Get(record.Update, "doc_as_upsert").Bool():
		record.Pipeline = "" // the engine gives an action's pipeline only to an upsert field
	case record.Update == "" && r.config.OnDuplicate == merge && !record.Delete && record.VersionType == "":
		record.Update = `{"doc_as_upsert":true,"doc":` + record.Source + `}`
	}
}

func (r *Import) request(record *records.Record) guard.Request {
	if record.Err != nil {
		// With no index the guard rejects it unsent, in its turn and within the same bound on memory.
		return guard.Request{Body: record.Text, Tag: record}
	}
	request := guard.Request{
		ID: record.ID, Index: record.Index, Routing: record.Routing, Pipeline: record.Pipeline, Tag: record,
		Version: record.Version, VersionType: guard.VersionType(record.VersionType),
		SkipRouting: r.config.Results == "", Compare: r.config.OnDuplicate != skip,
	}
	switch {
	case record.Delete:
		request.Delete = true
	case record.Update != "":
		request.Update, request.Body = true, record.Update
	default:
		request.Replace = r.config.OnDuplicate == replace || record.Replace && !r.config.forbidsChanges()
		request.Body = record.Source
	}
	return request
}
