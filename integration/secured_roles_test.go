package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func TestSecuredPrintedRolesDoTheirWork(t *testing.T) {
	s := newSecuredSite(t)
	s.do("PUT /~-x-000001", `{"aliases":{"~-xwrite":{"is_write_index":true}}}`)
	s.makeStream("~-xstream")
	for i := range 2 {
		s.do("PUT /~-xold/_doc/"+numberedID(i), stampedRecord(i))
	}
	upkeep := s.as(s.role("upkeep", "~-x*"))
	require.Equal(t, 2, upkeep.command("init", "--json", "--indices", "~-x*", "--moves", "always", "--horizon", securedHorizon.String()).exits(0).counts()["claimed"])
	writer, reader := s.as(s.role("writer")), s.as(s.role("reader"))

	for i, target := range []string{"~-xwrite", "~-xstream", "~-xmissing"} {
		counts := writer.importInto(target, s.stamped(4+2*i)).exits(0).counts()
		require.Equal(t, map[string]int{"read": 4 + 2*i, "created": 2, "located": 2 + 2*i}, counts)
	}
	s.do("POST /~-xwrite/_rollover")
	s.do("POST /~-xstream/_rollover")
	g := writer.guardVia(writer.url, guard.Config{})
	_, err := g.Update(t.Context(), "id-4", func(resolver.Document) (any, error) { return `{"@timestamp":1,"new":2}`, nil })
	require.NoError(t, err)
	require.Contains(t, reader.command("locate", "id-4").exits(0).stdout.String(), s.name(".ds-~-xstream"))
	// This moves documents out of an index and out of the stream.
	require.Equal(t, 6, writer.importInto("~-xwrite", "--on-duplicate", "replace", s.stamped(6)).exits(0).counts()["replaced"])
	require.NoError(t, g.Delete(t.Context(), "id-2"))

	require.Contains(t, reader.command("locate", "id-4").exits(0).stdout.String(), s.name("~-x-000002"))
	reader.command("explain", "id-4").exits(0)
	reader.command("locate", "id-2").exits(4)
	s.do("POST /~-x*/_refresh")
	reader.command("scan", "--indices", "~-x*").exits(0)
	reader.importInto("~-xwrite", s.stamped(9)).refuses("grant the role")
	upkeep.importInto("~-xwrite", s.file("in", `{"id":"upkeep"}`)).refuses("grant the role")

	verdict := upkeep.command("check", "--json", "--index", "~-xwrite").exits(0).json()
	if strings.Contains(verdict.Raw, "could not check its version: HTTP 405") { // Elastic's test distribution has no GET /
		require.EqualValues(t, 1, verdict.Get("unchecked").Int(), verdict.Raw)
	} else {
		require.True(t, verdict.Get("safe").Bool(), verdict.Raw)
	}
	s.do("PUT /~-xold/_doc/id-3", `{}`)
	s.do("DELETE /~-xmissing")
	outliveSecuredHorizon()
	writer.command("release", "id-2").exits(0)
	require.Equal(t, 1, upkeep.command("audit", "--json").exits(3).counts()["duplicates"])
	require.Equal(t, 2, upkeep.command("prune", "--json", "--apply").exits(0).counts()["released"])
	require.Equal(t, 1, upkeep.command("repair", "--json", "--apply", "--keep", "claimed", "--backup", s.path("backup")).exits(0).counts()["deleted"])
	upkeep.command("init", "--shards", "2").exits(0)
	upkeep.command("audit").exits(0)
	require.Equal(t, 2, writer.importInto("~-xwrite", s.stamped(7)).exits(0).counts()["created"])
	s.requireUnique(7)
}

func TestSecuredRolesReachTheIndicesBehindACoveredAlias(t *testing.T) {
	s := newSecuredSite(t)
	s.do("PUT /~-x-000001", `{"aliases":{"~-xwrite":{"is_write_index":true}}}`)
	s.init(registry.Spec{Indices: []string{s.name("~-xwrite")}})
	writer := s.as(s.role("writer"))
	for _, outcome := range []string{"created", "located"} {
		require.Equal(t, 3, writer.importInto("~-xwrite", s.stamped(3)).exits(0).counts()[outcome])
	}
}

func TestSecuredScenarioPartOfThePattern(t *testing.T) {
	s := newSecuredSite(t)
	s.load("~-xa1", 2, `{}`)
	s.do("PUT /~-xb1/_doc/moved", `{}`)
	upkeep, writer := s.as(s.role("upkeep", "~-xa*")), s.as(s.role("writer", "~-xa*"))
	upkeep.command("init", "--indices", "~-x*").refuses("~-x*", "--trust-role")

	// The claim names a deleted index that the role reaches, and the document lives on in one that it does not.
	s.do("PUT /~-xa0/_doc/moved", `{}`)
	s.initSecured()
	s.do("PUT /~/_doc/moved", `{"index":"~-xa0"}`)
	s.do("DELETE /~-xa0")
	upkeep.command("audit").refuses("~-x*", "--trust-role")
	upkeep.command("prune", "--apply").refuses("~-x*", "--trust-role")
	writer.importInto("~-xa1", s.file("in", `{"id":"moved"}`)).refuses("~-x*", "--trust-role")
	require.Equal(t, 3, s.claimCount())
	s.requireUnique(3)

	if engineFacts(t).Elasticsearch { // OpenSearch refuses such a wildcard itself
		s.do("DELETE /~-xb1")
		require.Equal(t, 1, upkeep.command("prune", "--json", "--apply", "--trust-role").exits(0).counts()["released"])
		s.do("PUT /~/_doc/moved", `{"index":"~-xa0"}`)
		upkeep.command("release", "--trust-role", "moved").exits(0)
		require.Equal(t, 2, s.claimCount())
	}
}

