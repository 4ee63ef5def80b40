package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/importer/records"
)

// schema is what a new index is created with: a body that the user gave, or else inferred rules.
type schema struct {
	body   string // of the request that creates the index
	origin string // of body, for messages
	rules  []typeRule
}

// readSmallFile returns the text of a file that describes an index.
func readSmallFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	decoded, err := records.Decode(file, records.Options{})
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(decoded, records.DefaultMaxBytes))
	return string(text), err
}

// readMapping reads the file that --mapping names. It holds the body of a request that creates an index,
// a bare mapping, or the engine's reply about the mapping of one index.
func readMapping(path string) (*schema, error) {
	if path == "" {
		return nil, nil
	}
	text, err := readSmallFile(path)
	if err == nil {
		_, err = es.DocumentLine([]byte(text))
	}
	if err != nil {
		return nil, fmt.Errorf("--mapping %s: %w", path, err)
	}
	object := gjson.Parse(text)
	ofIndex := object.Get("*.mappings")
	given := &schema{origin: "--mapping"}
	switch {
	case object.Get("mappings").Exists(), object.Get("settings").Exists():
		given.body = object.Raw
	case len(object.Map()) == 1 && !object.Get("properties").Exists() && ofIndex.IsObject():
		given.body = `{"mappings":` + ofIndex.Raw + "}"
	default:
		given.body = `{"mappings":` + object.Raw + "}"
	}
	return given, nil
}

// mappings returns the inferred mapping, after any dynamic templates that must come before it.
func (s *schema) mappings(before ...json.RawMessage) string {
	for _, rule := range s.rules {
		text, _ := json.Marshal(rule) // it holds only strings, numbers and booleans
		before = append(before, text)
	}
	text, _ := json.Marshal(before)
	return `{"dynamic_templates":` + string(text) + "}"
}

// create makes a missing index. The mapping is part of the one request, so no writer can get ahead of it.
func (s *schema) create(ctx context.Context, client es.Client, index string) error {
	if s.body == "" {
		return s.createInferred(ctx, client, index)
	}
	if err := names.CheckAutoCreate(ctx, client, index); err != nil {
		return err
	}
	err := putIndex(ctx, client, index, s.body)
	switch {
	case isForStream(err):
		return fmt.Errorf("%s cannot apply to %q: a data stream takes its mapping from its template", s.origin, index)
	case err != nil:
		return fmt.Errorf("create index %q with %s: %w", index, s.origin, err)
	}
	return nil
}

func (s *schema) createInferred(ctx context.Context, client es.Client, index string) error {
	err := names.CheckAutoCreate(ctx, client, index)
	if fault.Classify(err).Transient() {
		return err
	}
	if err != nil {
		return names.Create(ctx, client, index) // the engine decides, as a template can override the setting
	}
	// The engine puts a composable template's rules before ours, but a legacy one's after them.
	templated, err := names.TemplateMappings(ctx, client, index)
	if fault.Classify(err).Transient() { // any other error is from a role that may not ask
		return err
	}
	err = putIndex(ctx, client, index, `{"mappings":`+s.mappings(dynamicTemplatesOf(templated)...)+"}")
	switch {
	case isForStream(err):
		return names.Create(ctx, client, index)
	case err != nil:
		return fmt.Errorf("create index %q with the inferred types: %w", index, err)
	}
	return nil
}

// dynamicTemplatesOf returns those of the strongest index template first, and each name once.
func dynamicTemplatesOf(weakestFirst names.Mappings) (rules []json.RawMessage) {
	seen := map[string]bool{}
	for _, mappings := range slices.Backward(weakestFirst) {
		for _, rule := range mappings.Get("dynamic_templates").ForEach {
			if name := rule.Get("@keys.0").Str; !seen[name] {
				seen[name] = true
				rules = append(rules, json.RawMessage(rule.Raw))
			}
		}
	}
	return rules
}

func putIndex(ctx context.Context, client es.Client, index, body string) error {
	_, err := client.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(index), Body: body})
	switch {
	case es.HasType(err, "resource_already_exists_exception"):
		return nil
	case es.HasType(err, "invalid_index_name_exception"):
		return fault.Reject(err)
	}
	return err
}

func isForStream(err error) bool {
	return es.HasType(err, "illegal_argument_exception") && strings.Contains(err.Error(), "data stream")
}
