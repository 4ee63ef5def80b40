package integration

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/registry"
)

// newSecuredSite is a site as the superuser sees it.
func newSecuredSite(t *testing.T) *site {
	if os.Getenv("CREATEONCE_TEST_SECURE") != "1" {
		t.Skip("set CREATEONCE_TEST_SECURE=1 to run this")
	}
	require.True(t, engineFacts(t).Secured, "CREATEONCE_TEST_URL needs a superuser's credentials")
	return newSite(t)
}

const securedHorizon = 6 * time.Second

// initSecured covers ~-x*, because a grant on ~-* would reach the registry through its alias.
func (s *site) initSecured() {
	s.init(registry.Spec{Indices: []string{s.name("~-x*")}, Horizon: securedHorizon})
}

// outliveSecuredHorizon waits until the claims made so far may be released.
func outliveSecuredHorizon() { time.Sleep(securedHorizon + 100*time.Millisecond) }

// needLimits is for document- and field-level security.
func needLimits(t testing.TB) {
	t.Helper()
	needOpenSearch(t, "document- and field-level security without a paid licence")
}

// role returns what createonce roles prints. Before init, or for a narrower role, give it patterns.
func (s *site) role(duty string, patterns ...string) string {
	args := []string{"roles", duty, "--json"}
	if len(patterns) > 0 {
		args = append(args, "--indices", strings.Join(patterns, ","))
	}
	return s.command(args...).exits(0).stdout.String()
}

// The entries of a printed role.
const (
	onRegistry = iota
	onCovered
)

// changed returns a role with one entry's fields replaced by those of a JSON object.
func (s *site) changed(role string, entry int, fields string) string {
	entries := s.entries(role)
	require.NoError(s.t, json.Unmarshal([]byte(fields), &entries[entry]))
	return s.withEntries(role, entries)
}

// joined returns a role with the entries of another added.
func (s *site) joined(role, other string) string {
	return s.withEntries(role, append(s.entries(role), s.entries(other)...))
}

type jsonObject = map[string]json.RawMessage

func (s *site) entriesKey() string {
	if engineFacts(s.t).Elasticsearch {
		return "indices"
	}
	return "index_permissions"
}

func (s *site) entries(role string) (entries []jsonObject) {
	require.NoError(s.t, json.Unmarshal([]byte(gjson.Get(role, s.entriesKey()).Raw), &entries))
	return entries
}

func (s *site) withEntries(role string, entries []jsonObject) string {
	text, err := json.Marshal(entries)
	require.NoError(s.t, err)
	return strings.Replace(role, gjson.Get(role, s.entriesKey()).Raw, string(text), 1)
}

// user is a site as one user sees it.
type user struct {
	*site
	account devcluster.User
}

// as adds a user who has this role and no other.
func (s *site) as(role string) user {
	name := s.prefix + "_" + strings.ToLower(rand.Text()[:6])
	u := s.withNewPassword(devcluster.User{Name: name, Role: role})
	s.t.Cleanup(func() { require.NoError(s.t, started.RemoveUser(context.Background(), name)) })
	return u
}

func (s *site) withNewPassword(account devcluster.User) user {
	account.Password = "Aa1-" + rand.Text()
	address, err := started.AddUser(s.t.Context(), account)
	require.NoError(s.t, err)
	seen := *s
	seen.url, seen.client = address, clientFor(s.t, address)
	return user{&seen, account}
}

// throughServe starts a proxy that has no credentials, and returns the site as the user sees it through that.
func (u user) throughServe(args ...string) proxied {
	anonymous := *u.site
	anonymous.url = u.withCredentials(u.url, nil)
	return u.through(anonymous.serve(args...))
}

func (u user) through(p proxied) proxied {
	seen := *p.site
	seen.url = u.withCredentials(p.url, url.UserPassword(u.account.Name, u.account.Password))
	return proxied{&seen, p.server}
}

func (s *site) withCredentials(address string, credentials *url.Userinfo) string {
	parsed, err := url.Parse(address)
	require.NoError(s.t, err)
	parsed.User = credentials
	return parsed.String()
}

// refuses requires that a command ends as a set-up error, and that it says all of these.
func (p *process) refuses(words ...string) {
	p.site.t.Helper()
	p.exits(2)
	for _, word := range words {
		require.Contains(p.site.t, p.stdout.String()+p.stderr.String(), p.site.name(word), p.Args)
	}
}

func (s *site) claimCount() int {
	s.do("POST /~/_refresh")
	return int(s.do("GET /~/_count").Get("count").Int())
}

// stamped returns records that a data stream takes.
func (s *site) stamped(count int) string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = stampedRecord(i)
	}
	return s.file("stamped.ndjson", lines...)
}

func stampedRecord(i int) string {
	return `{"id":"` + numberedID(i) + `","@timestamp":"2024-05-06T07:08:09Z","secret":"s"}`
}
