package importer

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/records"
)

// tableTypes learns what the columns of tables hold.
type tableTypes struct {
	config   Config
	messages *messages
	// The user's own form of dates, if the engine reads that pattern as Go does.
	dateFormat, dateLayout string
	told                   bool

	mu      sync.Mutex // the guard creates indices while the reader goes on
	columns map[string]*column
}

var portablePattern = regexp.MustCompile(`^(yyyy|MM?|dd?|HH|mm|ss|[ ./:-])+$`)

func newTableTypes(config Config, messages *messages) (*tableTypes, error) {
	t := &tableTypes{config: config, messages: messages, columns: map[string]*column{}}
	if !portablePattern.MatchString(config.Address.DateFormat) {
		return t, nil
	}
	var err error
	t.dateFormat = config.Address.DateFormat
	t.dateLayout, err = address.Layout(t.dateFormat)
	return t, err
}

// observeFiles reads all the tables that can be read twice. The run proper reports what is wrong with them.
func (t *tableTypes) observeFiles(ctx context.Context, source *source) {
	for _, file := range source.files {
		if file.canReopen() {
			t.observeFile(ctx, file.name, source.options)
		}
	}
	t.announce()
}

func (t *tableTypes) observeFile(ctx context.Context, name string, options records.Options) {
	file, err := os.Open(name)
	if err != nil {
		return
	}
	defer file.Close()
	reader, err := records.NewReader(file, options)
	if err != nil {
		return
	}
	for ctx.Err() == nil {
		record, err := reader.Next()
		if err != nil {
			return
		}
		record.Close()
		if !isTable(record) {
			return
		}
		t.observe(record.Source, false)
	}
}

// observeStart takes the first rows of a table that is about to be sent.
func (t *tableTypes) observeStart(file inputFile, documents []string) {
	if t.config.Mapping != "" || t.config.InferTypes && file.canReopen() || !t.config.InferTypes && t.told {
		return
	}
	for _, document := range documents {
		t.observe(document, true)
	}
	t.announce()
}

func (t *tableTypes) observe(document string, sampled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, cell := range gjson.Parse(document).ForEach {
		c := t.columns[name.Str]
		if c == nil {
			c = &column{whole: true, number: true, boolean: true, date: true, lookalike: lookalike.MatchString(cell.Str)}
			t.columns[strings.Clone(name.Str)] = c
		}
		c.sampled = c.sampled || sampled
		c.boolean = c.boolean && (cell.Str == "true" || cell.Str == "false")
		if c.number {
			c.observeNumber(cell.Str)
			if !c.number {
				c.notNumber = strings.Clone(cell.Str)
			}
		}
		if c.date || len(c.dateFormats) == 0 {
			c.observeDate(t.formatOf(cell.Str))
		}
	}
}

// properties returns the mappings of the columns that need one.
func (t *tableTypes) properties() map[string]fieldMapping {
	t.mu.Lock()
	defer t.mu.Unlock()
	properties := map[string]fieldMapping{}
	for name, c := range t.columns {
		mapping, needed := c.mapping()
		if needed && !t.isDropped(name) {
			properties[name] = mapping
		}
	}
	return properties
}

func (t *tableTypes) isDropped(name string) bool {
	return slices.Contains(allMetadata, name) || slices.ContainsFunc(t.config.Address.DropField, func(dropped string) bool {
		return dropped == name || t.columns[dropped] == nil && strings.EqualFold(dropped, name)
	})
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// announce shows the types or, without the flag, the numbers that will be text.
func (t *tableTypes) announce() {
	properties := t.properties()
	var typed, numbers []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		kind := properties[name].Type
		typed = append(typed, fmt.Sprintf("%q as %s", name, kind))
		if (kind == "long" || kind == "double") && !containsFold(t.config.Address.IDField, name) {
			numbers = append(numbers, strconv.Quote(name))
		}
	}
	if t.config.InferTypes {
		t.announceLookalikes(properties)
	}
	switch {
	case t.config.InferTypes && typed != nil:
		t.messages.say(fmt.Sprintf("a new index maps %.2000s; the other columns are text", strings.Join(typed, ", ")))
	case !t.config.InferTypes && numbers != nil:
		t.told = true
		t.messages.say(fmt.Sprintf("cells are sent as strings, so a new index with no template maps the numbers in %.200s as text; "+
			"--infer-types maps them as numbers", strings.Join(numbers, ", ")))
	}
}

// announceLookalikes names the columns that stay text, though the user may expect otherwise.
func (t *tableTypes) announceLookalikes(typed map[string]fieldMapping) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(t.columns)) {
		c := t.columns[name]
		if c.lookalike && c.notNumber != "" && typed[name].Type == "" && !t.isDropped(name) {
			t.messages.sayOfKind("", fmt.Sprintf("column %q stays text, because it holds %.40q", name, c.notNumber))
		}
	}
}
