package names

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/glob"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Create makes a missing index, or a data stream if a template says so. Losing a race is success.
//
// An explicit request would pass action.auto_create_index by. So the engine first gets a write whose
// condition cannot hold, for which it makes the index if it may.
func Create(ctx context.Context, c es.Client, name string) error {
	probe := es.Write{Action: es.Replace, ID: "createonce-makes-the-index", Pipeline: "_none", Body: []byte("{}"), If: es.Impossible}
	err := es.Bulk{Index: name, InOrder: true}.SendAll(ctx, c, []es.Write{probe})[0].Err
	switch class := fault.Classify(err); {
	case class == fault.Conflict:
		return nil
	case class == fault.NoIndex && strings.Contains(err.Error(), "auto_create"):
		return fault.Reject(fmt.Errorf("index %q does not exist, and the cluster forbids creating it: %w", name, err))
	case class.Transient():
		return fmt.Errorf("create index %q: %w", name, err)
	}
	// A data stream is made, and then refuses the write. A final pipeline can refuse it first.
	target, err := resolveAlone(ctx, c, name)
	if err != nil || !target.Missing {
		return err
	}
	switch err := createExplicitly(ctx, c, name); {
	case err == nil, es.HasType(err, "resource_already_exists_exception"):
		return nil
	case es.HasType(err, "invalid_index_name_exception"):
		return fault.Reject(err)
	default:
		return fmt.Errorf("create index %q: %w", name, err)
	}
}

// CheckAutoCreate applies action.auto_create_index, for a caller that must create the index by an explicit request.
// It passes if the role may not read the cluster's settings.
func CheckAutoCreate(ctx context.Context, c es.Client, name string) error {
	params := url.Values{"include_defaults": {"true"}, "filter_path": {"*.action.auto_create_index"}}
	reply, err := c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path("_cluster", "settings"), Params: params})
	if fault.Classify(err).Transient() {
		return fmt.Errorf("read action.auto_create_index: %w", err)
	}
	set := func(level string) string { return gjson.Get(reply, level+".action.auto_create_index").String() }
	setting := cmp.Or(set("transient"), set("persistent"), set("defaults"), "true")
	if !allowsAutoCreate(setting, name) {
		// This rejects no document, as a template of Elasticsearch can override the setting.
		return fmt.Errorf("index %q does not exist, and action.auto_create_index is %q; create the index first", name, setting)
	}
	return nil
}

// allowsAutoCreate takes "true", "false", or signed patterns of which the first that matches decides.
func allowsAutoCreate(setting, name string) bool {
	if setting == "true" || setting == "false" {
		return setting == "true"
	}
	for rule := range strings.SplitSeq(setting, ",") {
		pattern, denies := strings.CutPrefix(strings.TrimSpace(rule), "-")
		if glob.Match(strings.TrimPrefix(pattern, "+"), name) {
			return !denies
		}
	}
	return false
}

func createExplicitly(ctx context.Context, c es.Client, name string) error {
	_, err := c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(name)})
	if es.HasType(err, "illegal_argument_exception") && strings.Contains(err.Error(), "data stream") {
		_, err = c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path("_data_stream", name)})
	}
	return err
}
