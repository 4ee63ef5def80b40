package fault_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/fault"
)

func TestRetryThatIsCancelledSaysSoAndWhy(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	away := fault.Uncertain(errors.New("away"))
	err := fault.Retry(ctx, time.Minute, func() error {
		cancel()
		return away
	})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, away)
	require.Equal(t, fault.Unknown, fault.Classify(err))
}
