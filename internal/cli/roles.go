package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/registry"
)

type rolesCommand struct {
	Duty    access.Duty   `arg:"" optional:"" enum:"reader,writer,upkeep," default:"" help:"Print only this role: reader, writer or upkeep."`
	Engine  access.Engine `enum:"elasticsearch,opensearch," default:"" placeholder:"NAME" help:"elasticsearch or opensearch. By default the engine is asked."`
	Indices []string      `placeholder:"PATTERN" help:"Grant these patterns, instead of those that the registry covers. Use it before init."`
}

func (c *rolesCommand) Run(ctx context.Context, env *environment) error {
	err := names.Check(env.registry)
	if err != nil {
		return fmt.Errorf("--registry: %w", err)
	}
	engine, err := c.engine(ctx, env)
	if err != nil {
		return err
	}
	patterns, err := c.patterns(ctx, env)
	if err != nil {
		return err
	}
	roles := map[access.Duty]access.Role{}
	for _, duty := range access.Duties {
		roles[duty] = access.LeastRole(engine, duty, env.registry, patterns)
	}
	encoder := json.NewEncoder(env.stdout)
	if !env.json {
		encoder.SetIndent("", "  ")
	}
	if c.Duty != "" {
		return encoder.Encode(roles[c.Duty])
	}
	return encoder.Encode(roles)
}

func (c *rolesCommand) engine(ctx context.Context, env *environment) (access.Engine, error) {
	if c.Engine != "" {
		return c.Engine, nil
	}
	client, err := env.client()
	if err != nil {
		return "", err
	}
	engine, err := access.Detect(ctx, es.New(client))
	if err == nil && engine == "" {
		return "", errors.New("the engine's security is off, or it refused these credentials; name the product with --engine")
	}
	return engine, err
}

func (c *rolesCommand) patterns(ctx context.Context, env *environment) ([]string, error) {
	if len(c.Indices) > 0 {
		return c.Indices, names.Patterns(c.Indices).Check()
	}
	reg, err := env.openRegistry(ctx)
	if errors.Is(err, registry.ErrNotReady) {
		return nil, fmt.Errorf("%w; until then, name its patterns with --indices", err)
	}
	if err != nil {
		return nil, err
	}
	state, err := reg.State(ctx)
	if err != nil {
		return nil, err
	}
	covered, err := names.List(ctx, es.New(reg.Client()), state.Indices)
	if err != nil {
		return nil, err
	}
	// Documents are read and written by their index's own name, so a grant on an alias is not enough.
	patterns := slices.Clone(state.Indices)
	for _, index := range covered {
		if !names.Patterns(state.Indices).Match(index.Name, index.Stream) {
			patterns = append(patterns, index.Name)
		}
	}
	if len(patterns) > len(state.Indices) {
		env.notef("%s covered only through an alias, and granted by name; to grant later ones too, give patterns with --indices",
			words.Counted(len(patterns)-len(state.Indices), "index is", "indices are"))
	}
	return patterns, nil
}
