// Package split gives a registry more shards, and undoes a split that was interrupted.
package split

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
)

const (
	mostShards = 1024 // the engine's limit
	// copyWait bounds how long writers are held up for shards that do not start.
	copyWait = 5 * time.Minute
)

// split replaces an index by a copy that has more shards. The copy keeps each document's version, and its
// shards count on from the source's, so a conditional write means the same before and after.
type split struct {
	client es.Client
	source ownindex.Index
	fence  string // see fence.go
	name   string // that the user knows the index by
	shards int
}

// copyPrefix starts the name of every copy that a split has made of this registry.
func (s split) copyPrefix() string { return s.source.Alias + "-split" }

func (s split) target() string {
	return s.copyPrefix() + strconv.Itoa(s.source.Shards()) + s.fence[strings.LastIndexByte(s.fence, '-'):]
}

// Grow gives a registry a number of shards. Writes are blocked meanwhile, and reads go on. If it fails it lifts the block.
// It returns how many shards it started from, which is that number if another caller has done the job.
func Grow(ctx context.Context, client *elastic.Client, registry ownindex.Index, name string, shards int) (from int, _ error) {
	if err := checkShards(name, registry.Shards(), shards); err != nil {
		return 0, err
	}
	err := whileLeased(ctx, client, registry, func(ctx context.Context, s split) error {
		from, s.name, s.shards = s.source.Shards(), name, shards
		if from == shards {
			return nil
		}
		if err := checkShards(name, from, shards); err != nil {
			return err
		}
		return s.runOrUndo(ctx)
	})
	if err != nil {
		return 0, fmt.Errorf("split registry %q: %w", name, err)
	}
	return from, nil
}

func checkShards(name string, have, want int) error {
	doubles := want%have == 0 && bits.OnesCount(uint(want/have)) == 1
	if want <= have || want > mostShards || have > 1 && !doubles {
		return fmt.Errorf("the shard count of registry %q is %d, and cannot become %d: it only grows, to at most %d, and from above 1 only to 2, 4, 8... times as many",
			name, have, want, mostShards)
	}
	return nil
}

func (s split) runOrUndo(ctx context.Context) error {
	failure := s.run(ctx)
	if failure == nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	now, err := s.describe(ctx, s.source.Alias)
	switch {
	case err != nil:
	case now.Name == s.target():
		return nil // only the last reply was lost
	case !slices.Contains(now.Fences(), s.fence):
		return fault.Uncertain(failure) // it never began, or another caller has taken over
	}
	if err := s.undo(ctx); err != nil {
		return fmt.Errorf("%w; it may still be write-blocked until init or upkeep next runs: %w", failure, err)
	}
	return failure
}

// replicas returns the source's settings for them. The engine judges them by a request alone, and not every version copies them.
func (s split) replicas() string {
	return fmt.Sprintf(`"index.auto_expand_replicas":%q,"index.number_of_replicas":%q`,
		cmp.Or(s.source.Setting("index.auto_expand_replicas"), "false"), s.source.Setting("index.number_of_replicas"))
}

func (s split) run(ctx context.Context) error {
	if err := s.takeOver(ctx); err != nil {
		return err
	}
	if err := s.dropCopies(ctx); err != nil {
		return err
	}
	// Unlike the setting, this call waits for the writes that are under way.
	_, err := s.client.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(s.fence, "_block", "write")})
	if err != nil {
		return err
	}
	err = s.copy(ctx)
	if errors.Is(err, errStaleCopy) {
		// An init has changed the mapping meanwhile, and now waits for the split to end.
		if err := s.dropCopies(ctx); err != nil {
			return err
		}
		err = s.copy(ctx)
	}
	if err != nil {
		return err
	}
	return s.handOver(ctx)
}

var errStaleCopy = fault.Only(fault.ErrTemporary, errors.New("the registry changed while it was being copied, so run this again"))

// copy returns once the target has started, and holds all that the source does.
func (s split) copy(ctx context.Context) error {
	_, err := s.client.Do(ctx, es.Request{
		Method: http.MethodPost,
		Path:   es.Path(s.source.Name, "_split", s.target()),
		Params: url.Values{"wait_for_active_shards": {"0"}},
		Body:   fmt.Sprintf(`{"settings":{"index.number_of_shards":%d,"index.blocks.write":null,%s}}`, s.shards, s.replicas()),
	})
	if err != nil && !es.HasType(err, "resource_already_exists_exception") {
		return err
	}
	return fault.Retry(ctx, copyWait, func() error { return s.verifyCopy(ctx) })
}

