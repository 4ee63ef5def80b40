package access

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
)

// identity is a user or an API key of Elasticsearch.
type identity struct {
	User  string   `json:"username"`
	Roles []string `json:"roles"`
	Kind  string   `json:"authentication_type"`
	Key   struct {
		ID string `json:"id"`
	} `json:"api_key"`
}

func (who *identity) String() string {
	if who.Kind == "api_key" {
		return fmt.Sprintf("the role of an API key of user %q", who.User)
	}
	return describe(who.User, who.Roles)
}

func (who *identity) seesPattern(ctx context.Context, c es.Client, pattern string) error {
	err := who.seesIndex(ctx, c, pattern)
	if err != nil {
		return err
	}
	// A wildcard shrinks silently to what the role may see, in searches and in listings alike.
	reply, err := es.Decode[struct {
		All bool `json:"has_all_requested"`
	}](ctx, c, es.Request{
		Method: http.MethodPost, Path: "/_security/user/_has_privileges", Patience: es.LookUpPatience,
		Body: `{"index":[{"names":[` + es.Quote(pattern) + `],"privileges":["read","view_index_metadata"]}]}`,
	})
	if err != nil || reply.All {
		return err
	}
	return fmt.Errorf("%w: grant read and view_index_metadata on all of %q to %s", ErrPartial, pattern, who)
}

// seesIndex also takes a pattern, and answers for the indices that the role reaches through it.
func (who *identity) seesIndex(ctx context.Context, c es.Client, expression string) error {
	grants, err := who.grants(ctx, c)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(grants, grant.limits) {
		return nil
	}
	found, err := members(ctx, c, expression)
	if err != nil {
		return err
	}
	for _, m := range found {
		if hides(grants, m, grant.limitsDocuments) || hides(grants, m, grant.limitsFields) {
			return hidesContent(who.String(), m.index)
		}
	}
	return nil
}

func (who *identity) grants(ctx context.Context, c es.Client) ([]grant, error) {
	own, err := es.Get[role](ctx, c, "/_security/user/_privileges", nil)
	if err == nil || who.Kind != "api_key" {
		return own.Indices, err
	}
	// That route fails for a key with roles of its own, but a key may read its own description.
	if who.Key.ID == "" {
		return nil, nil // 7.x names no ID here, and describes no key's roles
	}
	described, err := es.Get[struct {
		Keys []struct {
			Roles map[string]role `json:"role_descriptors"`
		} `json:"api_keys"`
	}](ctx, c, "/_security/api_key", url.Values{"id": {who.Key.ID}})
	var grants []grant
	for _, key := range described.Keys {
		for _, r := range key.Roles {
			grants = append(grants, r.Indices...)
		}
	}
	return grants, err
}

type role struct {
	Indices []grant `json:"indices"`
}

// grant is one entry of a role's indices.
type grant struct {
	Names      []string        `json:"names"`
	Privileges []string        `json:"privileges"`
	Query      json.RawMessage `json:"query"`
	Fields     json.RawMessage `json:"field_security"` // one object in a key's role; a list of them for a user
}

func (g grant) limits() bool { return g.limitsDocuments() || g.limitsFields() }

func (g grant) limitsDocuments() bool { return len(gjson.ParseBytes(g.Query).Array()) > 0 }

func (g grant) limitsFields() bool {
	rules := gjson.ParseBytes(g.Fields).Array()
	showsAll := func(rule gjson.Result) bool {
		return len(rule.Get("except").Array()) == 0 && rule.Get(`grant.#(=="*")`).Exists()
	}
	return len(rules) > 0 && !slices.ContainsFunc(rules, showsAll)
}

// hides reports whether one kind of limit is in force on an index. Grants add up, so one without the limit lifts it.
// A name that is more than a * pattern is not evaluated: it may impose a limit, and never lifts one.
func hides(grants []grant, m member, limits func(grant) bool) bool {
	hidden := false
	for _, g := range grants {
		matches := g.matches(m.index) || g.matches(m.through)
		reads := slices.Contains(g.Privileges, "read") || slices.Contains(g.Privileges, "all")
		switch {
		case limits(g):
			hidden = hidden || matches || slices.ContainsFunc(g.Names, isComplex)
		case matches && reads:
			return false
		}
	}
	return hidden
}

func (g grant) matches(name string) bool {
	return name != "" && slices.ContainsFunc(g.Names, func(pattern string) bool {
		// The common prefix lets a wildcard match a leading dot, as it does in a role.
		return names.Patterns{"x" + pattern}.Match("x" + name)
	})
}

func isComplex(name string) bool { return strings.ContainsAny(name, `/?\`) }
