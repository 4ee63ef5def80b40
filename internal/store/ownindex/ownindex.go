// Package ownindex creates and verifies the indices that createonce keeps for itself.
//
// Such an index is hidden, parses no field, and is written only through an alias with a random name.
// A write that requires that alias can neither recreate a deleted index nor reach its successor.
package ownindex

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
)

// Kind is one use of an own index.
type Kind struct {
	Noun    string // for messages
	MetaKey string // under _meta; it starts with "createonce", which keeps patterns from covering the index
	Holds   string // part of the alias
	Format  int    // the newest that this build knows
}

// Header is how each kind's metadata starts.
type Header struct {
	Format int    `json:"format"`
	Alias  string `json:"alias"`
}

// ErrUnusable marks an index that exists, but cannot be used.
var ErrUnusable = errors.New("cannot be used")

// CheckName refuses what cannot name one lasting index.
func (k Kind) CheckName(name string) error {
	if strings.HasPrefix(name, "<") {
		return fmt.Errorf("%s name %q: date math would name a new index each day", k.Noun, name)
	}
	if err := names.Check(name); err != nil {
		return fmt.Errorf("%s name: %w", k.Noun, err)
	}
	return nil
}

// NewHeader returns the header of a new index.
func (k Kind) NewHeader(name string) Header {
	return Header{Format: k.Format, Alias: name + "-" + k.Holds + "-" + newToken()}
}

func newToken() string {
	const length = 10
	return strings.ToLower(rand.Text()[:length])
}

// aliasSuffix is what NewHeader adds to the name.
var aliasSuffix = regexp.MustCompile(`-[a-z]+-[a-z0-9]+$`)

// FirstName returns the name that the index was created under. After a split that is an alias.
func (h Header) FirstName() string { return aliasSuffix.ReplaceAllString(h.Alias, "") }

// safeSettings are set explicitly and verified, because index templates reach these indices too.
// Each is also the engine's default.
var safeSettings = [][2]string{
	{"index.translog.durability", "request"},
	{"index.default_pipeline", "_none"},
	{"index.final_pipeline", "_none"},
}

func (k Kind) mapping(meta json.RawMessage, marks Marks) string {
	return fmt.Sprintf(`{"enabled":false,"_source":{"enabled":true},"_routing":{"required":false},"_meta":{%q:%s},"properties":%s}`,
		k.MetaKey, meta, marks.fields())
}

// zoneCount is in OpenSearch's refusal of a number of copies that it cannot spread evenly over its zones.
var zoneCount = regexp.MustCompile(`multiple of total awareness attributes \[(\d+)\]`)

// Create makes the index, unless a racing caller has, and returns whichever there is then.
// It has a second copy where there is a second node, or one for each zone where the cluster demands that.
func (k Kind) Create(ctx context.Context, c es.Client, name string, shards int, alias string, meta json.RawMessage, marks Marks) (Index, error) {
	create := func(copies int) error {
		settings := []string{fmt.Sprintf(`"index.hidden":true,"index.auto_expand_replicas":"0-%d","index.number_of_shards":%d`, copies-1, shards)}
		for _, setting := range safeSettings {
			settings = append(settings, es.Quote(setting[0])+":"+es.Quote(setting[1]))
		}
		body := fmt.Sprintf(`{"settings":{%s},"aliases":{%s:{"is_hidden":true}},"mappings":%s}`, strings.Join(settings, ","), es.Quote(alias), k.mapping(meta, marks))
		_, err := c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(name), Body: body})
		return err
	}
	err := create(2)
	if match := zoneCount.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		zones, _ := strconv.Atoi(match[1])
		err = create(zones)
	}
	if err != nil && !es.HasType(err, "resource_already_exists_exception") {
		return Index{}, fmt.Errorf("create %s %q: %w", k.Noun, name, err)
	}
	return k.Read(ctx, c, name)
}

// WriteMeta replaces the metadata, and in the same step sets these marks. Other marks stay.
func (k Kind) WriteMeta(ctx context.Context, c es.Client, alias string, meta json.RawMessage, marks Marks) error {
	_, err := c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(alias, "_mapping"), Body: k.mapping(meta, marks)})
	return err
}

// Index is an own index that is safe to use.
type Index struct {
	Header
	Name string
	Meta json.RawMessage
	described
}

type described struct {
	Aliases  map[string]json.RawMessage `json:"aliases"`
	Settings map[string]json.RawMessage `json:"settings"`
	Mappings struct {
		Meta   map[string]json.RawMessage `json:"_meta"`
		Fields map[string]markField       `json:"properties"`
		Source struct {
			Enabled  *bool    `json:"enabled"`
			Includes []string `json:"includes"`
			Excludes []string `json:"excludes"`
		} `json:"_source"`
	} `json:"mappings"`
}

// Setting returns one of the index's settings.
func (i Index) Setting(key string) string { return strings.Trim(string(i.Settings[key]), `"`) }

// Shards returns the number of primary shards.
func (i Index) Shards() int {
	shards, _ := strconv.Atoi(i.Setting("index.number_of_shards"))
	return shards
}

// Blocked reports whether the index refuses writes, as it does during a split.
func (i Index) Blocked() bool { return i.Setting("index.blocks.write") == "true" }

// fencePrefix gives a fence the form of an own alias, which wildcards in requests pass over.
func (i Index) fencePrefix() string { return i.Alias + "-split-" + Locks.Holds + "-" }

// NewFence returns a name for the alias that one attempt at a split works through.
func (i Index) NewFence() string { return i.fencePrefix() + newToken() }

