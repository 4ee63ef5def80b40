package admin

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/scope"
	"github.com/createonce/createonce/internal/spill"
)

// Scan is a search for duplicates that needs no registry.
type Scan struct {
	Patterns names.Patterns
	Key      []string // fields whose values identify a document; without any, its ID does
	Options

	// These are called from one goroutine at a time.
	OnProgress  func(done, total int64, sorting bool)
	OnWarning   func(text string)
	OnDuplicate func(Copies) error
}

// Scanned is what a scan found.
type Scanned struct {
	Indices    int    `json:"indices"`
	Documents  int64  `json:"documents"`
	Duplicates int64  `json:"duplicates"` // keys that have several documents
	Surplus    int64  `json:"surplus"`    // the documents of those, beyond one each
	Unkeyed    int64  `json:"unkeyed"`    // documents that lack a field of the key
	Pairs      []Pair `json:"pairs"`      // the worst first
	// Unrelated are two indices whose equal IDs are probably no duplicates.
	Unrelated *scope.Unrelated `json:"unrelated,omitempty"`
}

const (
	scanMemory  = 8 << 20
	scanReaders = 4 // indices that are read at once
)

type scanner struct {
	Scan
	client  es.Client
	indices names.Indices
	hidden  []string // the indices that were left out for being so
	total   int64

	mu       sync.Mutex
	sorter   *spill.Sorter
	scanned  Scanned
	keyFault error // why the first unkeyed document is so
}

// Run reads the key of every document, sorts them, and counts those that repeat. It stores nothing in the cluster.
func (s Scan) Run(ctx context.Context, client es.Client) (Scanned, error) {
	run := &scanner{Scan: s, client: client, sorter: spill.NewSorter(scanMemory)}
	defer run.sorter.Close()
	if err := run.prepare(ctx); err != nil {
		return Scanned{}, err
	}
	readers, readCtx := errgroup.WithContext(ctx)
	readers.SetLimit(scanReaders)
	for number := range run.indices {
		readers.Go(func() error { return run.read(readCtx, number) })
	}
	if err := readers.Wait(); err != nil {
		return Scanned{}, err
	}
	if run.keyFault != nil && run.scanned.Unkeyed == run.scanned.Documents {
		return Scanned{}, fmt.Errorf("no document has the key: %w", run.keyFault)
	}
	if run.keyFault != nil {
		unkeyed := Counted(run.scanned.Unkeyed, "document has no key, and is left out; it is", "documents have no key, and are left out; the first is")
		s.OnWarning(fmt.Sprintf("%s %v", unkeyed, run.keyFault))
	}
	err := run.count(ctx)
	if err == nil && len(s.Key) == 0 && run.scanned.Duplicates > 0 {
		run.scanned.Unrelated, err = scope.FindUnrelated(ctx, client, run.indices)
	}
	return run.scanned, err
}

func (s *scanner) prepare(ctx context.Context) error {
	if err := s.Patterns.Check(); err != nil {
		return err
	}
	if err := checkReader(ctx, s.client, s.Patterns, s.Options, s.OnWarning); err != nil {
		return err
	}
	covered, unmatched, err := s.list(ctx)
	if err != nil {
		return err
	}
	if len(covered) == 0 {
		return fmt.Errorf("no index matches %s", strings.Join(s.Patterns, ", "))
	}
	for _, pattern := range unmatched {
		s.OnWarning(fmt.Sprintf("pattern %q matches no index", pattern))
	}
	s.indices, err = covered.Open(s.SkipClosed)
	if err != nil {
		return err
	}
	s.scanned.Indices = len(s.indices)
	s.total, err = countDocuments(ctx, s.client, s.indices)
	if err != nil {
		return err
	}
	return refreshAsReader(ctx, s.client, s.Patterns, s.OnWarning)
}

func (s *scanner) read(ctx context.Context, number int) error {
	name := s.indices[number].Name
	search := es.Search{Indices: []string{name}, Fields: sourceFilter(s.Key)}
	err := es.ReadAhead(ctx, s.client, search, func(page []es.Hit) error { return s.add(number, page) })
	if err != nil && fault.Classify(err) != fault.NoIndex {
		return fmt.Errorf("scan index %q: %w", name, err)
	}
	return nil
}

// sourceFilter adds each path's part before a position in an array, which the engine's filter cannot follow.
func sourceFilter(paths []string) (filter []string) {
	for _, path := range paths {
		filter = append(filter, path)
		steps := strings.Split(path, ".")
		for i, step := range steps {
			if i > 0 && strings.Trim(step, "0123456789") == "" {
				filter = append(filter, strings.Join(steps[:i], "."))
			}
		}
	}
	return filter
}

func (s *scanner) add(index int, page []es.Hit) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var record []byte
	for _, hit := range page {
		found := sighting{key: hit.ID, index: index, routing: hit.Routing}
		if len(s.Key) > 0 {
			key, err := address.IDRule{Fields: s.Key}.ID(address.Fields{Object: gjson.Parse(hit.Source)})
			if err != nil {
				s.leaveOut(hit, err)
				continue
			}
			found.key, found.id = shortened(key), hit.ID
		}
		record = found.append(record[:0])
		if err := s.sorter.Add(record); err != nil {
			return err
		}
	}
	s.scanned.Documents += int64(len(page))
	s.OnProgress(s.scanned.Documents, s.total, false)
	return nil
}

func (s *scanner) leaveOut(hit es.Hit, cause error) {
	s.scanned.Unkeyed++
	if s.keyFault == nil {
		s.keyFault = fmt.Errorf("%.80q in %s: %w", hit.ID, hit.Index, cause)
	}
}
