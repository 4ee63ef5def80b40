package proxy

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/createonce/createonce/guard"
)

func (a *action) versioned() bool { return a.versionType != guard.VersionNone }

func (a *action) setVersion(text string) {
	version, err := strconv.ParseInt(text, 10, 64)
	switch {
	case text == anyVersion:
	case text == absentVersion && (a.verb == verbCreate || a.verb == verbIndex):
		a.createOnly = true
	case err != nil:
		a.cannotHonour("a [version] that is not a whole number")
	default:
		a.version, a.hasVersion = version, true
	}
}

func (a *action) setVersionType(name string) {
	switch name {
	case "internal":
	case "external", "external_gt":
		a.versionType = guard.VersionExternal
	case "external_gte":
		a.versionType = guard.VersionExternalGTE
	default:
		a.cannotHonour("a [version_type] other than internal, external or external_gte")
	}
}

// stale answers a versioned action that a higher version outranks. The guard does not always learn which.
func stale(a *action, result *guard.Result) answer {
	current, relation := "current version", "higher or equal to"
	if result.Version.PrimaryTerm != 0 {
		current = fmt.Sprintf("current version [%d]", result.Version.Number)
	}
	if a.versionType == guard.VersionExternalGTE {
		relation = "higher than"
	}
	reason := fmt.Sprintf("version conflict, %s is %s the one provided [%d]", current, relation, a.version)
	got := answer{status: http.StatusConflict, outcome: outranked, index: a.indexOf(result)}
	got.failure = documentFailure(got.status, "version_conflict_engine_exception", a.id, reason, got.index)
	return got
}

// conflict answers an action whose if_seq_no and if_primary_term are not the document's.
func conflict(a *action, result *guard.Result) answer {
	reason := "version conflict"
	if a.conditional() { // otherwise an update's body has the condition
		reason += fmt.Sprintf(", required seqNo [%d], primary term [%d]", *a.ifSeqNo, *a.ifPrimaryTerm)
	}
	if current := result.Version; current.PrimaryTerm != 0 {
		reason += fmt.Sprintf(". current document has seqNo [%d] and primary term [%d]", current.SeqNo, current.PrimaryTerm)
	} else {
		reason += ". but no document was found"
	}
	got := answer{status: http.StatusConflict, outcome: outranked, index: a.indexOf(result)}
	got.failure = documentFailure(got.status, "version_conflict_engine_exception", a.id, reason, got.index)
	return got
}

// indexOf returns the index that a reply names, since an ID with no document may belong nowhere.
func (a *action) indexOf(result *guard.Result) string {
	if result.Index == "" {
		return a.target.Index
	}
	return result.Index
}
