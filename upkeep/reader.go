package upkeep

import (
	"context"
	"fmt"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
)

// Scan and Explain change nothing, so they work with a role that can only read, and warn of what it may not do.

func checkReader(ctx context.Context, client es.Client, patterns []string, trusted bool, warn func(string)) error {
	err := access.New(client).RequireWhole(ctx, patterns, trusted)
	if access.Forbidden(err) {
		warn("the role may not ask whether it sees every document, so this is about those that it sees")
		return nil
	}
	return err
}

func refreshAsReader(ctx context.Context, client es.Client, patterns []string, warn func(string)) error {
	err := es.Refresh(ctx, client, es.Search{Indices: patterns, Loose: true})
	switch {
	case access.Forbidden(err):
		warn("the role may not refresh, so documents written since the last refresh may be left out")
	case err != nil:
		return fmt.Errorf("refresh the indices: %w", err)
	}
	return nil
}

// orIgnore stands in for a callback that is not set.
func orIgnore[T any](callback func(T)) func(T) {
	if callback == nil {
		return func(T) {}
	}
	return callback
}
