package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/resolver"
)

// Limits to add to an entry of an OpenSearch role.
const (
	hidesField     = `{"fls":["~secret"]}`
	masksField     = `{"masked_fields":["secret"]}`
	hidesDocuments = `{"dls":"{\"term\":{\"secret\":\"other\"}}"}`
)

func newLimitedSite(t *testing.T) *site {
	s := newSecuredSite(t)
	needLimits(t)
	return s
}

func TestSecuredScenarioHiddenField(t *testing.T) {
	const body = `{"secret":"s","n":1}`
	s := newLimitedSite(t)
	s.load("~-x1", 1, body)
	s.initSecured()
	s.load("~-x2", 1, body)
	for _, limit := range []string{hidesField, masksField} {
		writer := s.as(s.changed(s.role("writer"), onCovered, limit))
		_, err := writer.guardVia(writer.url, guard.Config{}).Update(t.Context(), "id-0", func(doc resolver.Document) (any, error) {
			return doc.Source, nil
		})
		require.ErrorIs(t, err, access.ErrLimited)
		require.ErrorContains(t, err, writer.account.Name)

		upkeep := s.as(s.changed(s.role("upkeep"), onCovered, limit))
		upkeep.command("repair", "--apply", "--keep", "claimed", "--backup", s.path("backup")).refuses(upkeep.account.Name)
	}
	require.JSONEq(t, body, s.source("~-x1", "id-0"))
	require.JSONEq(t, body, s.source("~-x2", "id-0"))
}

func TestSecuredScenarioHiddenDocuments(t *testing.T) {
	s := newLimitedSite(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-xstream"],"data_stream":{},"template":{"settings":{"refresh_interval":-1}}}`)
	s.initSecured()
	input := s.stamped(20)
	s.as(s.role("writer")).importInto("~-xstream", input).exits(0)
	s.do("POST /~-xstream/_rollover")
	for _, limit := range []string{hidesField, hidesDocuments} {
		writer := s.as(s.changed(s.role("writer"), onCovered, limit))
		writer.importInto("~-xstream", "--grace", "1s", input).refuses(writer.account.Name, "cannot see everything")
	}
	s.requireUnique(20)
}

func TestSecuredALimitedWriterStillCreatesAndLocates(t *testing.T) {
	s := newLimitedSite(t)
	s.initSecured()
	writer := s.as(s.changed(s.role("writer"), onCovered, hidesDocuments))
	require.Equal(t, 5, writer.importInto("~-x1", s.stamped(5)).exits(0).counts()["created"])
	replay := writer.importInto("~-x1", "--grace", "1s", s.stamped(5)).exits(0)
	require.Equal(t, 5, replay.counts()["located"])
	require.EqualValues(t, 5, replay.json().Get("details.uncompared").Int())

	// Only a write could show it the hidden documents, and this request does not name their index.
	elsewhere := writer.importInto("~-x2", "--grace", "1s", s.stamped(5)).exits(1)
	require.Equal(t, 5, elsewhere.counts()["unfinished"])
	s.requireUnique(5)
}

func TestSecuredScenarioBlindUpkeep(t *testing.T) {
	s := newLimitedSite(t)
	s.load("~-x1", 5, `{"secret":"s"}`)
	upkeep := s.as(s.changed(s.role("upkeep", "~-x*"), onCovered, hidesDocuments))
	upkeep.command("init", "--indices", "~-x*").refuses(upkeep.account.Name)

	s.initSecured()
	for _, args := range [][]string{
		{"init", "--trust-role"}, {"audit"}, {"prune", "--apply"}, {"release", "id-0"}, {"check"}, {"scan", "--indices", "~-x*"},
		{"repair", "--apply", "--keep", "claimed", "--backup", s.path("backup")},
	} {
		upkeep.command(args...).refuses(upkeep.account.Name, "cannot see everything")
	}
	require.Equal(t, 5, s.claimCount())
}

func TestSecuredScenarioHiddenRouting(t *testing.T) {
	s := newLimitedSite(t)
	s.do("PUT /~-x1", `{"settings":{"number_of_shards":8}}`)
	reqs := s.requests(20, "~-x1")
	for i := range reqs {
		reqs[i].Routing = "tenant"
	}
	s.initSecured()
	_, err := s.guard(guard.Config{}).CreateOrLocateAll(t.Context(), reqs)
	require.NoError(t, err)
	s.do("POST /~/_refresh")

	writer := s.as(s.changed(s.role("writer"), onRegistry, `{"fls":["~routing"]}`))
	writer.importInto("~-x1", "--grace", "1s", s.stamped(21)).refuses(writer.account.Name, "cannot see everything")
	s.requireUnique(20)
	require.Equal(t, 20, s.claimCount())
}
