package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/internal/store/split"
)

const defaultHorizon = 15 * time.Minute

// Spec describes a registry.
type Spec struct {
	// Scope names the scope that the next fields make or change. A new registry's is DefaultScope. On an existing
	// registry it is by default the scope that shares a pattern or an index with Indices, and Init fails if none does.
	Scope string
	// Indices are the indices, aliases and data streams over which IDs are unique; * is a wildcard.
	// In an existing scope they are added to the ones it has, and may be empty.
	Indices []string
	// Remove are patterns that an existing registry is to cover no longer. That frees the IDs in their indices.
	Remove []string
	// EachSeries, if set, says whether every series within the patterns has its own IDs, as tenants do.
	// It cannot change once the scope has documents.
	EachSeries *bool
	// Moves, if set, changes what a write does when its ID is stored in an index that it does not name.
	// A new scope starts with MovesSeries.
	Moves Moves
	// Immutable, if set, says whether the first write of an ID stands. If so, a replace of a stored ID
	// changes nothing. Updates and deletes still work.
	Immutable *bool
	// IDHash, if set, names the fields from which the proxy and the importer derive an ID for a document that has none.
	// A field that ends with ? is optional. Once set, it cannot change while the scope has documents.
	IDHash []string
	// Confirm covers new patterns although two of their indices share most IDs with different content,
	// or one is an alias that seems to move from index to index.
	Confirm bool

	// Shards is the registry's number of primary shards. The default is 1. An existing registry that has
	// fewer is split, while its writers wait. One shard splits into any number, and more into 2, 4, 8... times as many.
	// While one split is under way, another fails with a temporary error. Any Init undoes one that was interrupted.
	Shards int
	// Replicas, if set, is the registry's number of replicas. The default is one where there is a second
	// node, or as many as a cluster that balances its zones demands.
	Replicas *int
	// Horizon is the age after which a claim with no document may be released. Every write must
	// land within half of it, pauses and clock skew included. The default is 15 minutes.
	Horizon time.Duration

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
	// OnSplit, if set, is called with the old number of shards once this call has split the registry.
	OnSplit func(from int)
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
	if err := spec.checkPatterns(found); err != nil {
		return nil, err
	}
	given := spec
	if spec.Scope, err = spec.chooseScope(ctx, c, found.scopes()); err != nil {
		return nil, err
	}
	backfills := missing || found.meta.backfilling() || !spec.onlyReshapes(found)
	if err := spec.prepare(ctx, c, found, backfills); err != nil {
		return nil, err
	}
	if missing {
		found, err = createIndex(ctx, c, name, spec)
		if err != nil {
			return nil, err
		}
		if own, _ := found.scopes().Find(spec.Scope); len(without(spec.Indices, own.Indices)) > 0 {
			return initialise(ctx, client, name, given) // another call has made it, perhaps for another dataset
		}
	}
	if err := access.New(c).SeesAll(ctx, found.Name); err != nil {
		return nil, err
	}
	if err := reshape(ctx, client, name, found, spec); err != nil {
		return nil, err
	}
	r := newRegistry(client, name, found)
	if err := r.configure(ctx, found, spec); err != nil {
		return nil, err
	}
	if len(spec.Remove) > 0 {
		if _, err := r.update(ctx, change{scope: spec.Scope, add: spec.Indices, remove: spec.Remove}); err != nil {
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

// prepare fails, before anything has changed, if the spec cannot or should not be carried out.
func (s Spec) prepare(ctx context.Context, c es.Client, found index, backfills bool) error {
	patterns := without(found.meta.Indices, s.Remove)
	if s.Scope != "" {
		if err := s.checkScope(ctx, c, found); err != nil {
			return err
		}
		before, _ := found.scopes().Find(s.Scope)
		patterns = s.after(before).Indices
	}
	if !backfills || len(patterns) == 0 {
		return nil
	}
	if err := prepareBackfill(ctx, c, patterns, s); err != nil {
		return err
	}
	return s.vet(ctx, c, found)
}

// prepareBackfill fails if the covered indices cannot be read.
func prepareBackfill(ctx context.Context, c es.Client, patterns []string, spec Spec) error {
	if err := access.New(c).RequireWhole(ctx, patterns, spec.TrustRole); err != nil {
		return err
	}
	indices, err := names.List(ctx, c, patterns)
	if err == nil {
		indices, err = indices.Open(spec.SkipClosed)
	}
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

// reshape gives the registry's index the aliases, shards and settings that it should have.
func reshape(ctx context.Context, client *elastic.Client, name string, found index, spec Spec) error {
	if spec.Horizon != 0 && spec.Horizon.Milliseconds() != found.meta.HorizonMillis {
		return fmt.Errorf("registry %q has a horizon of %v, which its writers rely on; it cannot become %v",
			name, found.meta.horizon(), spec.Horizon)
	}
	c := es.New(client)
	if err := found.DropForeignAliases(ctx, c, name); err != nil {
		return err
	}
	if err := spec.split(ctx, client, name, found); err != nil {
		return err
	}
	if err := found.FilterLookUps(ctx, c); err != nil {
		return err
	}
	if spec.Replicas != nil {
		return found.SetReplicas(ctx, c, *spec.Replicas)
	}
	return nil
}

// split gives the registry the shards that the spec asks for. Failing that, it undoes a split that was interrupted.
func (s Spec) split(ctx context.Context, client *elastic.Client, name string, found index) error {
	if !s.splits(found) {
		_, err := split.UndoInterrupted(ctx, client, found.Index)
		if errors.Is(err, split.ErrUnderWay) {
			return nil // what this call writes waits for it
		}
		return err
	}
	from, err := split.Grow(ctx, client, found.Index, name, s.Shards)
	if err == nil && from != s.Shards && s.OnSplit != nil {
		s.OnSplit(from)
	}
	return err
}

func checkArguments(client *elastic.Client, name string) error {
	if client == nil {
		return errors.New("the client is nil")
	}
	return ownindex.Registry.CheckName(name)
}

func (s Spec) check() error {
	switch {
	case s.Shards < 0:
		return fmt.Errorf("the number of shards is %d, and must be positive", s.Shards)
	case s.Replicas != nil && *s.Replicas < 0:
		return fmt.Errorf("the number of replicas is %d, and must not be negative", *s.Replicas)
	case s.Horizon != 0 && s.Horizon < time.Second:
		return fmt.Errorf("the horizon is %v, and must be at least 1s", s.Horizon)
	case slices.ContainsFunc(s.IDHash, func(field string) bool { return strings.TrimSuffix(field, "?") == "" || strings.Contains(field, ",") }):
		return fmt.Errorf("the fields of an ID's hash are %q, and each needs a name with no comma", s.IDHash)
	case s.Scope != "" && scope.CheckName(s.Scope) != nil:
		return scope.CheckName(s.Scope)
	case len(s.Indices) > 0:
		return errors.Join(names.Patterns(s.Indices).Check(), checkMoves(s.Moves))
	}
	return checkMoves(s.Moves)
}

func (s Spec) splits(found index) bool { return s.Shards != 0 && s.Shards != found.Shards() }

func (s Spec) onlyReshapes(found index) bool {
	return len(s.Indices) == 0 && (len(s.Remove) > 0 || s.Replicas != nil || s.splits(found) || s.Upgrade || s.hasSettings())
}

// checkPatterns looks at what the registry will cover. found is zero if there is none yet.
func (s Spec) checkPatterns(found index) error {
	for _, pattern := range s.Remove {
		if slices.Contains(s.Indices, pattern) {
			return fmt.Errorf("pattern %q is both added and removed", pattern)
		}
		if !slices.Contains(found.meta.Indices, pattern) && found.marks[pattern] != markRemoved {
			return fmt.Errorf("pattern %q cannot be removed, as the registry's patterns are %q", pattern, found.meta.Indices)
		}
	}
	patterns := without(union(found.meta.Indices, s.Indices), s.Remove)
	switch {
	case len(patterns) > 0:
		return nil
	case len(s.Remove) > 0:
		return errLastPattern
	default:
		return errors.New("a new registry needs at least one index pattern")
	}
}
