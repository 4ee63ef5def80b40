package cli

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

// checkWait is how long serve lets its checks go first. After that they finish beside the clients' requests.
const checkWait = 3 * time.Second

// startUpkeep checks the set-up, and then looks after the registry until stop is called, or ctx ends.
func startUpkeep(ctx context.Context, own ownClient, name string, config upkeep.Config) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	givesUp := func(err error) bool {
		if !own.anonymous || !wantsCredentials(err) {
			return false
		}
		config.Logger.Warn("no checks and no upkeep are done here, because the engine wants credentials: old claims are not released, " +
			"and writes around the guard are not claimed; give serve credentials with the upkeep role, or run createonce upkeep")
		cancel()
		return true
	}
	onRound := config.OnRound
	config.OnRound = func(report upkeep.Report) {
		if !givesUp(report.Err) && onRound != nil {
			onRound(report)
		}
	}
	checked, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		var delay time.Duration
		if _, err := registry.Open(ctx, own.Client, name); !givesUp(err) {
			delay = logChecks(ctx, own, name, config)
		}
		close(checked)
		if fault.Sleep(ctx, delay) != nil {
			return
		}
		if err := upkeep.Run(ctx, own.Client, name, config); err != nil {
			config.Logger.Error("upkeep cannot run", "error", err.Error())
		}
	}()
	select {
	case <-checked:
	case <-time.After(checkWait):
	}
	return func() {
		cancel()
		<-stopped
	}
}

// wantsCredentials tells a refusal of the caller from a write block or a throttle, which can have the same status.
func wantsCredentials(err error) bool {
	isForbidden := es.HasStatus(err, http.StatusForbidden) && !es.HasType(err, "cluster_block_exception")
	return es.HasStatus(err, http.StatusUnauthorized) || isForbidden && !errors.Is(err, registry.ErrTemporary)
}

// logChecks returns how long the first round can wait. The checks have just taken its sample, so it is due at once only if they found something.
func logChecks(ctx context.Context, own ownClient, name string, config upkeep.Config) time.Duration {
	report, err := upkeep.Check(ctx, own.Client, name, upkeep.CheckOptions{TrustRole: config.TrustRole})
	switch {
	case ctx.Err() != nil:
		return 0
	case err != nil:
		config.Logger.Warn("the set-up could not be checked", "error", err.Error())
		return 0
	}
	for _, text := range report.Warnings {
		config.Logger.Warn("check", "warning", text)
	}
	for _, text := range report.Unsafe {
		config.Logger.Error("check", "unsafe", text)
	}
	if !report.Safe() {
		return 0
	}
	return upkeep.Interval(report.Horizon)
}
