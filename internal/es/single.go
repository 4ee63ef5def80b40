package es

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/createonce/createonce/internal/fault"
)

// sendApart sends each write by itself, all at once. Every failure is in the answers.
func (b Bulk) sendApart(ctx context.Context, c Client, writes []Write) []Written {
	answers := make([]Written, len(writes))
	var sending sync.WaitGroup
	for i := range writes {
		sending.Go(func() {
			if writes[i].Alone {
				answers[i] = b.sendUpdate(ctx, c, &writes[i])
			} else {
				answers[i] = b.SendAll(ctx, c, slices.Clone(writes[i:i+1]))[0]
			}
		})
	}
	sending.Wait()
	return answers
}

func (b Bulk) sendUpdate(ctx context.Context, c Client, w *Write) Written {
	params := b.params()
	if w.Routing != "" {
		params.Set("routing", w.Routing)
	}
	if w.If.IsSet() {
		params.Set("if_seq_no", strconv.FormatInt(w.If.SeqNo, 10))
		params.Set("if_primary_term", strconv.FormatInt(w.If.PrimaryTerm, 10))
	}
	reply, err := c.exchange(ctx, Request{Method: http.MethodPost, Path: Path(w.Index, "_update", w.ID), Params: params, Body: string(w.Body)})
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Type != "" {
		refusal.write = true
		return Written{Index: refusal.Index, Status: refusal.Status, Err: refusal}
	}
	if err != nil {
		return Written{Err: err}
	}
	answer := Written{Status: http.StatusOK}
	r := newReplyReader(reply)
	answer.parse(r, Update)
	switch {
	case r.Error() != nil:
		return Written{Err: fault.Uncertain(fmt.Errorf("unreadable reply to an update: %w", r.Error()))}
	case answer.ID != w.ID:
		return Written{Err: ErrRenamed}
	}
	return answer
}