func (s split) verifyCopy(ctx context.Context) error {
	target, err := s.describe(ctx, s.target())
	if err != nil {
		return err
	}
	copied, err := s.lastWrites(ctx, target)
	if err != nil {
		return err
	}
	written, err := s.lastWrites(ctx, s.source)
	if err != nil {
		return err
	}
	// If the fence is still there, whoever lifts the block later has seen this copy, and dropped it first.
	source, err := s.describe(ctx, s.fence)
	if err != nil {
		return err
	}
	if !source.Blocked() {
		return errors.New("its write block was lifted meanwhile")
	}
	for shard, last := range copied {
		if last != written[shard*len(written)/len(copied)] {
			return errStaleCopy
		}
	}
	if string(source.Meta) != string(target.Meta) {
		return errStaleCopy
	}
	return nil
}

func (s split) describe(ctx context.Context, name string) (ownindex.Index, error) {
	return ownindex.Registry.Describe(ctx, s.client, name)
}

// lastWrites returns the highest sequence number of each primary shard, once all have started.
func (s split) lastWrites(ctx context.Context, index ownindex.Index) ([]int64, error) {
	type shardCopy struct {
		Routing struct {
			Primary bool   `json:"primary"`
			State   string `json:"state"`
		} `json:"routing"`
		SeqNo struct {
			Max int64 `json:"max_seq_no"`
		} `json:"seq_no"`
	}
	stats, err := es.Get[struct {
		Indices map[string]struct {
			Shards map[string][]shardCopy `json:"shards"`
		} `json:"indices"`
	}](ctx, s.client, es.Path(index.Name, "_stats", "docs"), url.Values{"level": {"shards"}})
	if err != nil {
		return nil, err
	}
	var last []int64
	for shard := range index.Shards() {
		for _, found := range stats.Indices[index.Name].Shards[strconv.Itoa(shard)] {
			if found.Routing.Primary && found.Routing.State == "STARTED" {
				last = append(last, found.SeqNo.Max)
			}
		}
		if len(last) != shard+1 {
			return nil, fault.Uncertain(fmt.Errorf("shard %d of %q has not started", shard, index.Name))
		}
	}
	return last, nil
}

// handOver deletes the source and gives its names to the target, in one step.
func (s split) handOver(ctx context.Context) error {
	aliases := []string{s.source.Alias, s.name}
	first := s.source.FirstName()
	if s.source.Name == first || s.source.Aliases[first] != nil {
		aliases = append(aliases, first)
	}
	actions := []string{removeIndex(s.source.Name)}
	for _, alias := range slices.Compact(aliases) {
		actions = append(actions, addAlias(s.target(), alias))
	}
	return s.changeAliases(ctx, actions...)
}

// dropCopies deletes the copies of all attempts. It does so only if the source still exists, which an action on
// the source ensures: after a hand-over, one of them is the registry.
func (s split) dropCopies(ctx context.Context) error {
	found, err := es.Get[struct{ Indices []struct{ Name string } }](ctx, s.client,
		es.Path("_resolve", "index", s.copyPrefix()+"*"), url.Values{"expand_wildcards": {"all"}})
	if err != nil {
		return err
	}
	for _, index := range found.Indices {
		if index.Name == s.source.Name {
			continue
		}
		err := s.changeAliases(ctx, removeIndex(index.Name), addAlias(s.source.Name, s.source.Alias))
		if err != nil && fault.Classify(err) != fault.NoIndex {
			return err
		}
	}
	return nil
}

// undo drops the copies first, so that a late hand-over fails once writes go on. The fence goes last, as it shows that there is something to undo.
func (s split) undo(ctx context.Context) error {
	if err := s.dropCopies(ctx); err != nil {
		return err
	}
	_, err := s.client.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(s.fence, "_settings"), Body: `{"index.blocks.write":null}`})
	switch {
	case fault.Classify(err) == fault.NoIndex:
		return nil // a hand-over has landed after all, or another caller has taken over
	case err != nil:
		return err
	}
	return s.source.DropAlias(ctx, s.client, s.fence)
}

func (s split) changeAliases(ctx context.Context, actions ...string) error {
	_, err := s.client.Do(ctx, es.Request{Method: http.MethodPost, Path: "/_aliases", Body: `{"actions":[` + strings.Join(actions, ",") + `]}`})
	return err
}

func removeIndex(index string) string { return `{"remove_index":{"index":` + es.Quote(index) + `}}` }

func addAlias(index, alias string) string {
	return fmt.Sprintf(`{"add":{"index":%s,"alias":%s,"is_hidden":true}}`, es.Quote(index), es.Quote(alias))
}
