package es

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGeneratedIDsAreKnownInBothLayouts(t *testing.T) {
	for id, want := range map[string]bool{
		"yHVSzKIBhOmtOVVvjbd2": true,
		"AZQcYpsnkg6IzU-SIV5j": true,
		"order-2025-01-31-001": false,
		"ARTICLE-000000000001": false,
		"Account-000000000123": false,
		"AaLM":                 false,
	} {
		require.Equal(t, want, LooksGenerated(id), id)
	}
}
