package scope

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/cluster/names"
)

var shop = List{{Name: "orders", Indices: []string{"orders-*"}, EachSeries: true}, {Name: "users", Indices: []string{"users-*", "people"}}}

func TestPlace(t *testing.T) {
	mixed := []string{"orders-acme-2025.01", "orders-acme-2025.02", "orders-zeta-2025.01", "users-1"}
	for want, target := range map[string]names.Target{
		"users":                  {Index: "legacy", Aliases: []string{"people"}},
		"orders/orders-acme-*":   {Index: "orders-acme-2025.02"},
		"orders/orders-2025.01":  {Index: ".ds-orders-2025.01-000001", Stream: "orders-2025.01"},
		"orders/orders-tenant-7": {Index: "orders-tenant-7"},
	} {
		placed, err := shop.Place(target)
		require.NoError(t, err)
		require.Equal(t, want, placed.Space)
	}

	placed, err := shop.Place(names.Target{Index: "orders-acme-2025.02", IsAlias: true, Members: mixed})
	require.NoError(t, err)
	require.Equal(t, mixed[:2], placed.Members)

	_, err = shop.Place(names.Target{Index: "other"})
	require.ErrorIs(t, err, ErrUncovered)
	_, err = shop.Place(names.Target{Index: "orders-1", Aliases: []string{"people"}})
	require.ErrorContains(t, err, `in both scope "orders" and scope "users"`)
}

func TestACallByIDNamesItsSpace(t *testing.T) {
	for text, cause := range map[string]string{
		"": "orders, users", "none": "no scope", "orders": "orders/INDEX", "users/users-1": "name it alone",
	} {
		_, _, err := shop.Choose(text)
		require.ErrorContains(t, err, cause, text)
	}
	chosen, _, err := shop[1:].Choose("")
	require.NoError(t, err)
	require.Equal(t, "users", chosen.Name)
}
