package importer

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/importer/records"
)

// defaultMaxNewIndices allows a year of daily indices. With their replicas they fit the engine's
// default of 1,000 shards on one node.
const defaultMaxNewIndices = 400

// catalog knows the indices that a run's records ask for: which are new, what those are created with,
// and which types an import has chosen for them.
type catalog struct {
	config   Config
	messages *messages
	target   *target // nil in a dry run, to which every index is new
	given    *schema // by --mapping

	entries map[string]catalogEntry // by the name that records ask for; only the reader uses it

	mu      sync.Mutex         // the guard creates indices while the reader goes on
	current func() *schema     // of the input that is being read
	planned map[string]*schema // by the name of a missing index
}

type catalogEntry struct {
	types chosenTypes
	isNew bool
}

func newCatalog(config Config, messages *messages) (*catalog, error) {
	given, err := readMapping(config.Mapping)
	return &catalog{config: config, messages: messages, given: given, entries: map[string]catalogEntry{}, planned: map[string]*schema{}}, err
}

// begin is for each input, before any of its records is sent.
func (c *catalog) begin(ctx context.Context, file *openFile) error {
	given, start := cmp.Or(c.given, file.dumped.schema(file.name)), file.sample()
	c.mu.Lock()
	c.current = sync.OnceValue(func() *schema { // most runs create no index, and need infer nothing
		if given != nil {
			return given
		}
		return c.inferSchema(start)
	})
	c.mu.Unlock()
	return c.checkCount(ctx, file.held)
}

func (c *catalog) inferSchema(start sample) *schema {
	inferred := infer(start, c.config.Address.DateFormat)
	for _, notice := range inferred.notices(c.config.Address) {
		c.messages.sayOfKind("", notice)
	}
	return &schema{rules: inferred.rules()}
}

// checkCount stops a run whose first records already ask for too many new indices, before it has made any.
func (c *catalog) checkCount(ctx context.Context, first []*records.Record) error {
	asked := map[string]bool{}
	for _, record := range first {
		if record.Err == nil {
			asked[record.Index] = true
		}
	}
	if len(asked) <= c.maxNew() {
		return nil
	}
	for _, record := range first {
		if _, err := c.entryFor(ctx, record); err != nil {
			return err
		}
	}
	return nil
}

func (c *catalog) maxNew() int { return cmp.Or(c.config.MaxNewIndices, defaultMaxNewIndices) }

// admit rejects a record that its index would not keep whole. Its own error stops the run.
func (c *catalog) admit(ctx context.Context, record *records.Record) error {
	entry, err := c.entryFor(ctx, record)
	if err != nil || c.config.Input.AsWritten {
		return err
	}
	misfit := entry.types.check(record.Source)
	if misfit != nil && entry.isNew {
		// The index may have been made since, and a template may have given the field another type.
		entry, err = c.lookUp(ctx, record.Index)
		misfit = entry.types.check(record.Source)
	}
	record.Err = misfit
	return err
}

func (c *catalog) entryFor(ctx context.Context, record *records.Record) (catalogEntry, error) {
	entry, known := c.entries[record.Index]
	if known || record.Err != nil || record.Delete && record.VersionType == "" { // such a delete makes no index
		return entry, nil
	}
	return c.lookUp(ctx, record.Index)
}

func (c *catalog) lookUp(ctx context.Context, name string) (entry catalogEntry, err error) {
	found := indexFacts{name: name, missing: true}
	if c.target != nil {
		found, err = c.target.describe(ctx, name)
	}
	if err != nil {
		return entry, err
	}
	if found.missing && !c.config.Guard.RequireIndex {
		schema, err := c.plan(found.name)
		if err != nil {
			return entry, err
		}
		entry.isNew, found.mappings = true, gjson.Parse(schema.mappings())
	}
	entry.types = readChosenTypes(found.mappings)
	if len(c.entries) == mostIndices {
		clear(c.entries)
	}
	c.entries[name] = entry
	return entry, nil
}

// plan returns what a missing index is created with. That is settled by the first input that asks for it.
func (c *catalog) plan(index string) (*schema, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.planned[index] != nil {
		return c.planned[index], nil
	}
	if len(c.planned) == c.maxNew() {
		return nil, fmt.Errorf("the records ask for more than %d new indices, such as %q; correct --index, or raise --max-new-indices", c.maxNew(), index)
	}
	c.planned[index] = c.current()
	return c.planned[index], nil
}

// create is for the guard, which can also meet an index that a pipeline has chosen.
func (c *catalog) create(ctx context.Context, index string) error {
	schema, err := c.plan(index)
	if err != nil {
		return err
	}
	return schema.create(ctx, c.target.client, index)
}
