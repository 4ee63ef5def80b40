package cli

import (
	"context"
	"log/slog"

	"github.com/createonce/createonce/upkeep"
)

type upkeepCommand struct {
	Role roleFlags `embed:""`
}

func (c *upkeepCommand) Run(ctx context.Context, env *environment) error {
	// Run would wait for a registry, but a wrong name or password is better told at once.
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	logger := env.logger()
	logger.Info("looking after the registry", "registry", reg.Name(), "every", upkeep.Interval(reg.Horizon()).String())
	return upkeep.Run(ctx, reg.Client(), reg.Name(), upkeep.Config{Logger: logger, TrustRole: c.Role.TrustRole})
}

// logger is for the commands that run until they are stopped.
func (c console) logger() *slog.Logger {
	if c.json {
		return slog.New(slog.NewJSONHandler(c.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(c.stderr, nil))
}
