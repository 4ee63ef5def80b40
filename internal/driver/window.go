package driver

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Window bounds both items and bytes: every item weighs at least its share of the bytes.
type Window struct {
	room               *semaphore.Weighted
	lightest, heaviest int64
}

// NewWindow returns an empty window. An item larger than all of it passes alone.
func NewWindow(items, bytes int) Window {
	lightest := max(int64(bytes/items), 1)
	heaviest := min(lightest*int64(items), int64(bytes))
	return Window{semaphore.NewWeighted(heaviest), lightest, heaviest}
}

// Weight returns how much room an item of this size takes.
func (w Window) Weight(size int) int64 { return min(max(int64(size), w.lightest), w.heaviest) }

// Capacity returns the weight of a full window.
func (w Window) Capacity() int64 { return w.heaviest }

// TryAcquire takes room if there is some.
func (w Window) TryAcquire(weight int64) bool { return w.room.TryAcquire(weight) }

// Acquire waits for room.
func (w Window) Acquire(ctx context.Context, weight int64) error { return w.room.Acquire(ctx, weight) }

// Release gives back the room of any number of items.
func (w Window) Release(weight int64) { w.room.Release(weight) }
