package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// SendDocs makes all writes in one request, and checks that each went to its place.
// If the request is too large, every answer says so.
func (s *Store) SendDocs(ctx context.Context, bulk es.Bulk, writes []es.Write, place func(i int) protocol.Place) []es.Written {
	answers, err := bulk.Send(ctx, s.client, writes)
	if err != nil {
		answers = failAll(len(writes), err)
	}
	// An acknowledged write is worth more than one try: a copy in a data stream is taken back only if it is heard of.
	var l *layout
	_ = fault.Retry(ctx, s.client.Timeout(), func() error {
		l = s.newLayout(ctx)
		for i := range answers {
			if index := answers[i].Index; index != "" && answers[i].Err == nil {
				if _, err := l.includes(place(i), index); err != nil {
					return err
				}
			}
		}
		return nil
	})
	for i := range answers {
		answer := &answers[i]
		class := fault.Classify(answer.Err)
		switch {
		case class == fault.OK, class == fault.Conflict:
			same, err := l.includes(place(i), answer.Index)
			if err != nil {
				answer.Err = fault.Uncertain(fmt.Errorf("see whether index %q is the claim's: %w", answer.Index, err))
			} else if !same {
				answer.Err = fmt.Errorf("it went to index %q: %w", answer.Index, renamed(l, place(i), writes[i].Pipeline))
			}
		case errors.Is(answer.Err, es.ErrRenamed):
			answer.Err = renamed(l, place(i), writes[i].Pipeline)
		case class == fault.Refused:
			answer.Err = access.Explain(answer.Err, place(i).WriteName())
		}
	}
	return answers
}

// renamed names the pipelines that can have changed where a write went.
func renamed(l *layout, place protocol.Place, pipeline string) error {
	settings, err := l.settings.get(place.Index)
	pipelines := settings.Pipelines(pipeline)
	if err != nil || len(pipelines) == 0 {
		return fmt.Errorf("%w; see the pipelines of index %q", es.ErrRenamed, place.Index)
	}
	return fmt.Errorf("%w; a write to index %q runs pipeline %q", es.ErrRenamed, place.Index, pipelines)
}
