package ownindex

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

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

const (
	mostShards = 1024 // the engine's limit
	// copyWait bounds how long writers are held up for shards that do not start.
	copyWait = 5 * time.Minute
)

// split replaces an index by a copy that has more shards. The copy keeps each document's version, and its
// shards count on from the source's, so a conditional write means the same before and after.
type split struct {
	kind   Kind
	client es.Client
	source Index
	name   string // that the user knows the index by
	shards int
}

// target depends on the source alone, so that there is one copy however many callers have tried.
func (s split) target() string { return fmt.Sprintf("%s-split%d", s.source.Alias, s.source.Shards()) }

// Split grows an index to a number of shards. Writes are blocked meanwhile, and reads go on.
// If it fails it lifts the block. If its process dies, another call finishes the job once the lock is deleted.
func (k Kind) Split(ctx context.Context, c es.Client, source Index, name string, shards int) error {
	s := split{kind: k, client: c, source: source, name: name, shards: shards}
	if err := s.checkShards(); err != nil {
		return err
	}
	err := s.whileLocked(ctx, func() error { return s.runOrUndo(ctx) })
	if err != nil {
		return fmt.Errorf("split %s %q: %w", k.Noun, name, err)
	}
	return nil
}

func (s split) checkShards() error {
	have := s.source.Shards()
	doubles := s.shards%have == 0 && bits.OnesCount(uint(s.shards/have)) == 1
	if s.shards <= have || s.shards > mostShards || have > 1 && !doubles {
		return fmt.Errorf("the shard count of %s %q is %d, and cannot become %d: it only grows, to at most %d, and from above 1 only to 2, 4, 8... times as many",
			s.kind.Noun, s.name, have, s.shards, mostShards)
	}
	return nil
}

func (s split) runOrUndo(ctx context.Context) error {
	var err error
	s.source, err = s.kind.Read(ctx, s.client, s.source.Alias) // another split may have ended before the lock was taken
	if err != nil || s.source.Shards() == s.shards {
		return err
	}
	if err := s.checkShards(); err != nil {
		return err
	}
	failure := s.run(ctx)
	if failure == nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	now, err := s.kind.Read(ctx, s.client, s.source.Alias)
	if err == nil && now.Name == s.target() {
		return nil // only the last reply was lost
	}
	if err := s.undo(ctx); err != nil {
		return fmt.Errorf("%w; it may still be write-blocked, so run this again: %w", failure, err)
	}
	return failure
}

// replicas returns the source's settings for them. The engine judges them by a request alone, and not every version copies them.
func (s split) replicas() string {
	return fmt.Sprintf(`"index.auto_expand_replicas":%q,"index.number_of_replicas":%q`,
		cmp.Or(s.source.Setting("index.auto_expand_replicas"), "false"), s.source.Setting("index.number_of_replicas"))
}

func (s split) run(ctx context.Context) error {
	// Unlike the setting, this call waits for the writes that are under way.
	_, err := s.client.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(s.source.Name, "_block", "write")})
	if err != nil {
		return err
	}
	err = s.copy(ctx)
	if errors.Is(err, errStaleCopy) {
		// An interrupted split left it, and somebody has let writes through since.
		if err := s.dropCopy(ctx); err != nil {
			return err
		}
		err = s.copy(ctx)
	}
	if err != nil {
		return err
	}
	return s.handOver(ctx)
}

var errStaleCopy = errors.New("the copy differs from the index")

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
	if target.Shards() != s.shards {
		return errStaleCopy
	}
	copied, err := s.lastWrites(ctx, target)
	if err != nil {
		return err
	}
	written, err := s.lastWrites(ctx, s.source)
	if err != nil {
		return err
	}
	source, err := s.describe(ctx, s.source.Name)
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
	if string(source.Mappings.Meta[s.kind.MetaKey]) != string(target.Mappings.Meta[s.kind.MetaKey]) {
		return errStaleCopy
	}
	return nil
}

func (s split) describe(ctx context.Context, index string) (Index, error) {
	reply, err := es.Get[map[string]described](ctx, s.client, es.Path(index), url.Values{"flat_settings": {"true"}})
	return Index{Name: index, described: reply[index]}, err
}

// lastWrites returns the highest sequence number of each primary shard, once all have started.
func (s split) lastWrites(ctx context.Context, index Index) ([]int64, error) {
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

// dropCopy deletes the target only if the source still exists, which an action on the source ensures.
func (s split) dropCopy(ctx context.Context) error {
	err := s.changeAliases(ctx, removeIndex(s.target()), addAlias(s.source.Name, s.source.Alias))
	if fault.Classify(err) == fault.NoIndex {
		return nil
	}
	return err
}

// undo drops the copy first, so that a late hand-over fails once writes go on.
func (s split) undo(ctx context.Context) error {
	if err := s.dropCopy(ctx); err != nil {
		return err
	}
	_, err := s.client.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(s.source.Name, "_settings"), Body: `{"index.blocks.write":null}`})
	return err
}

func (s split) changeAliases(ctx context.Context, actions ...string) error {
	_, err := s.client.Do(ctx, es.Request{Method: http.MethodPost, Path: "/_aliases", Body: `{"actions":[` + strings.Join(actions, ",") + `]}`})
	return err
}

func removeIndex(index string) string { return `{"remove_index":{"index":` + es.Quote(index) + `}}` }

func addAlias(index, alias string) string {
	return fmt.Sprintf(`{"add":{"index":%s,"alias":%s,"is_hidden":true}}`, es.Quote(index), es.Quote(alias))
}
