package upkeep

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
)

// pipeline checks an ingest pipeline and those that it calls.
func (c *checker) pipeline(ctx context.Context, name, user string, needed bool, callers []string) {
	if slices.Contains(callers, name) {
		return
	}
	about := fmt.Sprintf("%q, run by %s,", name, user)
	reply, err := c.get(ctx, "_ingest", "pipeline", name)
	if es.HasStatus(err, http.StatusNotFound) {
		if needed {
			c.note("pipeline", Unsafe, about+" does not exist")
		}
		return
	}
	if c.unchecked("pipeline", strings.TrimSuffix(about, ","), err) {
		return
	}
	scan := pipeline.Inspect(reply.Get(gjson.Escape(name)))
	switch {
	case scan.Effect.Has(pipeline.Readdresses):
		c.note("pipeline", OK, about+" may set _id, _index or _routing, so writers simulate it first")
	default:
		c.note("pipeline", OK, about+" leaves _id, _index and _routing alone")
	}
	for _, called := range scan.Calls {
		c.pipeline(ctx, called, fmt.Sprintf("pipeline %q", name), slices.Contains(scan.Needs, called), append(callers, name))
	}
}
