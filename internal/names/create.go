package names

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// Create makes a missing index, or a data stream if a template says so. Losing a race is success.
//
// An explicit request would pass action.auto_create_index by. So the engine first gets a write whose
// condition cannot hold, for which it makes the index if it may.
func Create(ctx context.Context, c es.Client, name string) error {
	probe := es.Write{
		Action: es.Replace, ID: "createonce-makes-the-index", Pipeline: "_none", Body: []byte("{}"),
		If: es.Version{SeqNo: math.MaxInt32, PrimaryTerm: math.MaxInt32},
	}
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

func createExplicitly(ctx context.Context, c es.Client, name string) error {
	_, err := c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path(name)})
	if es.HasType(err, "illegal_argument_exception") && strings.Contains(err.Error(), "data stream") {
		_, err = c.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path("_data_stream", name)})
	}
	return err
}
