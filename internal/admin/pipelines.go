package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/pipeline"
)

// pipeline checks an ingest pipeline and those that it calls.
func (c *checker) pipeline(ctx context.Context, name, user string, callers []string) {
	if slices.Contains(callers, name) {
		return
	}
	about := fmt.Sprintf("%q, run by %s,", name, user)
	reply, err := c.get(ctx, "_ingest", "pipeline", name)
	if es.HasStatus(err, http.StatusNotFound) {
		c.note("pipeline", Unsafe, about+" does not exist")
		return
	}
	if c.unchecked("pipeline", strings.TrimSuffix(about, ","), err) {
		return
	}
	scan := pipeline.Inspect(reply.Get(gjson.Escape(name)))
	switch {
	case scan.Changes != "":
		c.note("pipeline", Unsafe, about+" changes "+scan.Changes+", so documents would not be where their claims say; import and serve follow it with --resolve-pipelines")
	case scan.Doubt != "":
		c.note("pipeline", Warning, about+" "+scan.Doubt+"; make sure that it changes no _id, _index or _routing")
	default:
		c.note("pipeline", OK, about+" leaves _id, _index and _routing alone")
	}
	for _, called := range scan.Calls {
		c.pipeline(ctx, called, fmt.Sprintf("pipeline %q", name), append(callers, name))
	}
}
