package guard

import (
	"context"
	"encoding/json"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/resolver"
)

// Refreshing returns the same guard, with the refresh policy for Update, Delete and Move.
func (g *Guard) Refreshing(policy Refresh) *Guard {
	refreshing := *g
	refreshing.refresh = policy
	return &refreshing
}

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
	j := driver.NewJob()
	defer j.Recycle()
	var changeErr error
	j.ID, j.Kind, j.Pipeline = id, protocol.Update, pipeline.None
	j.Change = func(found *protocol.Sighting) ([]byte, error) {
		var body any
		body, changeErr = change(document(id, found))
		if changeErr != nil || body == nil {
			return nil, nil
		}
		raw, err := encodeBody(body)
		if raw == nil {
			raw = []byte{} // an empty body, which is refused, and not "write nothing"
		}
		return raw, err
	}
	result, err := g.modify(ctx, j)
	switch {
	case changeErr != nil:
		return resolver.Document{}, changeErr
	case err != nil:
		return resolver.Document{}, err
	case result.Outcome == protocol.Replaced:
		result.Doc.Source = string(j.Body)
	}
	return document(id, &result.Doc), nil
}

func document(id string, doc *protocol.Sighting) resolver.Document {
	return resolver.Document{
		Location: resolver.Location{ID: id, Index: doc.Index, Routing: doc.Routing},
		Version:  resolver.Version(doc.Version),
		Source:   json.RawMessage(doc.Source),
	}
}

// Delete deletes the document with this ID, wherever it lives. For a missing one the error matches
// resolver.ErrNotFound and ErrRejected.
//
// The ID is then free for any index. If a reply is lost and the ID has a newer document, which may be a new creator's, Delete leaves
// that alone and returns ErrUnknown. Update's limit in a failover applies here too.
func (g *Guard) Delete(ctx context.Context, id string) error {
	j := driver.NewJob()
	defer j.Recycle()
	j.ID, j.Kind = id, protocol.Delete
	_, err := g.modify(ctx, j)
	return err
}

func (g *Guard) modify(ctx context.Context, j *driver.Job) (*protocol.Result, error) {
	if err := g.refresh.check(); err != nil {
		return nil, newError(j.ID, protocol.Rejected, err)
	}
	j.Scope, j.Refresh = g.scope, string(g.refresh)
	result := g.driver.Run(ctx, j)
	if result.Outcome == protocol.NotFound {
		return nil, newError(j.ID, protocol.Rejected, result.Err)
	}
	return result, errorOf(j.ID, result)
}

// Move takes the document with this ID to another index or routing, whatever its scope's Moves says.
// Its source stays as it is, though a final pipeline runs. The outcome is Moved, or Located if it is there already.
// For a missing document the error matches resolver.ErrNotFound and ErrRejected.
func (g *Guard) Move(ctx context.Context, to resolver.Location) (Result, error) {
	req := Request{ID: to.ID, Index: to.Index, Routing: to.Routing, Refresh: g.refresh}
	j := driver.NewJob()
	defer j.Recycle()
	j.ID, j.Kind, j.Name, j.Routing, j.Refresh = to.ID, protocol.Relocate, to.Index, to.Routing, string(g.refresh)
	from := &protocol.Result{Failure: protocol.Rejected, Err: req.check()}
	if from.Err == nil {
		from = g.driver.Run(ctx, j)
	}
	if from.Outcome == protocol.NotFound {
		from = &protocol.Result{Failure: protocol.Rejected, Err: from.Err}
	}
	result := newResult(j, from)
	return result, result.Err
}

// Release removes the claim of an ID that has no document, and with it the memory of a versioned delete.
// An ID that is not claimed is no error.
//
// It returns ErrRejected if the document exists, and ErrPending while a write that the claim permitted can still land.
func (g *Guard) Release(ctx context.Context, id string) error {
	j := driver.NewJob()
	defer j.Recycle()
	j.ID, j.Kind, j.Scope = id, protocol.Release, g.scope
	return errorOf(id, g.driver.Run(ctx, j))
}
