package store

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
)

func TestNoTwoKeysShareAClaim(t *testing.T) {
	s := New(es.Client{}, Config{Alias: "r-claims-abcdefghij"})
	long := strings.Repeat("x", es.MaxIDBytes)
	hashed, _ := s.documentID(Key{"users", long})
	seen := map[string]Key{}
	for _, space := range []string{"default", "users", "users/users-*", "users/u"} {
		for _, id := range []string{"1", "|1", "users|1", "abcdefghij:users|1", "abcdefghij:default|1", "abcdefghij:", long, long[1:], long[:495], hashed} {
			key := Key{space, id}
			write := s.encodeClaims([]ClaimWrite{{Space: space, Claim: &protocol.Claim{ID: id, Place: protocol.Place{Index: "a"}}}})[0]
			require.NoError(t, es.CheckID(write.ID))
			require.NotContains(t, seen, write.ID, "%v", key)
			seen[write.ID] = key

			decodedSpace, claim, err := s.DecodeHit(es.Hit{Ref: es.Ref{ID: write.ID}, Source: string(write.Body)})
			require.NoError(t, err)
			require.Equal(t, space, decodedSpace)
			require.Equal(t, id, claim.ID)
		}
	}
	require.Equal(t, Key{"default", long}, seen[long], "a claim of format 1 is where it was")
	require.Equal(t, Key{"users", "1"}, seen["abcdefghij:users|1"])
}
