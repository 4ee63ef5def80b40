package spill_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/createonce/createonce/upkeep/internal/spill"
)

func TestSortsWhateverTheBudget(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOf(rapid.StringOfN(rapid.RuneFrom([]rune("ab\x00é")), 0, 200, -1)).Draw(t, "records")
		sorter := spill.NewSorter(rapid.IntRange(1, 500).Draw(t, "budget"))
		defer sorter.Close()
		for _, record := range records {
			require.NoError(t, sorter.Add([]byte(record)))
		}
		var got []string
		require.NoError(t, sorter.Each(func(record []byte) error {
			got = append(got, string(record))
			return nil
		}))
		require.Equal(t, slices.Sorted(slices.Values(records)), got)
	})
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestAMissingFolderIsNamed(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	sorter := spill.NewSorter(4)
	defer sorter.Close()
	require.NoError(t, sorter.Add([]byte("fits")))
	require.ErrorContains(t, sorter.Add([]byte("spills")), "TMPDIR")
}
