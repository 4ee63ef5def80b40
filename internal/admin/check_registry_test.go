package admin

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShardsNeededAreOnesThatASplitCanGive(t *testing.T) {
	for size, want := range map[Size]int{
		{Shards: 1}:                              1,
		{Shards: 1, Claims: 300e6, Bytes: 19e9}:  1,
		{Shards: 1, Claims: 330e6}:               2,
		{Shards: 3, Claims: 100e6, Bytes: 150e9}: 12,
	} {
		require.Equal(t, want, size.shardsNeeded(), "%+v", size)
	}
}
