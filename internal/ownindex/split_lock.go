package ownindex

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// SplitLock returns the name of the index that exists while the one with this alias is being split.
func SplitLock(alias string) string { return alias + "-splitting" }

// whileLocked keeps splits apart by an empty index, which only one caller can create. Without it one
// could lift the block, or replace the copy, between another's last check and its hand-over.
// The lock never expires, as its holder may only be paused.
func (s split) whileLocked(ctx context.Context, work func() error) error {
	lock := SplitLock(s.source.Alias)
	_, err := s.client.Do(ctx, es.Request{
		Method: http.MethodPut,
		Path:   es.Path(lock),
		Params: url.Values{"wait_for_active_shards": {"0"}},
		Body:   fmt.Sprintf(`{"settings":{"index.hidden":true,"index.number_of_shards":1,%s},"mappings":%s}`, s.replicas(), s.kind.mapping(s.source.Meta, nil)),
	})
	if es.HasType(err, "resource_already_exists_exception") {
		return fault.Unsent(fmt.Errorf("another split is under way; if that was interrupted, delete its lock, the empty index %q, and run this again", lock))
	}
	if err != nil {
		return fmt.Errorf("create its lock %q: %w", lock, err)
	}
	failure := work()
	_, err = s.client.Do(context.WithoutCancel(ctx), es.Request{Method: http.MethodDelete, Path: es.Path(lock)})
	if err != nil {
		return errors.Join(failure, fmt.Errorf("its lock remains, so delete the empty index %q: %w", lock, err))
	}
	return failure
}
