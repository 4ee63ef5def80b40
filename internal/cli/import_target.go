package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/memo"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/registry"
)

// importTarget is where an import sends its records. A dry run's has no guard.
type importTarget struct {
	guard     *guard.Guard
	identity  string // of the registry
	pipelines memo.Memo[names.Settings]
}

var errDryRun = errors.New("dry run")

func newImportTarget(ctx context.Context, c *importCommand, env *environment) (*importTarget, error) {
	t := &importTarget{}
	if c.DryRun {
		return t, nil
	}
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkFixedIndex(ctx, reg, c.Address); err != nil {
		return nil, err
	}
	t.identity, t.pipelines.Lifetime = reg.Alias(), time.Minute
	t.pipelines.Load = func(ctx context.Context, name string) (settings names.Settings, err error) {
		err = fault.Retry(ctx, c.RetryFor, func() error {
			settings, err = names.WriteSettings(ctx, es.New(reg.Client()), name)
			return err
		})
		return settings, err
	}
	t.guard, err = guard.New(reg, c.Guard.config(c.RetryFor))
	return t, err
}

// checkFixedIndex makes a wrong --index a usage error, and not the rejection of every record.
func checkFixedIndex(ctx context.Context, reg *registry.Registry, flags addressFlags) error {
	addressing, err := flags.addressing()
	if err != nil || flags.Index == "" || len(addressing.Index.Fields()) > 0 {
		return err
	}
	state, err := reg.State(ctx)
	if err != nil {
		return err
	}
	target, err := names.Resolve(ctx, es.New(reg.Client()), flags.Index)
	if err == nil && !target.CoveredBy(state.Indices) {
		err = fmt.Errorf("registry %q covers %q, and not index %q; init --indices adds to that", reg.Name(), state.Indices, target.Index)
	}
	return err
}

func (t *importTarget) send(ctx context.Context, requests iter.Seq2[guard.Request, error], each func(guard.Result) error) error {
	if t.guard != nil {
		return errors.Join(t.guard.Import(ctx, requests, each), t.guard.Close(ctx))
	}
	for req, err := range requests {
		if err == nil {
			err = each(guard.Result{Tag: req.Tag, Err: errDryRun})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkVerifiable fails if a pipeline changes what is stored, as every duplicate would then differ.
func (t *importTarget) checkVerifiable(ctx context.Context, index, requested string) error {
	var settings names.Settings
	if t.guard != nil {
		var err error
		if settings, err = t.pipelines.Get(ctx, index); err != nil && fault.Classify(err) != fault.Rejected {
			return err
		}
	}
	if pipelines := settings.Pipelines(requested); len(pipelines) > 0 {
		return fmt.Errorf("--on-duplicate verify cannot be used: ingest pipeline %q changes what index %q stores", pipelines[0], index)
	}
	return nil
}
