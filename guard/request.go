package guard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/resolver"
)

// Request is one write. Without Replace, Update or Delete, it creates the document unless its ID has one.
type Request struct {
	// ID is unique across the registry's indices: valid UTF-8, at most 512 bytes.
	// It may be empty if an ingest pipeline sets it. The Result then has the pipeline's.
	ID string
	// Index is an index, alias, data stream or date-math name. A new document goes there, and a change
	// reaches only the indices that it stands for. A name with a wildcard takes no new ID.
	Index   string
	Routing string
	// Pipeline is an ingest pipeline to run in place of the index's default one. A pipeline that may set
	// _id, _index or _routing is run ahead of the write, and what it chooses is guarded.
	Pipeline string
	// Body is a JSON object. A json.RawMessage, []byte or string is stored as given, apart from
	// whitespace, and anything else is marshalled. The guard keeps its own copy.
	Body any

	// Replace overwrites the document if the ID has one. One that Index does not reach is moved there,
	// if the registry's Moves allows it.
	Replace bool
	// Compare makes the result say whether Body repeats the stored document, if the call leaves that as it is.
	Compare bool
	// Fetch makes a Located result carry the stored document. It implies Compare.
	Fetch bool
	// Refresh says when a write becomes visible to searches. Reads by ID never need it.
	Refresh Refresh
	// Tag comes back in the Result.
	Tag any

	// Delete deletes the document, and takes no Body. One that Index does not reach is NotFound.
	Delete bool
	// Update makes Body the engine's own update, such as {"doc": {"paid": true}}. With an upsert it
	// creates or moves the document as Replace does. Without, one that Index does not reach is NotFound.
	Update bool
	// If, when set, is the version that the document must have for a Replace, an Update or a Delete.
	If resolver.Version
	// Version orders the writes and deletes of an ID, if VersionType is set. The highest stands,
	// in whatever order they come: a request that does not beat the ID's version is Stale.
	// Such a write implies Replace. A data stream takes none.
	Version     int64
	VersionType VersionType

	// SkipRouting makes a duplicate cheaper for a caller that does not use Result.Routing, which for
	// Located may then be the request's own.
	SkipRouting bool
	// WaitForActiveShards and DynamicTemplates are passed to the engine with the document's write.
	// The second is a JSON object, such as {"location": "geo_point"}.
	WaitForActiveShards string
	DynamicTemplates    string
}

// Refresh is the engine's refresh policy for a write.
type Refresh string

// The refresh policies.
const (
	RefreshNone    Refresh = ""
	RefreshNow     Refresh = "true"
	RefreshWaitFor Refresh = "wait_for"
)

// VersionType says how a request's Version is compared with the highest that its ID has had.
type VersionType string

// The version types, which are the engine's.
const (
	VersionNone        VersionType = ""
	VersionExternal    VersionType = "external"     // it must be higher
	VersionExternalGTE VersionType = "external_gte" // it must not be lower
)

func (r Refresh) check() error {
	if r != RefreshNone && r != RefreshNow && r != RefreshWaitFor {
		return fmt.Errorf("%q is not a refresh policy", r)
	}
	return nil
}

// submit hands the request to a session as j, and returns the size of its body.
func (r *Request) submit(s *driver.Session, j *driver.Job) int {
	body, err := r.fill(j)
	switch {
	case err != nil:
		s.Refuse(j, fault.Reject(err))
	case r.Delete:
		s.Submit(j)
	default:
		s.SubmitBody(j, body)
	}
	return len(body)
}

// fill refuses what would fail a whole bulk, or change on its way into one.
func (r *Request) fill(j *driver.Job) (body []byte, err error) {
	j.ID, j.Name, j.Routing, j.Tag = r.ID, r.Index, r.Routing, r.Tag
	j.Pipeline, j.Refresh, j.WaitForActiveShards = r.Pipeline, string(r.Refresh), r.WaitForActiveShards
	j.Version, j.If, j.SkipRouting = r.Version, protocol.Version(r.If), r.SkipRouting
	switch r.VersionType {
	case VersionNone:
	case VersionExternal:
		j.Versioning = protocol.Greater
	case VersionExternalGTE:
		j.Versioning = protocol.GreaterOrEqual
	default:
		return nil, fmt.Errorf("%q is not a version type", r.VersionType)
	}
	switch {
	case r.Delete:
		j.Kind = protocol.Delete
	case r.Update:
		j.Kind = protocol.Patch
	case r.Replace, r.VersionType != VersionNone:
		j.Kind = protocol.Replace
	default:
		j.Fetch = r.Fetch
	}
	j.Compare = (r.Compare || j.Fetch) && !r.Delete && !r.Update
	j.Piped = r.Pipeline != "" && r.Pipeline != pipeline.None
	relayed, isRelayed := r.Body.(*driver.Relayed)
	if isRelayed {
		j.Original, j.IsResolved, j.IsSingle = relayed.Original, relayed.IsResolved, relayed.IsSingle
		j.Extra, j.Params = relayed.Fields, relayed.Params
		j.Piped = j.Piped || relayed.Original != ""
	}
	if err := r.check(); err != nil || r.Delete {
		return nil, err
	}
	if r.DynamicTemplates != "" {
		var names map[string]string
		if err := json.Unmarshal([]byte(r.DynamicTemplates), &names); err != nil || names == nil {
			return nil, errors.New("the dynamic templates are not a JSON object of names")
		}
		oneLine, err := json.Marshal(names)
		if err != nil {
			return nil, err
		}
		j.Extra += `,"dynamic_templates":` + string(oneLine)
	}
	if isRelayed {
		return relayed.Body, nil
	}
	return encodeBody(r.Body)
}

func (r *Request) check() error {
	switch {
	case r.Index == "":
		return errors.New("the index name is empty")
	case !utf8.ValidString(r.Routing):
		return errors.New("the routing is not valid UTF-8")
	case !utf8.ValidString(r.Pipeline):
		return errors.New("the pipeline's name is not valid UTF-8")
	case r.Version < 0:
		return fmt.Errorf("the version is %d, and must not be negative", r.Version)
	case r.Version != 0 && r.VersionType == VersionNone:
		return errors.New("the request has a Version and no VersionType")
	case r.Update && (r.Replace || r.Delete || r.VersionType != VersionNone):
		return errors.New("an Update takes no Replace, Delete or Version")
	case r.If != resolver.Version{} && (r.If.PrimaryTerm <= 0 || r.If.SeqNo < 0):
		return errors.New("the condition needs a positive primary term, and a sequence number that is not negative")
	case r.If != resolver.Version{} && (r.VersionType != VersionNone || !r.Replace && !r.Update && !r.Delete):
		return errors.New("a condition goes with Replace, Update or Delete, and not with a Version")
	case r.WaitForActiveShards != "all" && strings.Trim(r.WaitForActiveShards, "0123456789") != "":
		return fmt.Errorf("%q is not a number of shard copies to wait for", r.WaitForActiveShards)
	}
	return r.Refresh.check()
}

// encodeBody returns JSON that may still be the caller's own memory, and so is only to be read.
func encodeBody(body any) ([]byte, error) {
	switch raw := body.(type) {
	case nil:
		return nil, nil
	case json.RawMessage:
		return raw, nil
	case []byte:
		return raw, nil
	case string:
		return unsafe.Slice(unsafe.StringData(raw), len(raw)), nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(body); err != nil {
		return nil, fault.Reject(fmt.Errorf("marshal the body: %w", err))
	}
	return text.Bytes(), nil
}
