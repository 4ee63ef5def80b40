package names

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFirstMatchingRuleDecidesAutoCreation(t *testing.T) {
	for setting, allowed := range map[string]bool{
		"true": true, "false": false, "logs-*": true, "other": false, "-logs-1,+*": false, "-a*, +logs-*, -*": true,
	} {
		require.Equal(t, allowed, allowsAutoCreate(setting, "logs-1"), setting)
	}
}
