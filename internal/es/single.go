package es

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"

	"github.com/createonce/createonce/internal/fault"
)

// sendApart sends the writes that go alone, and a bulk of the others, all at once. Every failure is in the answers.
func (b Bulk) sendApart(ctx context.Context, c Client, writes []Write) []Written {
	answers := make([]Written, len(writes))
	var (
		sending   sync.WaitGroup
		together  []Write
		positions []int
	)
	for i := range writes {
		if writes[i].Alone {
			sending.Go(func() { answers[i] = b.sendUpdate(ctx, c, &writes[i]) })
		} else {
			together, positions = append(together, writes[i]), append(positions, i)
		}
	}
	for n, answer := range b.SendAll(ctx, c, together) {
		answers[positions[n]] = answer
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
		refusal.write, refusal.piped = true, true
		return Written{Index: refusal.Index, Status: refusal.Status, Err: refusal}
	}
	if err != nil {
		return Written{Err: err}
	}
	answer := Written{Status: http.StatusOK}
	r := newReplyReader(reply)
	answer.parse(r, Update, true)
	switch {
	case r.Error() != nil:
		return Written{Err: fault.Uncertain(fmt.Errorf("unreadable reply to an update: %w", r.Error()))}
	case answer.ID != w.ID:
		return Written{Err: ErrRenamed}
	}
	return answer
}