// Fences returns the aliases of the splits that are under way, or were interrupted.
func (i Index) Fences() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(i.Aliases)), func(alias string) bool { return !strings.HasPrefix(alias, i.fencePrefix()) })
}

// FilterLookUps asks for a Bloom filter of the IDs in each new segment, unless somebody has chosen already.
// Without one, every new ID is looked for in every segment, and writes slow down as the index grows.
// Only OpenSearch, from 2.13, has the setting. A refusal costs nothing but speed, so it is no error.
func (i Index) FilterLookUps(ctx context.Context, c es.Client) error {
	const filter = "index.optimize_doc_id_lookup.fuzzy_set"
	if i.Setting(filter+".enabled") != "" || i.Setting(filter+".false_positive_probability") != "" {
		return nil
	}
	body := fmt.Sprintf(`{"%s.enabled":true,"%[1]s.false_positive_probability":0.02}`, filter)
	err := i.putSettings(ctx, c, body)
	refusal, isAnswered := errors.AsType[*es.Error](err)
	if err == nil || isAnswered && refusal.Status < http.StatusInternalServerError {
		return nil
	}
	return fmt.Errorf("set the filter of %q: %w", i.Name, err)
}

// SetReplicas fixes the number of replicas.
func (i Index) SetReplicas(ctx context.Context, c es.Client, replicas int) error {
	body := fmt.Sprintf(`{"index.auto_expand_replicas":"false","index.number_of_replicas":%d}`, replicas)
	if err := i.putSettings(ctx, c, body); err != nil {
		return fmt.Errorf("set the replicas of %q: %w", i.Name, err)
	}
	return nil
}

func (i Index) putSettings(ctx context.Context, c es.Client, body string) error {
	_, err := c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(i.Alias, "_settings"), Body: body})
	return err
}

// ReadAllMeta returns the metadata of every index of this kind in the cluster, in one request.
func (k Kind) ReadAllMeta(ctx context.Context, c es.Client) (all []json.RawMessage, _ error) {
	params := url.Values{"expand_wildcards": {"all"}, "ignore_unavailable": {"true"}, "filter_path": {"*.mappings._meta." + k.MetaKey}}
	reply, err := es.Get[map[string]described](ctx, c, es.Path("*-"+k.Holds+"-*", "_mapping"), params)
	for _, description := range reply {
		all = append(all, description.Mappings.Meta[k.MetaKey])
	}
	return all, err
}

// Describe is Read, but verifies nothing. The index is zero unless the name stands for exactly one.
func (k Kind) Describe(ctx context.Context, c es.Client, name string) (Index, error) {
	reply, err := es.Get[map[string]described](ctx, c, es.Path(name), url.Values{"flat_settings": {"true"}})
	if err != nil {
		return Index{}, fmt.Errorf("read %s %q: %w", k.Noun, name, err)
	}
	var found Index
	for concrete, description := range reply {
		if len(reply) == 1 {
			found = Index{Name: concrete, Meta: description.Mappings.Meta[k.MetaKey], described: description}
		}
	}
	_ = json.Unmarshal(found.Meta, &found.Header) // a newer format may have changed all but its number
	return found, nil
}

// Read describes and verifies the index. If there is none, the error has class fault.NoIndex.
func (k Kind) Read(ctx context.Context, c es.Client, name string) (Index, error) {
	found, err := k.Describe(ctx, c, name)
	if err != nil {
		return Index{}, err
	}
	var flaw string
	switch {
	case found.Format < 1:
		flaw = "it is not a createonce " + k.Noun
	case found.Format > k.Format:
		flaw = fmt.Sprintf("it has format %d, and this build knows formats up to %d; upgrade createonce", found.Format, k.Format)
	default:
		flaw = found.unsafety()
	}
	if flaw != "" {
		return Index{}, fmt.Errorf("%q %w: %s", name, ErrUnusable, flaw)
	}
	return found, nil
}

func (i Index) unsafety() (flaw string) {
	for _, safe := range safeSettings {
		if value := i.Setting(safe[0]); value != "" && !strings.EqualFold(value, safe[1]) {
			return fmt.Sprintf("its %s is %s, and must be %s", safe[0], value, safe[1])
		}
	}
	source := i.Mappings.Source
	switch {
	case i.Aliases[i.Alias] == nil:
		return fmt.Sprintf("it has lost its alias %q; add that again", i.Alias)
	case i.Setting("index.lifecycle.name") != "":
		return "it has a lifecycle policy, which could delete it; remove index.lifecycle.name"
	case source.Enabled != nil && !*source.Enabled, len(source.Includes)+len(source.Excludes) > 0:
		return "it does not keep _source whole; exempt it from the index template that says so, and create it again"
	}
	return ""
}

// DropForeignAliases takes the index out of aliases that a template put it in.
// It keeps the one that the user opened it by, and those that a split has made.
func (i Index) DropForeignAliases(ctx context.Context, c es.Client, openedAs string) error {
	for alias := range i.Aliases {
		if alias == i.Alias || alias == openedAs || alias == i.FirstName() || strings.HasPrefix(alias, i.fencePrefix()) {
			continue
		}
		if err := i.DropAlias(ctx, c, alias); err != nil {
			return err
		}
	}
	return nil
}

// DropAlias takes the index out of an alias, if it is in it.
func (i Index) DropAlias(ctx context.Context, c es.Client, alias string) error {
	_, err := c.Do(ctx, es.Request{Method: http.MethodDelete, Path: es.Path(i.Name, "_alias", alias)})
	if err != nil && !es.HasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("take %q out of alias %q: %w", i.Name, alias, err)
	}
	return nil
}
