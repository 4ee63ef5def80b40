package upkeep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/store/ownindex"
	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/registry"
)

// A shard serves 30 GB, which is 400 million usual claims. The warning comes at four fifths of either.
const (
	fullShardBytes  = 24e9
	fullShardClaims = 320e6
	sampledClaims   = 5000
)

func (c *checker) describe(r *registry.Registry, state registry.State) {
	c.report.Scopes, c.report.Horizon, c.removed = state.Scopes, r.Horizon(), state.Removed
	c.note("registry", OK, fmt.Sprintf("%q covers %s, with a horizon of %v; its writes are durable and run no pipeline",
		r.Name(), strings.Join(state.Indices, ", "), r.Horizon()))
	for _, s := range state.Scopes {
		detail := fmt.Sprintf("%s keeps an ID unique %s. %s", s.Name, s.Unique(), words.DescribeMoves(state, s))
		if len(s.IDHash) > 0 {
			detail += " A document with no ID gets a hash of " + strings.Join(s.IDHash, ", ") + "."
		}
		c.note("scope", OK, detail)
	}
	if state.Backfilling {
		c.note("registry", Warning, "its backfill is unfinished, so creates are correct but slower; run init to finish it")
	} else {
		c.note("registry", OK, "its backfill is finished")
	}
}

func (c *checker) sampleClaims(ctx context.Context, r *registry.Registry) es.Sampled {
	// Few roles may refresh, and without it only the last moments' claims are left out.
	_ = es.Refresh(ctx, c.client, es.Search{Indices: []string{r.Alias()}})
	sample, err := es.Sample(ctx, c.client, r.Alias(), sampledClaims)
	if !c.unchecked("registry", "its claims", err) {
		c.report.Claims, c.report.Shards = sample.Documents, sample.Shards
		c.size(ctx, r)
	}
	return sample
}

func (c *checker) registryIsUp(ctx context.Context, r *registry.Registry) (own ownindex.Index, isUp bool) {
	settings, err := names.ReadSettings(ctx, c.client, r.Alias())
	if err == nil && !settings.Closed {
		own, err = ownindex.Registry.Read(ctx, c.client, r.Alias())
	}
	switch {
	case c.failed("registry", err):
	case settings.Closed:
		c.note("registry", Unsafe, "it is closed, so no ID can be claimed or found; open it")
		return own, false
	case settings.Blocked && len(own.Fences()) > 0:
		c.note("registry", Unsafe, "it is being split, so no ID can be claimed; if that was interrupted, the next init or upkeep undoes it")
	case settings.Blocked:
		c.note("registry", Unsafe, "it is write-blocked, so no ID can be claimed; lift the block")
	}
	health, err := c.get(ctx, "_cluster", "health", r.Name())
	switch {
	case c.unchecked("registry", "its shards and replicas", err):
	case health.Get("status").Str == "red":
		c.note("registry", Unsafe, "a primary shard is unassigned, so some IDs can be neither claimed nor found")
		return own, false
	case health.Get("active_shards").Int() < 2*health.Get("active_primary_shards").Int():
		c.note("registry", Warning, "it has no replica; if its disk is lost, stop the writers and run init to rebuild it")
	}
	return own, true
}

func (c *checker) size(ctx context.Context, r *registry.Registry) {
	size := &c.report
	detail := fmt.Sprintf("it holds %s in %s", words.Counted(size.Claims, "claim", "claims"), words.Counted(size.Shards, "shard", "shards"))
	stats, err := c.get(ctx, r.Alias(), "_stats", "store")
	if !c.unchecked("registry", "its size on disk", err) {
		size.Bytes = stats.Get("_all.primaries.store.size_in_bytes").Int()
		detail += fmt.Sprintf(", with a size of %.1f MB", float64(size.Bytes)/1e6)
	}
	if enough := size.shardsNeeded(); enough > size.Shards {
		c.note("registry", Warning, fmt.Sprintf("%s, and will soon need more shards; run init --shards %d", detail, enough))
		return
	}
	c.note("registry", OK, detail)
}

// shardsNeeded doubles the shards, as a split does, until none is near full.
func (r CheckReport) shardsNeeded() int {
	shards := int64(r.Shards)
	for r.Bytes > shards*fullShardBytes || r.Claims > shards*fullShardClaims {
		shards *= 2
	}
	return int(shards)
}

// claims reports those that name an index which is not covered. The registry indexes no field,
// so short of reading every claim, as audit does, only a sample can show them.
func (c *checker) claims(ctx context.Context, sample es.Sampled, patterns names.Patterns, covered names.Indices) {
	if len(sample.Hits) == 0 {
		return
	}
	outside := map[string]int{}
	for _, hit := range sample.Hits {
		index := gjson.Get(hit.Source, "index").Str
		if !covered.Find(index).Exists() {
			outside[index]++
		}
	}
	var uncovered, deleted claimCount
	for _, index := range slices.Sorted(maps.Keys(outside)) {
		// An old name may live on as an alias, which leads to the settings of its index.
		settings, err := names.ReadSettings(ctx, c.client, index)
		switch {
		case c.unchecked("claims", fmt.Sprintf("those for %q, which is not covered", index), err):
		case !settings.Exists(), c.removed.Match(index):
			deleted.add(index, outside[index])
		case !slices.ContainsFunc(covered, func(other names.Index) bool { return other.UUID == settings.UUID }):
			uncovered.add(index, outside[index])
		}
	}
	among := fmt.Sprintf("of %d", len(sample.Hits))
	if int64(len(sample.Hits)) < sample.Documents {
		among = fmt.Sprintf("of a random %d", len(sample.Hits))
	}
	if uncovered.claims > 0 {
		c.note("claims", Warning, fmt.Sprintf("%d %s %s outside %s, at %s; if the documents were moved, run repair --only misclaimed, and if they still belong there, cover that with init --indices",
			uncovered.claims, among, uncovered.verb(), strings.Join(patterns, ", "), uncovered.where()))
	}
	if deleted.claims > 0 {
		c.note("claims", Warning, fmt.Sprintf("%d %s %s at %s: %s; upkeep or prune releases them, unless their documents live on",
			deleted.claims, among, deleted.verb(), words.Agreeing(len(deleted.indices), "an index that was deleted or removed", "indices that were deleted or removed"), deleted.where()))
	}
	if len(outside) == 0 {
		c.note("claims", OK, words.Agreeing(len(sample.Hits), "the only one points at a covered index", "all "+among+" point at covered indices"))
	}
}

type claimCount struct {
	claims  int
	indices []string
}

func (c *claimCount) add(index string, claims int) {
	c.claims += claims
	c.indices = append(c.indices, index)
}

func (c *claimCount) verb() string { return words.Agreeing(c.claims, "points", "point") }

func (c *claimCount) where() string {
	const named = 3
	if len(c.indices) <= named {
		return strings.Join(c.indices, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(c.indices[:named], ", "), len(c.indices)-named)
}
