package upkeep

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/olivere/elastic/v7"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/importer/address"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/upkeep/internal/spill"
)

// ScanOptions say what Scan reads. Its functions are optional, and are called from one goroutine at a time.
type ScanOptions struct {
	Indices    []string // patterns
	Key        []string // fields whose values identify a document; without any, its ID does
	SkipClosed bool     // pass over closed indices, which are otherwise an error
	TrustRole  bool     // as in [registry.Spec]

	OnProgress  func(done, total int64, sorting bool)
	OnWarning   func(text string)
	OnDuplicate func(Copies) error // its error ends the scan
}

// ScanReport is what a scan found.
type ScanReport struct {
	Indices    int    `json:"indices"`
	Documents  int64  `json:"documents"`
	Duplicates int64  `json:"duplicates"` // keys that have several documents
	Surplus    int64  `json:"surplus"`    // the documents of those, beyond one each
	Unkeyed    int64  `json:"unkeyed"`    // documents that lack a field of the key
	Pairs      []Pair `json:"pairs"`      // the worst first
	// Unrelated are two indices whose equal IDs are probably no duplicates.
	Unrelated *[2]string `json:"unrelated,omitempty"`
}

const (
	scanMemory  = 8 << 20
	scanReaders = 4 // indices that are read at once
)

type scanner struct {
	ScanOptions
	client  es.Client
	indices names.Indices
	hidden  []string // the indices that were left out for being so
	total   int64

	mu       sync.Mutex
	sorter   *spill.Sorter
	scanned  ScanReport
	keyFault error // why the first unkeyed document is so
}

// Scan counts the IDs or keys that have several documents. It needs no registry, works with a role that can only read,
// and stores nothing in the cluster. Its memory is fixed, because it sorts in a temporary file.
func Scan(ctx context.Context, client *elastic.Client, options ScanOptions) (ScanReport, error) {
	if client == nil {
		return ScanReport{}, public(errNoClient)
	}
	s := newScanner(es.New(client), options)
	if err := s.prepare(ctx); err != nil {
		return ScanReport{}, public(err)
	}
	err := s.run(ctx)
	if err == nil && s.keyFault != nil && s.scanned.Unkeyed == s.scanned.Documents {
		return ScanReport{}, public(fmt.Errorf("no document has the key: %w", s.keyFault))
	}
	if s.keyFault != nil {
		unkeyed := words.Counted(s.scanned.Unkeyed, "document has no key, and is left out; it is", "documents have no key, and are left out; the first is")
		s.OnWarning(fmt.Sprintf("%s %v", unkeyed, s.keyFault))
	}
	if err == nil && len(s.Key) == 0 && s.scanned.Duplicates > 0 {
		var pair *scope.Unrelated
		pair, err = scope.FindUnrelated(ctx, s.client, s.indices)
		s.scanned.Unrelated = (*[2]string)(pair)
	}
	return s.scanned, public(err)
}

var errNoClient = errors.New("the client is nil")

func newScanner(client es.Client, options ScanOptions) *scanner {
	options.OnWarning = orIgnore(options.OnWarning)
	if options.OnProgress == nil {
		options.OnProgress = func(int64, int64, bool) {}
	}
	if options.OnDuplicate == nil {
		options.OnDuplicate = func(Copies) error { return nil }
	}
	return &scanner{ScanOptions: options, client: client}
}

// run reads the key of every document, sorts them, and counts those that repeat.
func (s *scanner) run(ctx context.Context) error {
	s.sorter = spill.NewSorter(scanMemory)
	defer s.sorter.Close()
	readers, readCtx := errgroup.WithContext(ctx)
	readers.SetLimit(scanReaders)
	for number := range s.indices {
		readers.Go(func() error { return s.read(readCtx, number) })
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	return s.count(ctx)
}

func (s *scanner) prepare(ctx context.Context) error {
	if err := names.Patterns(s.Indices).Check(); err != nil {
		return err
	}
	if err := checkReader(ctx, s.client, s.Indices, s.TrustRole, s.OnWarning); err != nil {
		return err
	}
	covered, unmatched, err := s.list(ctx)
	if err != nil {
		return err
	}
	if len(covered) == 0 {
		return fmt.Errorf("no index matches %s", strings.Join(s.Indices, ", "))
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
	return refreshAsReader(ctx, s.client, s.Indices, s.OnWarning)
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
			key, err := keyOf(hit.Source, s.Key)
			if err != nil {
				s.leaveOut(hit, err)
				continue
			}
			found.key, found.id = key, hit.ID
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

func keyOf(source string, fields []string) (string, error) {
	key, err := address.IDRule{Fields: fields}.ID(address.Fields{Object: gjson.Parse(source)})
	return shortened(key), err
}

func (s *scanner) leaveOut(hit es.Hit, cause error) {
	s.scanned.Unkeyed++
	if s.keyFault == nil {
		s.keyFault = fmt.Errorf("%.80q in %s: %w", hit.ID, hit.Index, cause)
	}
}
