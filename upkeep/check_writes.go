package upkeep

import (
	"context"
	"fmt"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/words"
)

// writes samples every open index, for documents that did not come through a guard.
func (c *checker) writes(ctx context.Context, a *admin) {
	const what = "whether writes go around the guard"
	heads, err := a.readHeads(ctx)
	if c.unchecked("writes", what, err) {
		return
	}
	shards := 0
	for _, each := range heads {
		shards += len(each)
	}
	var (
		log                            = es.NewLog(c.client)
		documents                      int
		unclaimed, deleted, duplicates sightings
	)
sampling:
	for _, space := range a.spaces.Names() {
		within := a.in(space)
		for _, index := range within.covered {
			switch {
			case index.Closed, within.isBackfilling():
				continue
			case heads[index.Name] == nil:
				c.unchecked("writes", what, fmt.Errorf("index %q has a shard that is down", index.Name))
				continue
			}
			found, err := within.refreshAndSample(ctx, log, index.Name, heads[index.Name], sampleSize(shards))
			if c.unchecked("writes", what, err) {
				if fault.Classify(err).Transient() {
					break sampling // the engine is away, and each further index would only time out
				}
				continue
			}
			documents += found.documents
			unclaimed.add(index.Name, found, Unclaimed)
			deleted.add(index.Name, found, revived)
			duplicates.add(index.Name, found, Duplicate)
		}
	}
	if unclaimed.count > 0 {
		c.note("writes", Unsafe, fmt.Sprintf("%s no claim, so a replay could double %s. A writer goes around the guard, or the registry was restored. "+
			"Upkeep or init claims such documents", unclaimed.describe(documents), words.Agreeing(unclaimed.count, "it", "them")))
	}
	if deleted.count > 0 {
		c.note("writes", Unsafe, fmt.Sprintf("%s been stored around the guard after a delete through it, so a replay could double %s. "+
			"Upkeep or repair --only misclaimed mends such claims", deleted.describe(documents), words.Agreeing(deleted.count, "it", "them")))
	}
	if duplicates.count > 0 {
		c.note("writes", Unsafe, duplicates.describe(documents)+" another copy. Audit lists the duplicates, and repair removes them")
	}
	if unclaimed.count+deleted.count+duplicates.count == 0 && documents > 0 {
		c.note("writes", OK, fmt.Sprintf("a sample of %s shows none that went around the guard", words.Counted(documents, "document", "documents")))
	}
}

func (a *admin) refreshAndSample(ctx context.Context, log es.Log, index string, heads []es.Head, size int) (sampled, error) {
	// Few roles may refresh, and without it only the last moments' writes are left out.
	if err := a.refreshIndex(ctx, index); err != nil && !access.Forbidden(err) {
		return sampled{}, err
	}
	return a.sample(ctx, log, index, spansOf(nil, heads), size)
}

// refreshIndex gives up early, since the refresh of a shard that is down would only time out. It passes over a missing index.
func (a *admin) refreshIndex(ctx context.Context, index string) error {
	if err := es.Refresh(ctx, a.client.WithTimeout(patience), es.Search{Indices: []string{index}, Loose: true}); err != nil {
		return fmt.Errorf("refresh index %q: %w", index, err)
	}
	return nil
}

// sightings are the sampled documents that have one problem.
type sightings struct {
	count     int
	id, index string // of one of them
}

func (s *sightings) add(index string, found sampled, problem Problem) {
	if s.count == 0 {
		s.id, s.index = found.example[problem], index
	}
	s.count += found.problems[problem]
}

func (s *sightings) describe(among int) string {
	return fmt.Sprintf("%d of %s, such as %.80q in %s, %s", s.count, words.Counted(among, "sampled document", "sampled documents"),
		s.id, s.index, words.Agreeing(s.count, "has", "have"))
}
