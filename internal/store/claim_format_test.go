package store

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/protocol"
)

func TestClaimOfFormat2IsWrittenAndRead(t *testing.T) {
	const stored = `{
		"index":"b","routing":"\n","at":5,"marked":4,"version":0,"by":"o.1","fp":"gAABN","vacant":true,
		"deleted":4611686018427387904,"deleted_in":[{"index":"a-*"},{"index":"b","routing":"r"}],
		"to":{"index":"c","stage":"ready","at":9,"version_gte":3,
			"from":{"index":".ds-a-1","routing":"\"r\"","stream":"a","seq_no":7,"primary_term":2,"by":"m"}},
		"from":{"index":".ds-a-1","routing":"\"r\"","stream":"a","seq_no":7,"primary_term":2,"by":"m"}}`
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
	written := string(appendClaim(nil, &claim))
	require.JSONEq(t, stored, written)
	for _, source := range []string{stored, written} {
		decoded, err := DecodeClaim("x", source)
		require.NoError(t, err)
		require.Equal(t, claim, decoded)
	}
}

func TestStagesKeepTheirNames(t *testing.T) {
	for name, stage := range map[string]protocol.Stage{"begun": protocol.Begun, "ready": protocol.Ready, "abandoned": protocol.WasAbandoned} {
		claim, err := DecodeClaim("x", `{"index":"a","to":{"index":"b","stage":"`+name+`"}}`)
		require.NoError(t, err)
		require.Equal(t, stage, claim.Move.Stage)
	}
}

func TestFingerprintIsInURLSafeBase64(t *testing.T) {
	for digit := range byte(64) {
		text := "A" + base64.URLEncoding.EncodeToString([]byte{0, 0, digit})
		require.EqualValues(t, digit, decodeFingerprint(text), text)
	}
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
