package driver

// This file makes a batch's writes of claims and of documents.

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// engineTimeout bounds how long a shard that is down holds up the rest of its bulk.
func (d *Driver) engineTimeout() time.Duration {
	return min(max(d.config.Grace/2, 2*time.Second), d.config.RequestTimeout)
}

func (t *turn) writeClaims(ctx context.Context) {
	writes := make([]store.ClaimWrite, len(t.due))
	for i, j := range t.due {
		action := j.call.Action()
		writes[i] = store.ClaimWrite{Space: j.call.ResolvedSpace(), Claim: action.Claim, SentAt: t.sent.Wall, Delete: action.Op == protocol.DeleteClaim}
	}
	var (
		targets   map[string]*protocol.Target
		lookingUp sync.WaitGroup
	)
	if questions := t.freshQuestions(); len(questions) > 0 {
		lookingUp.Go(func() { targets = t.lookUp(ctx, questions) })
	}
	written := t.driver.store.SendClaims(ctx, t.driver.engineTimeout(), writes)
	lookingUp.Wait()
	if t.splits(written[0].Err) {
		return
	}
	now := t.driver.now()
	for i, j := range t.due {
		answer := t.newAnswer(written[i].Err)
		answer.Claim.Version, answer.Target = written[i].Version, targets[j.Name]
		t.step(j, answer, now)
	}
}

// splits reports whether the batch must queue again in parts. That is no resend: the engine has stored nothing.
func (t *turn) splits(err error) bool {
	switch {
	case err == nil, len(t.due) == 1:
	case es.WantsSmaller(err):
		t.split = tooLarge
	case t.stage == writing && es.IsMalformedBulk(err) && slices.ContainsFunc(t.due, (*Job).sendsUpdate):
		t.split = malformed // the engine parses every update before it stores any item
	case t.stage == writing && es.IsForbiddenBulk(err) && !access.Forbidden(err):
		t.split = malformed // a firewall objects to some document
	}
	return t.split != notSplit
}

func (j *Job) sendsUpdate() bool {
	op := j.call.Action().Op
	return op == protocol.PatchDoc || op == protocol.UpsertDoc
}

func (t *turn) writeDocs(ctx context.Context) {
	options := t.lane.key.options
	bulk := es.Bulk{Refresh: options.Refresh, Timeout: t.driver.engineTimeout()}
	bulk.Params, _ = url.ParseQuery(options.Params) // the proxy has encoded it
	if options.WaitForActiveShards != "" {
		bulk.Params.Set("wait_for_active_shards", options.WaitForActiveShards)
	}
	writes := t.encodeDocs()
	if len(writes) == 0 {
		return
	}
	written := t.driver.store.SendDocs(ctx, bulk, writes, func(i int) protocol.Place { return t.due[i].call.Action().Place })
	wentTogether := !slices.ContainsFunc(writes, func(w es.Write) bool { return w.Alone })
	if wentTogether && t.splits(written[0].Err) {
		return
	}
	now := t.driver.now()
	for i, j := range t.due {
		t.hearWrite(j, &written[i], now)
	}
}

// encodeDocs returns a write for each job that is due. It answers those that cannot be sent, which are then due no longer.
func (t *turn) encodeDocs() []es.Write {
	writes := make([]es.Write, 0, len(t.due))
	t.due = slices.DeleteFunc(t.due, func(j *Job) bool {
		var w es.Write
		j.encode(&w)
		if err := j.meetAliasPipelines(&w); err != nil {
			answer := t.newAnswer(err)
			answer.Withheld = true
			t.step(j, answer, t.driver.now())
			return true
		}
		// Only an index that the request names may be made by its write, as without createonce.
		makesIndex := w.Action != es.Delete || w.Versioning != protocol.Unversioned
		w.MustExist = makesIndex && (w.Index != j.Name || t.driver.controlsNewIndices())
		writes = append(writes, w)
		return false
	})
	return writes
}

// meetAliasPipelines gives a write to an older index of its alias the pipelines of the write index.
func (j *Job) meetAliasPipelines(w *es.Write) (err error) {
	action := j.call.Action()
	switch {
	case j.alias == nil, action.CopiesSource, !j.alias.IsOlder(action.Place.Index):
	case j.patchesAlone:
		err = j.alias.CheckSingleUpdate(action.Place.Index)
	case w.Action != es.Delete && action.Op != protocol.PatchDoc:
		w.Pipeline, err = j.alias.PipelineIn(action.Place.Index, j.Pipeline)
	}
	return err
}

func (d *Driver) controlsNewIndices() bool {
	return d.config.RequireIndex || d.config.CreateIndex != nil
}

func (j *Job) encode(w *es.Write) {
	action := j.call.Action()
	w.ID, w.Index, w.Routing, w.If = j.ID, action.Place.Index, action.Place.Routing, action.If
	w.Pipeline, w.Extra, w.Body = j.Pipeline, j.Extra, j.Body
	switch action.Op {
	case protocol.CreateDoc:
		w.Action, w.Index = es.Create, action.Place.WriteName()
	case protocol.ReplaceDoc, protocol.IndexVersioned:
		w.Action = es.Replace
	case protocol.UpsertDoc:
		w.Action, w.Alone = es.Update, j.upsertsAlone && action.Place.Stream == "" // only a bulk makes a document in a backing index
	case protocol.PatchDoc:
		w.Action, w.Pipeline, w.Body, w.Alone = es.Update, "", j.Patch, j.patchesAlone
	default:
		w.Action, w.Pipeline, w.Extra, w.Body = es.Delete, "", "", nil
	}
	if action.External.IsSet() {
		w.Versioning, w.If.Number = action.External.Versioning, action.External.Version
	}
	if action.CopiesSource { // a stored document has been through a default pipeline already
		w.Pipeline, w.Extra, w.Body = pipeline.None, "", es.OneLine(j.call.Found().Source)
	}
}

func (t *turn) hearWrite(j *Job, written *es.Written, now protocol.Instant) {
	action, err := j.call.Action(), written.Err
	switch {
	case err == nil:
	case es.IsTooLarge(err):
		err = es.TooLarge(j.size(), err)
	case es.IsMalformedBulk(err) && j.sendsUpdate():
		err = fault.Reject(err)
	case errors.Is(err, es.ErrRenamed):
		t.driver.renamers.add(j, err)
	}
	answer := t.newAnswer(err)
	answer.Noop, answer.Deleted = written.Noop, written.Deleted
	answer.Doc = protocol.Sighting{Presence: protocol.Absent, Place: action.Place, Version: written.Version, Shards: written.Shards}
	answer.Doc.Index, answer.Doc.Source = written.Index, written.Source
	if written.Status == http.StatusOK { // and not 201 or 404
		answer.Doc.Presence = protocol.Present
	}
	if err != nil {
		answer.MayLand = es.MayLand(err)
		t.silent = t.silent || answer.MayLand
		answer.Forbidden = access.Forbidden(err)
		answer.MappingRace = es.MayBeMappingRace(err)
		answer.MayBeStored = errors.Is(err, es.ErrFailureStore)
	}
	if answer.Class == fault.Blocked || err == nil && written.Index != action.Place.Index {
		t.driver.store.ForgetName(j.Name) // it has probably been rolled over
	}
	t.step(j, answer, now)
}
