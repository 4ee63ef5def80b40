package upkeep

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShardsNeededAreOnesThatASplitCanGive(t *testing.T) {
	require.Equal(t, 1, CheckReport{Shards: 1}.shardsNeeded())
	require.Equal(t, 1, CheckReport{Shards: 1, Claims: 300e6, Bytes: 19e9}.shardsNeeded())
	require.Equal(t, 2, CheckReport{Shards: 1, Claims: 330e6}.shardsNeeded())
	require.Equal(t, 12, CheckReport{Shards: 3, Claims: 100e6, Bytes: 150e9}.shardsNeeded())
}
