package cli

import (
	"time"

	"github.com/createonce/createonce/guard"
)

// guardFlags are shared by the commands that write documents.
type guardFlags struct {
	Grace        time.Duration `default:"5s" help:"How long another creator of an ID is waited for, before a write that names its index takes over."`
	RequireIndex bool          `help:"Reject a record for a missing index, instead of creating the index."`

	Role roleFlags `embed:""`
}

func (f guardFlags) config(retryFor time.Duration) guard.Config {
	return guard.Config{Grace: f.Grace, RetryFor: retryFor, RequireIndex: f.RequireIndex, TrustRole: f.Role.TrustRole}
}
