package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
)

// readMapping returns the body of a request that creates an index. The file holds such a body,
// a bare mapping, or the engine's reply about the mapping of one index.
func readMapping(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err == nil {
		text, err = es.DocumentLine(text)
	}
	if err != nil {
		return "", fmt.Errorf("--mapping %s: %w", path, err)
	}
	object := gjson.ParseBytes(text)
	ofIndex := object.Get("*.mappings")
	switch {
	case object.Get("mappings").Exists(), object.Get("settings").Exists():
		return object.Raw, nil
	case len(object.Map()) == 1 && !object.Get("properties").Exists() && ofIndex.IsObject():
		return `{"mappings":` + ofIndex.Raw + "}", nil
	}
	return `{"mappings":` + object.Raw + "}", nil
}

// creator makes a missing index with the mapping that the user gave, or with the inferred one.
// The mapping is part of the one request, so no writer can get ahead of it.
type creator struct {
	client es.Client
	given  string
	types  *tableTypes
}

func (c *creator) create(ctx context.Context, index string) error {
	body, flag := c.given, "--mapping"
	if body == "" {
		var err error
		flag = "--infer-types"
		body, err = c.inferredBody(ctx, index)
		if err != nil {
			return err
		}
	}
	if body == "" {
		return names.Create(ctx, c.client, index)
	}
	if err := names.CheckAutoCreate(ctx, c.client, index); err != nil {
		return err
	}
	_, err := c.client.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(index), Body: body})
	switch {
	case err == nil, es.HasType(err, "resource_already_exists_exception"):
		return nil
	case es.HasType(err, "invalid_index_name_exception"):
		return fault.Reject(err)
	case es.HasType(err, "illegal_argument_exception") && strings.Contains(err.Error(), "data stream"):
		return fmt.Errorf("%s cannot apply to %q: a data stream takes its mapping from its template", flag, index)
	}
	return fmt.Errorf("create index %q with %s: %w", index, flag, err)
}

// inferredBody leaves out the fields that the index's templates map. It is empty if none remain.
func (c *creator) inferredBody(ctx context.Context, index string) (string, error) {
	templated, err := names.TemplateMappings(ctx, c.client, index)
	if fault.Classify(err).Transient() {
		return "", err
	}
	if err != nil { // not every writer has the privilege to ask
		c.types.messages.sayOfKind("", fmt.Sprintf("warning: the templates of %q cannot be read, so the inferred types override theirs", index))
	}
	properties := c.types.properties()
	maps.DeleteFunc(properties, func(name string, _ fieldMapping) bool { return templated.Have(name) })
	if len(properties) == 0 {
		return "", nil
	}
	text, err := json.Marshal(properties)
	return `{"mappings":{"properties":` + string(text) + "}}", err
}
