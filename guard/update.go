package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

// Update reads the document with this ID, wherever it lives, and stores what change returns: a body
// as in Request. If another write came between, it calls change again with the newer document.
// If change returns a nil body nothing is written, and if it returns an error Update returns that.
// The index's default ingest pipeline does not run again, but a final pipeline does.
//
// Update never creates a document. For a missing one the error matches resolver.ErrNotFound and
// ErrRejected. If it cannot learn whether its write landed, it returns ErrUnknown.
//
// One limit is common to all optimistic updates on this engine: when it re-runs a write in a
// failover, the conflict can be with the call's own write, and change is then applied twice.
func (g *Guard) Update(ctx context.Context, id string, change func(resolver.Document) (any, error)) (resolver.Document, error) {
	var (
		updated   resolver.Document
		changeErr error
	)
	err := g.modify(ctx, id, func(r *retrier, doc resolver.Document) (err error) {
		if doc.Source == nil {
			return fmt.Errorf("cannot update the document: index %q keeps no _source", doc.Index)
		}
		var body any
		if body, changeErr = change(doc); changeErr != nil {
			return nil
		}
		if body != nil {
			doc, err = r.overwrite(doc, body)
		}
		if err == nil {
			updated = doc
		}
		return err
	})
	if changeErr != nil {
		return resolver.Document{}, changeErr
	}
	return updated, err
}

// Delete deletes the document with this ID, wherever it lives. For a missing one the error matches
// resolver.ErrNotFound and ErrRejected.
//
// The claim stays, so the ID returns to the same place if it is created again, until it is released.
// If a reply is lost and the ID has a newer document, which may be a new creator's, Delete leaves
// that alone and returns ErrUnknown. Update's limit in a failover applies here too.
func (g *Guard) Delete(ctx context.Context, id string) error {
	return g.modify(ctx, id, func(r *retrier, doc resolver.Document) error {
		_, err := r.writeIfUnchanged(es.Delete, doc, nil)
		if errors.Is(err, ErrUnknown) {
			if _, readErr := r.read(); errors.Is(readErr, resolver.ErrNotFound) {
				return nil
			}
		}
		return err
	})
}

// byID runs an operation on one ID, on the caller's goroutine.
func (g *Guard) byID(ctx context.Context, id string, operation func(*retrier) error) error {
	ctx, leave, err := g.enter(ctx)
	if err != nil {
		return failure(id, err)
	}
	defer leave()
	if err = es.CheckID(id); err == nil {
		err = operation(new(g.newRetrier(ctx, id)))
	}
	if err != nil {
		return failure(id, err)
	}
	return nil
}

// noPipeline skips an index's default pipeline, which a stored document has already been through.
const noPipeline = "_none"

// errOvertaken means that a conditional write lost to another, and was not applied.
var errOvertaken = errors.New("other writers keep changing the document")

// modify reads the document and hands it to write, until write is not overtaken.
func (g *Guard) modify(ctx context.Context, id string, write func(*retrier, resolver.Document) error) error {
	return g.byID(ctx, id, func(r *retrier) error {
		for {
			doc, err := r.read()
			if err == nil {
				err = write(r, doc)
			}
			if !errors.Is(err, errOvertaken) {
				return err
			}
			if err := r.backOff(err); err != nil {
				return err
			}
		}
	})
}

func (r *retrier) read() (doc resolver.Document, err error) {
	err = r.until(func() error {
		doc, err = r.guard.resolver.Get(r.ctx, r.id)
		return err
	})
	if errors.Is(err, resolver.ErrNotFound) || errors.Is(err, resolver.ErrIndexGone) {
		err = fault.Reject(err)
	}
	return doc, err
}

func (r *retrier) overwrite(doc resolver.Document, body any) (resolver.Document, error) {
	raw, err := encodeBody(body)
	if err != nil {
		return doc, err
	}
	if doc.Source, err = es.DocumentLine(raw); err != nil {
		return doc, err
	}
	answer, err := r.writeIfUnchanged(es.Replace, doc, doc.Source)
	doc.Version = resolver.Version(answer.Version)
	return doc, err
}

// writeIfUnchanged applies one write at most once. Sending it again is safe, since all copies name
// one version. But once a copy may have landed, a refusal no longer shows that none did.
func (r *retrier) writeIfUnchanged(action es.Action, doc resolver.Document, body []byte) (es.Written, error) {
	write := es.Write{Action: action, Index: doc.Index, ID: doc.ID, Routing: doc.Routing, If: es.Version(doc.Version), Body: body}
	if action == es.Replace {
		write.Pipeline = noPipeline
	}
	var doubt error
	for {
		answer, err := r.guard.writers[RefreshNone].Write(r.ctx, write, nil)
		class := fault.Classify(err)
		if errors.Is(err, es.ErrRenamed) {
			return answer, r.renamedError(doc.Index, noPipeline)
		}
		if (class == fault.OK || class == fault.Conflict) && answer.Index != doc.Index {
			if err := r.checkOtherIndex(answer.Index, claims.Place{Index: doc.Index}, noPipeline); err != nil {
				return answer, newError(r.id, ErrUnknown, errors.New(err.Error()))
			}
		}
		if class == fault.Unknown || class == fault.Throttled {
			doubt = err
		}
		if class.Transient() {
			if err = r.backOff(err); err == nil {
				continue
			}
		}
		switch {
		case err == nil:
			return answer, nil
		case doubt != nil:
			return answer, newError(r.id, ErrUnknown, doubt)
		case class == fault.Conflict, class == fault.NoIndex:
			return answer, errOvertaken
		default:
			return answer, err
		}
	}
}
