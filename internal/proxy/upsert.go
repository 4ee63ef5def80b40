package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

var updateFields = []string{"doc", "script", "upsert", "doc_as_upsert", "scripted_upsert", "detect_noop", "_source", "if_seq_no", "if_primary_term"}

// withoutUpsert returns a body that cannot make a document, and the document that an update would have made.
func withoutUpsert(a *action) (body, upsert []byte, err error) {
	if a.verb == verbDelete {
		return nil, nil, nil
	}
	if body, err = es.DocumentLine(a.body); err != nil || a.verb != verbUpdate {
		return body, nil, err
	}
	update := gjson.ParseBytes(body)
	for key := range update.ForEach {
		if !slices.Contains(updateFields, key.Str) {
			return nil, nil, unsupported("[" + key.Str + "] in an update")
		}
	}
	doc, made := update.Get("doc"), update.Get("upsert")
	if update.Get("doc_as_upsert").Bool() {
		made = doc
	}
	source := update.Get("_source")
	switch {
	case update.Get("scripted_upsert").Bool():
		return nil, nil, unsupported("[scripted_upsert]")
	case doc.Exists() == update.Get("script").Exists(), doc.Exists() && !doc.IsObject():
		return nil, nil, newFailure(http.StatusBadRequest, "action_request_validation_exception", "an update needs either a script or a doc")
	case !made.Exists() || made.Type == gjson.Null:
	case a.conditional || update.Get("if_seq_no").Exists():
		return nil, nil, unsupported("[if_seq_no] with an upsert")
	case a.wantsSource || source.Exists() && source.Type != gjson.False:
		return nil, nil, unsupported("[_source] with an upsert")
	default:
		upsert = []byte(made.Raw)
	}
	return []byte(address.Without(update, "upsert", "doc_as_upsert")), upsert, nil
}

// checkDocAsUpsert refuses doc_as_upsert where an ingest pipeline applies. The engine would run that on
// the partial document, and does not once the upsert is removed.
func (c *caller) checkDocAsUpsert(ctx context.Context, a *action, holder *resolver.Location) error {
	if a.verb != verbUpdate || !gjson.GetBytes(a.body, "doc_as_upsert").Bool() {
		return nil
	}
	index := a.index
	if holder != nil {
		index = holder.Index
	}
	settings, err := c.settings.Get(ctx, index)
	if err != nil && fault.Classify(err) != fault.Rejected {
		return err
	}
	if pipelines := settings.Pipelines(a.pipeline); len(pipelines) > 0 {
		return unsupported(fmt.Sprintf("[doc_as_upsert] with the ingest pipeline [%s]", pipelines[0]))
	}
	return nil
}
