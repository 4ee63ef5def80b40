package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/protocol"
)

func TestClaimSurvivesItsFormat(t *testing.T) {
	origin := protocol.Origin{Place: protocol.Place{Index: ".ds-a-1", Routing: `"r"`, Stream: "a"}, Version: protocol.Version{SeqNo: 7, PrimaryTerm: 2}, Mover: "m"}
	claim := protocol.Claim{
		ID: "x", Place: protocol.Place{Index: "b", Routing: "\n"}, Owner: "o.1", Vacant: true, Fingerprint: 1<<29 | 77, From: &origin,
		Writes:    protocol.Writes{At: time.UnixMilli(5), Marked: time.UnixMilli(4), Highest: protocol.External{Versioning: protocol.Greater}},
		Tombstone: &protocol.Tombstone{Version: 1 << 62, Deletes: []protocol.Address{{Name: "a-*"}, {Name: "b", Routing: "r"}}},
		Move: &protocol.Move{
			Stage: protocol.Ready, To: protocol.Place{Index: "c"}, From: origin,
			Writes: protocol.Writes{At: time.UnixMilli(9), Highest: protocol.External{Version: 3, Versioning: protocol.GreaterOrEqual}},
		},
	}
	decoded, err := DecodeClaim("x", string(appendClaim(nil, &claim)))
	require.NoError(t, err)
	require.Equal(t, claim, decoded)
}

func TestClaimOfFormat1CountsAsMarked(t *testing.T) {
	claim, err := DecodeClaim("x", `{"index":"a","routing":"r","at":5,"owner":"n","deleted":3}`)
	require.NoError(t, err)
	require.Equal(t, protocol.Claim{
		ID: "x", Place: protocol.Place{Index: "a", Routing: "r"},
		Writes:    protocol.Writes{At: time.UnixMilli(5), Marked: time.UnixMilli(5)},
		Tombstone: &protocol.Tombstone{Version: 3, Deletes: []protocol.Address{{Name: "a", Routing: "r"}}},
	}, claim)
}

func TestOtherDocumentIsNoClaim(t *testing.T) {
	for _, source := range []string{`{}`, `{"index":"a","to":{"index":"b","stage":"later"}}`, `{"index":"a","to":{"stage":"begun"}}`} {
		_, err := DecodeClaim("x", source)
		require.ErrorIs(t, err, ErrRegistry, source)
	}
}
