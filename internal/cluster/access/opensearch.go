package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// plugin is a user of OpenSearch's security plugin. It is empty if the engine would not say who that is.
type plugin struct {
	User  string   `json:"user_name"`
	Roles []string `json:"roles"`
}

func (p plugin) String() string {
	if p.User == "" {
		return "this user's role"
	}
	return describe(p.User, p.Roles)
}

func (p plugin) seesIndex(ctx context.Context, c es.Client, index string) error {
	return p.probe(ctx, c, index, []string{index})
}

// probe asks OpenSearch about the indices that name stands for. Its security plugin tells a user nothing
// of their limits, but it refuses a whole bulk that holds an update of an index on which they have one,
// even if they may not write there. Without the plugin the items fail one by one, which is a yes.
//
// Nothing is written: the ID is absent, there is no upsert, and require_alias keeps an index from being created.
func (p plugin) probe(ctx context.Context, c es.Client, name string, indices []string) error {
	if len(indices) == 0 {
		return nil
	}
	id := "createonce-probe-" + rand.Text()
	var body strings.Builder
	for _, index := range indices {
		fmt.Fprintf(&body, "{\"update\":{\"_index\":%s,\"_id\":%q}}\n{\"doc\":{}}\n", es.Quote(index), id)
	}
	_, err := c.Do(ctx, es.Request{
		Method: http.MethodPost, Path: "/_bulk", Body: body.String(), Lines: true, Patience: es.LookUpPatience,
		Params: url.Values{"require_alias": {"true"}, "timeout": {"1s"}, "filter_path": {"errors"}},
	})
	refusal, refused := errors.AsType[*es.Error](err)
	if refused && strings.Contains(refusal.Reason, "FLS or DLS") {
		return hidesContent(p.String(), name)
	}
	return err
}

func (p plugin) seesPattern(ctx context.Context, c es.Client, pattern string) error {
	// The plugin does not follow a stream's name to its backing indices, so each is named.
	found, err := members(ctx, c, pattern)
	if err != nil {
		return err
	}
	indices := make([]string, len(found))
	for i, m := range found {
		indices[i] = m.index
	}
	err = p.probe(ctx, c, pattern, indices)
	if err != nil {
		return err
	}
	// With do_not_fail_on_forbidden, searches and listings leave out what is forbidden. This request never does.
	params := url.Values{"expand_wildcards": {"all"}, "ignore_unavailable": {"true"}, "filter_path": {"none"}}
	_, err = c.Do(ctx, es.Request{Method: http.MethodGet, Path: es.Path(pattern), Params: params})
	switch {
	case es.HasType(err, securityException) && es.HasStatus(err, http.StatusForbidden):
		return fmt.Errorf("%w: grant read and indices:admin/get on all of %q to %s", ErrPartial, pattern, p)
	case fault.Classify(err) == fault.NoIndex:
		return nil
	default:
		return err
	}
}
