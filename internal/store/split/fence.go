package split

// This file keeps splits apart. Without it one caller could lift the write block between another's last check
// and its hand-over, and the claims written in between would be lost.
//
// A lease alone is not enough, since its holder may only be paused. So each holder also gives the registry an alias
// of its own, the fence, and takes away all others. It sets, checks and lifts the block only through its fence, and its copy has a name
// of its own. Once its successor has removed both, the engine refuses whatever it still sends.

import (
	"context"
	"errors"
	"fmt"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/lease"
	"github.com/createonce/createonce/internal/store/ownindex"
)

// ErrUnderWay means that a process that is alive is splitting the registry.
var ErrUnderWay = fault.Unsent(errors.New("another split is under way"))

// whileLeased gives work the registry as it is once the lease is taken, since another split may have ended meanwhile.
func whileLeased(ctx context.Context, client *elastic.Client, registry ownindex.Index, work func(context.Context, split) error) error {
	err := lease.Do(ctx, client, registry.Header, "split", func(ctx context.Context) error {
		c := es.New(client)
		source, err := ownindex.Registry.Read(ctx, c, registry.Alias)
		if err != nil {
			return err
		}
		return work(ctx, split{client: c, source: source, fence: source.NewFence()})
	})
	if errors.Is(err, lease.ErrHeld) {
		return ErrUnderWay
	}
	return err
}

// takeOver adds the fence before it looks for others. Of two callers that overlap, at least one then sees the other's.
func (s split) takeOver(ctx context.Context) error {
	if err := s.changeAliases(ctx, addAlias(s.source.Name, s.fence)); err != nil {
		return err
	}
	source, err := s.describe(ctx, s.fence)
	if err != nil {
		return err
	}
	for _, fence := range source.Fences() {
		if fence == s.fence {
			continue
		}
		if err := source.DropAlias(ctx, s.client, fence); err != nil {
			return err
		}
	}
	return nil
}

// UndoInterrupted undoes a split whose process has died, if there is one, and reports whether it has.
// It leaves a write block that no split has set.
func UndoInterrupted(ctx context.Context, client *elastic.Client, registry ownindex.Index) (undone bool, _ error) {
	if len(registry.Fences()) == 0 {
		return false, nil
	}
	err := whileLeased(ctx, client, registry, func(ctx context.Context, s split) error {
		if len(s.source.Fences()) == 0 {
			return nil // it has ended meanwhile
		}
		undone = true
		if err := s.takeOver(ctx); err != nil {
			return err
		}
		return s.undo(ctx)
	})
	if err != nil {
		return false, fmt.Errorf("undo an interrupted split of registry %q: %w", registry.FirstName(), err)
	}
	return undone, nil
}