func TestSecuredScenarioForbiddenIndex(t *testing.T) {
	s := newSecuredSite(t)
	s.do("PUT /~-xtheirs")
	s.initSecured()
	for name, role := range map[string]string{
		"unseen": s.role("writer", "~-xown"),
		"read":   s.joined(s.role("writer", "~-xown"), s.role("reader")),
	} {
		writer, input := s.as(role), s.file("in", `{"id":"`+name+`"}`)
		writer.importInto("~-xtheirs", "--grace", "1s", input).refuses("grant the role", "~-xtheirs")
		require.Equal(t, 1, writer.importInto("~-xown", input).exits(0).counts()["created"])
	}
	require.Equal(t, map[string]string{"unseen": s.name("~-xown"), "read": s.name("~-xown")}, s.requireUnique(2))
}

func TestSecuredScenarioAgedStream(t *testing.T) {
	s := newSecuredSite(t)
	s.makeStream("~-xstream")
	s.init(registry.Spec{Indices: []string{s.name("~-xstream")}, Horizon: securedHorizon})
	s.importInto("~-xstream", s.stamped(3)).exits(0)
	s.do("DELETE /" + s.do("POST /~-xstream/_rollover").Get("old_index").Str)
	outliveSecuredHorizon()

	printed := s.role("upkeep")
	streamOnly := s.as(strings.ReplaceAll(printed, `".ds-`, `"unused-`))
	for _, args := range [][]string{{"audit"}, {"prune"}, {"locate", "id-0"}} {
		run := streamOnly.command(args...).start()
		_ = run.Wait()
		if run.ProcessState.ExitCode() == 2 {
			require.Regexp(t, `\.ds-.*grant the role`, run.stderr.String(), args)
		}
	}
	upkeep := s.as(printed)
	require.Equal(t, 3, upkeep.command("audit", "--json").exits(3).counts()["expired"])
	upkeep.command("locate", "id-0").exits(4)
	require.Equal(t, 3, upkeep.command("prune", "--json", "--apply").exits(0).counts()["released"])
}

func TestSecuredScenarioMutedCheck(t *testing.T) {
	s := newSecuredSite(t)
	s.initSecured()
	s.do("PUT /_index_template/~", `{"index_patterns":["~-xnew"],"template":{"settings":{"index.default_pipeline":"~-xmissing"}}}`)
	s.command("check", "--index", "~-xnew").refuses("does not exist")

	report := s.as(s.role("reader")).command("check", "--index", "~-xnew").exits(0).stdout.String()
	require.Regexp(t, `could not check which pipelines the templates give .*grant the role .*(manage_index_templates|simulate_index)`, report)
	require.NotRegexp(t, `(?m)^safe$`, report)
}

func TestSecuredScenarioChangedPassword(t *testing.T) {
	s := newSecuredSite(t)
	s.initSecured()
	shipper := s.as(s.role("writer"))
	p := shipper.throughServe()
	require.Equal(t, []int{http.StatusCreated}, statuses(p.bulk("/~-x1/_bulk", act("create", "a"), `{}`)))

	s.withNewPassword(shipper.account)
	status, reply := p.try(http.MethodPost, "/~-x1/_bulk", act("create", "b")+"\n{}\n")
	require.Equal(t, http.StatusUnauthorized, status, reply.Raw)
}

func TestSecuredScenarioOneForbiddenItem(t *testing.T) {
	s := newSecuredSite(t)
	s.do("PUT /~-xtheirs")
	s.initSecured()
	lines := []string{act("create", "forbidden", `"_index":"~-xtheirs"`), `{}`}
	want := []int{http.StatusForbidden}
	for i := range 9 {
		lines = append(lines, act("create", numberedID(i)), `{}`)
		want = append(want, http.StatusCreated)
	}
	require.Equal(t, want, statuses(s.as(s.role("writer", "~-xown")).throughServe().bulk("/~-xown/_bulk", lines...)))
	s.requireUnique(9)
}

func TestSecuredScenarioNoRegistryGrant(t *testing.T) {
	s := newSecuredSite(t)
	s.initSecured()
	writer := s.role("writer", "~-x*", "~uncovered")
	readOnly := `{"allowed_actions":["read","indices:admin/get"]}`
	if engineFacts(t).Elasticsearch {
		readOnly = `{"privileges":["read","view_index_metadata"]}`
	}
	for name, role := range map[string]string{
		"write": s.changed(writer, onRegistry, readOnly),
		"read":  strings.NewReplacer(s.name(`"~"`), `"unused"`, s.name(`"~-claims-*"`), `"unused-*"`).Replace(writer),
	} {
		p := s.as(role).throughServe()
		status, reply := p.try(http.MethodPut, "/~-x1/_create/"+name, `{}`)
		require.Equal(t, http.StatusServiceUnavailable, status, "%s: %s", name, reply.Raw)
		p.server.prints(`grant the role .*` + s.prefix)

		// A proxy learns what is covered from a caller who may read the registry.
		s.as(writer).through(p).do("PUT /~-x1/_create/other-"+name, `{}`)
		p.do("PUT /~uncovered/_create/"+name, `{}`)
	}
	s.requireUnique(2)
}
