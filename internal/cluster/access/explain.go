package access

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/createonce/createonce/internal/es"
)

const securityException = "security_exception"

var (
	openSearchRefusal = regexp.MustCompile(`no permissions for \[(.+?)\] and User`)

	elasticsearchAction     = regexp.MustCompile(`action \[(.+?)\] is unauthorized`)
	elasticsearchIndices    = regexp.MustCompile(` on (?:restricted )?indices \[(.+?)\]`)
	elasticsearchPrivileges = regexp.MustCompile(`granted by the (index|cluster) privileges \[([^,\]]+)`) // the least comes first

	// openSearchClusterAction matches what OpenSearch counts as a cluster permission, whatever its name suggests.
	openSearchClusterAction = regexp.MustCompile(
		`^(cluster:|indices:admin/(index_)?template/|indices:data/read/(scroll|mget$|msearch$)|indices:data/write/(bulk|reindex)$)`)
)

// Forbidden reports whether err is the engine's refusal for lack of a privilege.
func Forbidden(err error) bool { return Advice(err, "") != "" }

// Explain adds Advice to a refusal for lack of a privilege, once. It returns any other error as it is.
func Explain(err error, index string) error {
	advice := Advice(err, index)
	_, done := errors.AsType[explained](err)
	if advice == "" || done {
		return err
	}
	return explained{fmt.Errorf("%w; %s", err, advice)}
}

type explained struct{ error }

func (e explained) Unwrap() error { return e.error }

// Advice names the privilege that the engine found missing, and where to grant it. For any other error it is empty.
// index is what the request was aimed at, if the caller knows: OpenSearch does not say.
func Advice(err error, index string) string {
	refusal, ok := errors.AsType[*es.Error](err)
	if !ok || refusal.Type != securityException {
		return ""
	}
	where := "the index or pattern in question"
	if index != "" {
		where = fmt.Sprintf("%q", index)
	}
	grant := openSearchGrant(refusal.Reason, where)
	if grant == "" {
		grant = elasticsearchGrant(refusal.Reason, where)
	}
	if grant == "" {
		return ""
	}
	return "grant the role " + grant + " (`createonce roles` prints whole roles)"
}

func openSearchGrant(reason, where string) string {
	match := openSearchRefusal.FindStringSubmatch(reason)
	if match == nil {
		return ""
	}
	if openSearchClusterAction.MatchString(match[1]) {
		return match[1] + " in cluster_permissions"
	}
	return match[1] + " in index_permissions, on " + where
}

func elasticsearchGrant(reason, where string) string {
	action := elasticsearchAction.FindStringSubmatch(reason)
	if action == nil {
		return ""
	}
	// A role may also name an action itself.
	privilege, cluster := action[1], strings.HasPrefix(action[1], "cluster:")
	named := elasticsearchPrivileges.FindStringSubmatch(reason)
	if named != nil {
		privilege, cluster = named[2], named[1] == "cluster"
	}
	if cluster {
		return "the cluster privilege " + privilege
	}
	indices := elasticsearchIndices.FindStringSubmatch(reason)
	if indices != nil {
		where = fmt.Sprintf("%q", indices[1])
	}
	return "the index privilege " + privilege + " on " + where
}
