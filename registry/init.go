package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/access"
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
	// Remove are patterns that an existing registry is to cover no longer. Their claims stay.
	Remove []string
	// Shards is the registry's number of primary shards. The default is 1. An existing registry that has
	// fewer is split, while its writers wait. One shard splits into any number, and more into 2, 4, 8... times as many.
	// While one split is under way, another fails with a temporary error.
	Shards int
	// Replicas, if set, is the registry's number of replicas. The default is one where there is a second
	// node, or as many as a cluster that balances its zones demands.
	Replicas *int
	// Horizon is the age after which a claim with no document may be released. Every write must
	// land within half of it, pauses and clock skew included. The default is 15 minutes.
	Horizon time.Duration

	// Moves, if set, changes what a write does when its ID is stored in an index that it does not name.
	// A new registry starts with MovesSeries.
	Moves Moves
	// Immutable, if set, says whether the first write of an ID stands. If so, a replace of a stored ID
	// changes nothing. Updates and deletes still work.
	Immutable *bool
	// Upgrade takes a registry of format 1 to format 2, which builds that know nothing of moves refuse.
	// Set it once every writer has been replaced. Moves begin a Horizon later.
	Upgrade bool

	// SkipClosed passes over closed indices, whose IDs then stay unguarded. Without it they are an error.
	SkipClosed bool
	// TrustRole goes on although the role is granted only part of a pattern. Set it if you know that the
	// role sees every index that exists: the IDs of one that it does not see would stay unguarded.
	TrustRole bool
	// OnProgress, if set, is called as the backfill advances.
	OnProgress func(Progress)
	// OnConflict, if set, is called for each document whose ID is claimed for another place.
	OnConflict func(Conflict)
	// OnUnmatched, if set, is called for each pattern that matches no index yet, and so may be misspelt.
	OnUnmatched func(pattern string)
}

// Init creates the registry if it does not exist, and then claims the ID of every document that the
// covered indices hold. It is idempotent, and guards can work while it runs. It is safe to race.
//
// After an interruption it resumes. After a finished run it reads the covered indices again, to
// catch up on unguarded writes, so a program that only needs the registry should call [Open].
// A call that only removes patterns, splits or upgrades the registry, or changes a setting does not read them.
// It never changes a document: duplicates that it finds go to [Spec.OnConflict].
func Init(ctx context.Context, client *elastic.Client, name string, spec Spec) (*Registry, error) {
	r, err := initialise(ctx, client, name, spec)
	return r, fault.Public(err)
}

func initialise(ctx context.Context, client *elastic.Client, name string, spec Spec) (*Registry, error) {
	if err := errors.Join(checkArguments(client, name), spec.check()); err != nil {
		return nil, err
	}
	c := es.New(client)
	found, err := readIndex(ctx, c, name)
	missing := fault.Classify(err) == fault.NoIndex
	if err != nil && !missing {
		return nil, err
	}
	patterns, err := spec.patternsAfter(found)
	if err != nil {
		return nil, err
	}
	backfills := missing || found.meta.backfilling() || !spec.onlyReshapes(found)
	if backfills {
		if err := prepareBackfill(ctx, c, patterns, spec); err != nil {
			return nil, err
		}
	}
	if missing {
		found, err = createIndex(ctx, c, name, spec)
		if err != nil {
			return nil, err
		}
	}
	if err := access.New(c).SeesAll(ctx, found.Name); err != nil {
		return nil, err
	}
	if err := reshape(ctx, c, name, found, spec); err != nil {
		return nil, err
	}
	r := newRegistry(client, name, found.meta)
	if err := r.configure(ctx, found, spec); err != nil {
		return nil, err
	}
	if len(spec.Remove) > 0 {
		if _, err := r.update(ctx, change{add: spec.Indices, remove: spec.Remove}); err != nil {
			return nil, err
		}
	}
	if backfills {
		if err := r.adopt(ctx, spec); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// prepareBackfill fails, before anything has changed, if the covered indices cannot be read.
func prepareBackfill(ctx context.Context, c es.Client, patterns []string, spec Spec) error {
	if err := access.New(c).RequireWhole(ctx, patterns, spec.TrustRole); err != nil {
		return err
	}
	indices, err := adoptable(ctx, c, patterns, spec.SkipClosed)
	if err != nil {
		return err
	}
	if spec.OnUnmatched != nil {
		unmatched, err := names.Unmatched(ctx, c, patterns)
		if err != nil {
			return err
		}
		for _, pattern := range unmatched {
			spec.OnUnmatched(pattern)
		}
	}
	if len(indices) == 0 {
		return nil
	}
	// During a backfill guards search for unclaimed IDs, so they must be visible before it begins.
	if err := es.Refresh(ctx, c, es.Search{Indices: patterns, Loose: true}); err != nil {
		return fmt.Errorf("refresh the covered indices, all of whose primary shards must be up: %w", err)
	}
	return nil
}

// reshape gives the registry's index the aliases, replicas and shards that it should have.
func reshape(ctx context.Context, c es.Client, name string, found index, spec Spec) error {
	if spec.Horizon != 0 && spec.Horizon.Milliseconds() != found.meta.HorizonMillis {
		return fmt.Errorf("registry %q has a horizon of %v, which its writers rely on; it cannot become %v",
			name, found.meta.horizon(), spec.Horizon)
	}
	if err := found.DropForeignAliases(ctx, c, name); err != nil {
		return err
	}
	if spec.splits(found) {
		if err := kind.Split(ctx, c, found.Index, name, spec.Shards); err != nil {
			return err
		}
	}
	if spec.Replicas != nil {
		return found.SetReplicas(ctx, c, *spec.Replicas)
	}
	return nil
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
	case s.Replicas != nil && *s.Replicas < 0:
		return fmt.Errorf("the number of replicas is %d, and must not be negative", *s.Replicas)
	case s.Horizon != 0 && s.Horizon < time.Second:
		return fmt.Errorf("the horizon is %v, and must be at least 1s", s.Horizon)
	case len(s.Indices) > 0:
		return errors.Join(names.Patterns(s.Indices).Check(), s.Moves.check())
	}
	return s.Moves.check()
}

func (s Spec) splits(found index) bool { return s.Shards != 0 && s.Shards != found.Shards() }

func (s Spec) onlyReshapes(found index) bool {
	return len(s.Indices) == 0 && (len(s.Remove) > 0 || s.Replicas != nil || s.splits(found) || s.Upgrade || len(s.settingMarks()) > 0)
}

// patternsAfter returns what the registry will cover. found is zero if there is none yet.
func (s Spec) patternsAfter(found index) ([]string, error) {
	for _, pattern := range s.Remove {
		if slices.Contains(s.Indices, pattern) {
			return nil, fmt.Errorf("pattern %q is both added and removed", pattern)
		}
		if !slices.Contains(found.meta.Indices, pattern) && !slices.Contains(found.Marked(markRemoved), pattern) {
			return nil, fmt.Errorf("pattern %q cannot be removed, as the registry's patterns are %q", pattern, found.meta.Indices)
		}
	}
	patterns := without(union(found.meta.Indices, s.Indices), s.Remove)
	switch {
	case len(patterns) > 0:
		return patterns, nil
	case len(s.Remove) > 0:
		return nil, errLastPattern
	default:
		return nil, errors.New("a new registry needs at least one index pattern")
	}
}
