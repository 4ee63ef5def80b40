package registry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/es"
)

// format is the newest layout of meta and of a claim that this build knows.
const format = 1

// meta is stored in the mapping, as _meta.createonce.
//
// The engine has no conditional write for it. So every value that Init writes is true by itself,
// and a lost update can cost a repeated backfill but never hide an unfinished one.
type meta struct {
	Format        int      `json:"format"`
	Alias         string   `json:"alias"`
	HorizonMillis int64    `json:"horizon_ms"`
	Indices       []string `json:"indices"`
	Adopted       []string `json:"adopted"` // the patterns whose backfill has finished
	// Resume maps an index's UUID to the _seq_no at which its backfill goes on, or to indexDone.
	Resume map[string]int64 `json:"resume,omitempty"`
}

const indexDone = -1

func newMeta(name string, spec Spec) meta {
	const tokenLength = 10
	return meta{
		Format:        format,
		Alias:         name + "-claims-" + strings.ToLower(rand.Text()[:tokenLength]),
		HorizonMillis: spec.Horizon.Milliseconds(),
		Indices:       union(nil, spec.Indices),
	}
}

func (m meta) horizon() time.Duration { return time.Duration(m.HorizonMillis) * time.Millisecond }

func (m meta) backfilling() bool { return !contains(m.Adopted, m.Indices) }

func contains(set, subset []string) bool {
	return !slices.ContainsFunc(subset, func(s string) bool { return !slices.Contains(set, s) })
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// mapping is the registry's whole mapping. No field is parsed or indexed: claims are read by ID.
type mapping struct {
	Enabled bool `json:"enabled"`
	Source  struct {
		Enabled  *bool    `json:"enabled,omitempty"`
		Includes []string `json:"includes,omitempty"`
		Excludes []string `json:"excludes,omitempty"`
	} `json:"_source"`
	Routing struct {
		Required bool `json:"required"`
	} `json:"_routing"`
	Meta struct {
		Own json.RawMessage `json:"createonce"`
	} `json:"_meta"`
}

func (m meta) mapping() (string, error) {
	var out mapping
	var err error
	out.Source.Enabled = new(true)
	if out.Meta.Own, err = json.Marshal(m); err != nil {
		return "", err
	}
	text, err := json.Marshal(out)
	return string(text), err
}

// safeSettings are set explicitly and verified, because index templates reach the registry too.
// Each is also the engine's default.
var safeSettings = [][2]string{
	{"index.translog.durability", "request"},
	{"index.default_pipeline", "_none"},
	{"index.final_pipeline", "_none"},
}

func createIndex(ctx context.Context, c es.Client, name string, shards int, m meta) error {
	settings := []string{`"index.hidden":true`, `"index.auto_expand_replicas":"0-1"`, `"index.number_of_shards":` + strconv.Itoa(shards)}
	for _, setting := range safeSettings {
		settings = append(settings, es.Quote(setting[0])+":"+es.Quote(setting[1]))
	}
	mappings, err := m.mapping()
	if err != nil {
		return err
	}
	body := fmt.Sprintf(`{"settings":{%s},"aliases":{%s:{"is_hidden":true}},"mappings":%s}`,
		strings.Join(settings, ","), es.Quote(m.Alias), mappings)
	_, err = c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(name), Body: body})
	if err != nil && !es.HasType(err, "resource_already_exists_exception") {
		return fmt.Errorf("create registry %q: %w", name, err)
	}
	return nil
}

// index is a registry as the engine describes it.
type index struct {
	Aliases  map[string]json.RawMessage `json:"aliases"`
	Mappings mapping                    `json:"mappings"`
	Settings map[string]json.RawMessage `json:"settings"`

	name string
	meta meta
}

func (i index) setting(key string) string { return strings.Trim(string(i.Settings[key]), `"`) }

// readIndex returns a registry that is safe to use. If there is none, the error has class es.NoIndex.
func readIndex(ctx context.Context, c es.Client, name string) (index, error) {
	reply, err := es.Get[map[string]index](ctx, c, es.Path(name), url.Values{"flat_settings": {"true"}})
	if es.Classify(err) == es.NoIndex {
		return index{}, fmt.Errorf("%w: %q does not exist; init creates it: %w", ErrNotReady, name, err)
	}
	if err != nil {
		return index{}, fmt.Errorf("read registry %q: %w", name, err)
	}
	fault := "is not one index"
	for concrete, found := range reply {
		if len(reply) > 1 {
			break
		}
		found.name = concrete
		if fault = found.parseMeta(); fault == "" {
			fault = found.unsafety()
		}
		if fault == "" {
			return found, nil
		}
	}
	return index{}, fmt.Errorf("%w: %q %s", ErrNotReady, name, fault)
}

func (i *index) parseMeta() (fault string) {
	// The version is read alone first, since a newer format may have changed the other fields.
	var version struct {
		Format int `json:"format"`
	}
	switch err := json.Unmarshal(i.Mappings.Meta.Own, &version); {
	case err != nil || version.Format < 1:
		return "is an index, but not a createonce registry"
	case version.Format > format:
		return fmt.Sprintf("has format %d, and this build knows formats up to %d; upgrade createonce", version.Format, format)
	}
	if err := json.Unmarshal(i.Mappings.Meta.Own, &i.meta); err != nil || i.meta.HorizonMillis <= 0 || len(i.meta.Indices) == 0 {
		return "has a damaged _meta"
	}
	return ""
}

func (i index) unsafety() (fault string) {
	for _, safe := range safeSettings {
		if value := i.setting(safe[0]); value != "" && !strings.EqualFold(value, safe[1]) {
			return fmt.Sprintf("has %s set to %s; it must be %s", safe[0], value, safe[1])
		}
	}
	source := i.Mappings.Source
	switch {
	case i.Aliases[i.meta.Alias] == nil:
		return fmt.Sprintf("has lost its alias %q; add it again", i.meta.Alias)
	case i.setting("index.lifecycle.name") != "":
		return "has a lifecycle policy, which could delete it; remove index.lifecycle.name"
	case source.Enabled != nil && !*source.Enabled, len(source.Includes)+len(source.Excludes) > 0:
		return "does not keep _source whole; exempt it from the index template that says so, and create it again"
	}
	return ""
}

// dropForeignAliases takes the registry out of aliases that a template put it in.
func (i index) dropForeignAliases(ctx context.Context, c es.Client, name string) error {
	for alias := range i.Aliases {
		if alias == i.meta.Alias || alias == name {
			continue
		}
		_, err := c.Do(ctx, es.Request{Method: http.MethodDelete, Path: es.Path(i.name, "_alias", alias)})
		if err != nil && !es.HasStatus(err, http.StatusNotFound) {
			return fmt.Errorf("take the registry out of alias %q: %w", alias, err)
		}
	}
	return nil
}

func (r *Registry) readMeta(ctx context.Context) (meta, error) {
	found, err := readIndex(ctx, es.New(r.client), r.alias)
	if es.Classify(err) == es.NoIndex {
		return meta{}, fmt.Errorf("%w: %q was deleted or replaced", ErrNotReady, r.name)
	}
	return found.meta, err
}

func (r *Registry) updateMeta(ctx context.Context, change func(*meta)) (meta, error) {
	m, err := r.readMeta(ctx)
	if err != nil {
		return m, err
	}
	change(&m)
	body, err := m.mapping()
	if err != nil {
		return m, err
	}
	if _, err := es.New(r.client).Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(r.alias, "_mapping"), Body: body}); err != nil {
		return m, fmt.Errorf("update registry %q: %w", r.name, err)
	}
	return m, nil
}
