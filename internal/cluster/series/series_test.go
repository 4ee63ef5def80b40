package series

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOf(t *testing.T) {
	for want, indices := range map[string][]string{
		"logs-*": {
			"logs-2025.01.31", "logs-2025.02", "logs-2025-1-5", "logs-2025_01_31", "logs-202501", "logs-20250131", "logs-2025013123",
			"logs-2025.01.31.23", "logs-2025-01-31t07", "logs-2025.w05", "logs-2025-w5", "logs-2025.53", "logs-2025w45",
			"logs-000001", "logs-099999", "logs-2025.01.31-000002", "logs-2025.01-000012",
			"shrink-a1-_-logs-000001", "shrink-x7k2p9-logs-000001", "partial-restored-logs-000001", "logs-000001_shrunken", "shrink-logs-000001",
		},
		"logs*":           {"logs20250131", "logs2025.02"},
		"*-logs":          {"2025.01-logs"},
		"orders-*-eu":     {"orders-2025.01-eu"},
		"filebeat-8.1-*":  {"filebeat-8.1-2025.01.31"},
		"tenant-000123-*": {"tenant-000123-2025.01", "tenant-000123-000001"},
		"tenant-200105-*": {"tenant-200105-2025.01", "tenant-200105-2025.01.31-000002"},
		"orders-acme-*":   {"orders-acme-2025.01"},
		"customer-1001-*": {"customer-1001-2025.01"},
	} {
		for _, index := range indices {
			require.Equal(t, want, Of(index), index)
		}
	}
}

func TestOtherNumbersArePartOfTheName(t *testing.T) {
	for _, index := range []string{
		"orders-v1", "orders-1", "orders-2025", "customer-100001", "customer-0001", "customer-0000001", "orders-2025.54", "orders-1869.01",
		"orders-12025.01", "tenant-202501f", "orders-20251301", "shrinkage-1",
	} {
		require.Equal(t, index, Of(index))
	}
	require.False(t, Same("orders", "orders-2025.01"))
}
