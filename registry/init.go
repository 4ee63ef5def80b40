package registry

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
)

const defaultHorizon = 15 * time.Minute

// Spec describes a registry.
type Spec struct {
	// Indices are the indices, aliases and data streams over which IDs are unique; * is a wildcard.
	// On an existing registry they are added to the ones it has, and may be empty.
	Indices []string
	// Shards is the registry's number of primary shards. The default is 1.
	Shards int
	// Horizon is the age after which a claim with no document may be released. Every write must
	// land within half of it, pauses and clock skew included. The default is 15 minutes.
	Horizon time.Duration

	// SkipClosed passes over closed indices, whose IDs then stay unguarded. Without it they are an error.
	SkipClosed bool
	// OnProgress, if set, is called as the backfill advances.
	OnProgress func(Progress)
	// OnConflict, if set, is called for each document whose ID is claimed for another place.
	OnConflict func(Conflict)
}

// Init creates the registry if it does not exist, and then claims the ID of every document that the
// covered indices hold. It is idempotent and safe to race, and guards can work while it runs.
//
// After an interruption it resumes. After a finished run it reads the covered indices again, to
// catch up on unguarded writes, so a program that only needs the registry should call [Open].
// It never changes a document: duplicates that it finds go to [Spec.OnConflict].
func Init(ctx context.Context, client *elastic.Client, name string, spec Spec) (*Registry, error) {
	if err := errors.Join(checkArguments(client, name), spec.check()); err != nil {
		return nil, err
	}
	c := es.New(client)
	found, err := readIndex(ctx, c, name)
	missing := fault.Classify(err) == fault.NoIndex
	if err != nil && !missing {
		return nil, err
	}
	patterns := union(found.meta.Indices, spec.Indices)
	if len(patterns) == 0 {
		return nil, errors.New("a new registry needs at least one index pattern")
	}
	indices, err := adoptable(ctx, c, patterns, spec.SkipClosed)
	if err != nil {
		return nil, err
	}
	// During a backfill guards search for unclaimed IDs, so they must be visible before it begins.
	if len(indices) > 0 {
		if err := es.Refresh(ctx, c, es.Search{Indices: patterns, Loose: true}); err != nil {
			return nil, fmt.Errorf("refresh the covered indices, all of whose primary shards must be up: %w", err)
		}
	}
	if missing {
		if found, err = createIndex(ctx, c, name, spec); err != nil {
			return nil, err
		}
	}
	if err := spec.agreesWith(found); err != nil {
		return nil, err
	}
	if err := found.DropForeignAliases(ctx, c, name); err != nil {
		return nil, err
	}
	r := newRegistry(client, name, found.meta)
	if err := r.adopt(ctx, patterns, spec); err != nil {
		return nil, err
	}
	return r, nil
}

func checkArguments(client *elastic.Client, name string) error {
	if client == nil {
		return errors.New("the client is nil")
	}
	return kind.CheckName(name)
}

func (s Spec) check() error {
	switch {
	case s.Shards < 0:
		return fmt.Errorf("the number of shards is %d, and must be positive", s.Shards)
	case s.Horizon != 0 && s.Horizon < time.Second:
		return fmt.Errorf("the horizon is %v, and must be at least 1s", s.Horizon)
	case len(s.Indices) > 0:
		return names.Patterns(s.Indices).Check()
	}
	return nil
}

func (s Spec) agreesWith(found index) error {
	if s.Horizon != 0 && s.Horizon.Milliseconds() != found.meta.HorizonMillis {
		return fmt.Errorf("registry %q has a horizon of %v, which its writers rely on; it cannot become %v",
			found.Name, found.meta.horizon(), s.Horizon)
	}
	if shards := found.Setting("index.number_of_shards"); s.Shards != 0 && strconv.Itoa(s.Shards) != shards {
		return fmt.Errorf("the shard count of registry %q is %s; it cannot become %d", found.Name, shards, s.Shards)
	}
	return nil
}
