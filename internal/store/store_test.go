package store_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/internal/testing/memengine"
)

// newStore covers d-*, of which d-1 holds the document "a".
func newStore() (*store.Store, *memengine.Engine) {
	engine := memengine.New()
	engine.Do(http.MethodPut, "/registry", `{"aliases":{"registry-claims-token":{}}}`)
	engine.Do(http.MethodPut, "/d-1", `{"aliases":{"write":{}}}`)
	engine.Do(http.MethodPost, "/d-1/_bulk", `{"create":{"_id":"a"}}`+"\n{}\n")
	state := store.State{Scopes: scope.List{{Name: scope.Default, Indices: []string{"d-*"}}}}
	config := store.Config{Name: "registry", Alias: "registry-claims-token", State: func(context.Context) (store.State, error) { return state, nil }}
	return store.New(es.New(engine.Client()), config), engine
}

func claimOn(id, index string) protocol.Claim {
	return protocol.Claim{ID: id, Place: protocol.Place{Index: index}}
}

func TestAClaimIsMadeOnceAndRewrittenOnlyAtItsVersion(t *testing.T) {
	s, _ := newStore()
	made, taken, err := s.Adopt(t.Context(), scope.Default, []protocol.Claim{claimOn("a", "d-1"), claimOn("a", "d-2")})
	require.NoError(t, err)
	require.Equal(t, 1, made)
	require.Equal(t, []int{1}, taken)

	read := s.ReadClaims(t.Context(), []store.Key{{Space: scope.Default, ID: "a"}, {Space: "other", ID: "a"}})
	require.Equal(t, "d-1", read[0].Index)
	require.False(t, read[1].Exists(), "each space has its own IDs")
	rewrite := []store.ClaimWrite{{Space: scope.Default, Claim: &read[0].Claim}}
	require.NoError(t, s.WriteClaims(t.Context(), rewrite)[0].Err)
	require.Equal(t, fault.Conflict, fault.Classify(s.WriteClaims(t.Context(), rewrite)[0].Err))
}

func TestADeletedRegistryIsNeitherEmptyNorMadeAgain(t *testing.T) {
	s, engine := newStore()
	engine.Do(http.MethodDelete, "/registry", "")
	require.ErrorIs(t, s.ReadClaims(t.Context(), store.KeysIn(scope.Default, []string{"a"}))[0].Err, store.ErrNotReady)
	_, _, err := s.Adopt(t.Context(), scope.Default, []protocol.Claim{claimOn("a", "d-1")})
	require.ErrorIs(t, err, store.ErrNotReady)
	require.Empty(t, engine.Names("registry*"))
}

func TestAReadTellsAnAbsentDocumentFromAMissingIndex(t *testing.T) {
	s, _ := newStore()
	at := func(id, index string) store.Lookup { return store.Lookup{ID: id, Place: protocol.Place{Index: index}} }
	var got []protocol.Presence
	for _, found := range s.ReadPlaces(t.Context(), []store.Lookup{at("a", "d-1"), at("b", "d-1"), at("a", "d-2")}, protocol.Existence) {
		require.NoError(t, found.Err)
		got = append(got, found.Presence)
	}
	require.Equal(t, []protocol.Presence{protocol.Present, protocol.Absent, protocol.IndexGone}, got)
}

func TestANameResolvesToItsCoveredIndex(t *testing.T) {
	s, _ := newStore()
	answers := s.Resolve(t.Context(), []store.Question{{Name: "write"}, {Name: "d-2"}, {Name: "other"}})
	require.Equal(t, "d-1", answers[0].Target.Index)
	require.True(t, answers[0].Target.Indirect)
	require.True(t, answers[1].Target.Missing)
	require.ErrorIs(t, answers[2].Err, store.ErrUncovered)
}
