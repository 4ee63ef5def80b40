package memengine

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
)

// Doc is what an index knows about one ID. With no Source, there is no document.
type Doc struct {
	Source  string
	Routing string
	Version es.Version
	deleted time.Time
}

// gcDeletes is how long the engine remembers the version of a deleted document.
const gcDeletes = time.Minute

func (d Doc) exists() bool { return d.Source != "" }

// number returns the version that a write is compared with, if there is one.
func (d Doc) number() (_ int64, known bool) {
	if !d.exists() && time.Since(d.deleted) >= gcDeletes {
		return 0, false
	}
	return d.Version.Number, true
}

// Holding is a document and the index that holds it.
type Holding struct {
	Index string
	Doc
}

// Holdings returns the documents with this ID in the indices that an expression reaches.
func (e *Engine) Holdings(expression, id string) (found []Holding) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, in := range e.matching(expression) {
		if doc := in.docs[id]; doc.Source != "" {
			found = append(found, Holding{in.name, doc})
		}
	}
	return found
}

// Names returns the indices that an expression reaches.
func (e *Engine) Names(expression string) (names []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, in := range e.matching(expression) {
		names = append(names, in.name)
	}
	return names
}

// Everywhere returns the documents with this ID in all indices, in order of their names.
func (e *Engine) Everywhere(id string) (found []Holding) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, in := range e.indices {
		if doc := in.docs[id]; doc.exists() {
			found = append(found, Holding{in.name, doc})
		}
	}
	slices.SortFunc(found, func(a, b Holding) int { return strings.Compare(a.Index, b.Index) })
	return found
}

// Peek returns what the index that takes name's writes knows about id.
func (e *Engine) Peek(name, id string) Holding {
	e.mu.Lock()
	defer e.mu.Unlock()
	if in := e.writeIndex(name); in != nil {
		return Holding{in.name, in.docs[id]}
	}
	return Holding{Index: name}
}

// Poke puts back what Peek returned, to play a stale replica or a lost write.
func (e *Engine) Poke(id string, h Holding) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if in := e.indices[h.Index]; in != nil {
		in.docs[id] = h.Doc
	}
}

// Promote gives an index a new primary term, as a failover does.
func (e *Engine) Promote(index string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if in := e.indices[index]; in != nil {
		in.term++
	}
}

// Item is one action of a bulk, or one read of an mget.
type Item struct {
	Action, Index, ID, Body string
	meta                    gjson.Result
	line                    string // of a bulk
	mustExist               bool   // another item of its bulk keeps its index from being made
}

// Items returns the items of a bulk or an mget, and nothing for any other request.
func (r Request) Items() (items []Item) {
	_, names := r.Route()
	item := func(action string, meta gjson.Result) Item {
		return Item{Action: action, Index: cmp.Or(meta.Get("_index").Str, append(names, "")[0]), ID: meta.Get("_id").Str, meta: meta}
	}
	switch r.Path[len(r.Path)-1] {
	case "_mget":
		for _, ref := range gjson.Get(r.Body, "docs").Array() {
			items = append(items, item("get", ref))
		}
		for _, id := range gjson.Get(r.Body, "ids").Array() {
			items = append(items, item("get", gjson.Parse(`{"_id":`+id.Raw+`}`)))
		}
	case "_bulk":
		for rest := r.Body; rest != ""; {
			var line string
			line, rest, _ = strings.Cut(rest, "\n")
			for action, meta := range gjson.Parse(line).ForEach {
				next := item(action.Str, meta)
				next.line = line
				if action.Str != "delete" {
					next.Body, rest, _ = strings.Cut(rest, "\n")
				}
				items = append(items, next)
			}
		}
		kept := map[string]bool{}
		for _, item := range items {
			kept[item.Index] = kept[item.Index] || item.RequiresAlias()
		}
		for i := range items {
			items[i].mustExist = r.mustExist || kept[items[i].Index]
		}
	}
	return items
}

// Only returns the request with just one of its items.
func (r Request) Only(item Item) Request {
	r.mustExist = item.mustExist
	switch item.Action {
	case "get":
		r.Body = `{"docs":[` + item.meta.Raw + `]}`
	case "delete":
		r.Body = item.line + "\n"
	default:
		r.Body = item.line + "\n" + item.Body + "\n"
	}
	return r
}

// RequiresAlias reports whether the item is to fail unless its name is an alias.
func (i Item) RequiresAlias() bool { return i.meta.Get("require_alias").Bool() }

// SkipsPipeline reports whether the item says that its body has been through its pipeline.
func (i Item) SkipsPipeline() bool { return i.meta.Get("pipeline").Str == "_none" }

// Conditional reports whether the item names the version that it changes.
func (i Item) Conditional() bool { return i.meta.Get("if_seq_no").Exists() }

// ExternalVersion returns the item's version, if it has one.
func (i Item) ExternalVersion() (_ int64, has bool) {
	return i.meta.Get("version").Int(), i.meta.Get("version_type").Exists()
}

// Refusal returns the answer to a bulk item that the engine refused.
func (i Item) Refusal(status int, kind string) string {
	return i.refused(i.Index, &refusal{status, kind, "injected"})
}

func (i Item) refused(index string, r *refusal) string {
	return fmt.Sprintf(`{%q:{"_index":%s,"_id":%s,"status":%d,"error":%s}}`, i.Action, es.Quote(index), es.Quote(i.ID), r.status, r.json())
}

func (e *Engine) bulk(req Request) Reply {
	requireAlias := req.Params.Get("require_alias") == "true"
	writeIndices := map[string]*index{} // finding an alias takes a pass over all indices
	return ok(`{"items":[` + list(req.Items(), func(item Item) string {
		if writeIndices[item.Index] == nil {
			writeIndices[item.Index] = e.writeIndex(item.Index)
		}
		in, refused := e.bulkTarget(item, writeIndices[item.Index], requireAlias || item.RequiresAlias())
		if refused != nil {
			return item.refused(item.Index, refused)
		}
		return in.write(item)
	}) + `]}`)
}

func (e *Engine) bulkTarget(item Item, in *index, requireAlias bool) (*index, *refusal) {
	_, versioned := item.ExternalVersion()
	switch {
	case in == nil && len(e.matching(item.Index)) > 0:
		return nil, illegal("no write index is defined for alias [" + item.Index + "]")
	case in == nil && (item.mustExist || item.Action == "delete" && !versioned),
		requireAlias && item.Action != "delete" && (in == nil || in.aliases[item.Index] == ""):
		return nil, noSuchIndex(item.Index)
	case in == nil:
		return e.addIndex(item.Index), nil
	case in.stream != "" && in.name == item.Index && item.Action == "create":
		return nil, illegal("index request with op_type=create targeting backing indices is disallowed")
	}
	return in, nil
}

func (in *index) write(item Item) string {
	old := in.docs[item.ID]
	routing := item.meta.Get("routing").Str
	if item.Action == "update" {
		item.Body = updated(old.Source, gjson.Parse(item.Body))
		if old.exists() {
			routing = old.Routing
		}
	}
	if refused := in.refuse(item, old); refused != nil {
		return item.refused(in.name, refused)
	}
	number, versioned := item.ExternalVersion()
	if !versioned {
		number, _ = old.number()
		number++
	}
	doc := Doc{Source: item.Body, Routing: routing, Version: es.Version{SeqNo: in.nextSeq, PrimaryTerm: in.term, Number: number}}
	if !doc.exists() {
		doc.deleted = time.Now()
	}
	in.docs[item.ID] = doc
	in.nextSeq++
	status, result := http.StatusOK, "updated"
	switch {
	case item.Action == "delete" && old.Source == "":
		status, result = http.StatusNotFound, "not_found"
	case item.Action == "delete":
		result = "deleted"
	case old.Source == "":
		status, result = http.StatusCreated, "created"
	}
	return fmt.Sprintf(`{%q:{"_index":%s,"_id":%s,%s,"result":%q,"status":%d}}`,
		item.Action, es.Quote(in.name), es.Quote(item.ID), doc.versionFields(), result, status)
}

// updated returns what an update makes of a source, or nothing if there is none and no upsert.
// It merges only the top level, and runs no script.
func updated(source string, update gjson.Result) string {
	partial := update.Get("doc")
	switch {
	case source == "" && update.Get("doc_as_upsert").Bool():
		return partial.Raw
	case source == "":
		return update.Get("upsert").Raw
	default:
		return merged(gjson.Parse(source), partial)
	}
}

// merged returns an object with the fields of both, and the second's value where they share one.
func merged(first, second gjson.Result) string {
	var fields []string
	newer := second.Map()
	for key, value := range first.ForEach {
		if _, replaced := newer[key.Str]; !replaced {
			fields = append(fields, key.Raw+":"+value.Raw)
		}
	}
	for key, value := range second.ForEach {
		fields = append(fields, key.Raw+":"+value.Raw)
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func (in *index) refuse(item Item, old Doc) *refusal {
	seqNo, term := item.meta.Get("if_seq_no"), item.meta.Get("if_primary_term")
	switch {
	case in.blocked():
		return &refusal{http.StatusForbidden, "cluster_block_exception", "index [" + in.name + "] blocked by: [FORBIDDEN/8/index write (api)];"}
	case gjson.Get(item.Body, "_id").Exists():
		return &refusal{http.StatusBadRequest, "mapper_parsing_exception", "Field [_id] is a metadata field"}
	case item.Action == "update" && item.Body == "":
		return &refusal{http.StatusNotFound, "document_missing_exception", "document missing"}
	case item.Action == "create" && old.Source != "", item.isStale(old),
		seqNo.Exists() && (old.Source == "" || seqNo.Int() != old.Version.SeqNo || term.Int() != old.Version.PrimaryTerm):
		return &refusal{http.StatusConflict, "version_conflict_engine_exception", "version conflict"}
	}
	return nil
}

func (i Item) isStale(old Doc) bool {
	offered, versioned := i.ExternalVersion()
	stored, known := old.number()
	return versioned && known && (offered < stored || offered == stored && i.meta.Get("version_type").Str == "external")
}

func (d Doc) versionFields() string {
	return fmt.Sprintf(`"_version":%d,"_seq_no":%d,"_primary_term":%d`, d.Version.Number, d.Version.SeqNo, d.Version.PrimaryTerm)
}

func (e *Engine) mget(req Request) Reply {
	return ok(`{"docs":[` + list(req.Items(), func(item Item) string {
		head := func(index string) string { return `{"_index":` + es.Quote(index) + `,"_id":` + es.Quote(item.ID) }
		found := e.matching(item.Index)
		switch {
		case len(found) == 0:
			return head(item.Index) + `,"error":` + noSuchIndex(item.Index).json() + `}`
		case len(found) > 1:
			return head(item.Index) + `,"error":` + illegal("alias has more than one index associated with it").json() + `}`
		}
		doc := found[0].docs[item.ID]
		if doc.Source == "" || req.Blind {
			return head(found[0].name) + `,"found":false}`
		}
		answer := head(found[0].name) + `,` + doc.versionFields() + `,"found":true`
		withSource := req.Params.Get("_source") != "false"
		if withSource || req.Params.Has("stored_fields") {
			answer += string(es.AppendField(nil, "_routing", doc.Routing))
		}
		if withSource {
			answer += `,"_source":` + doc.Source
		}
		return answer + `}`
	}) + `]}`)
}

// search knows the ids query and a range of _seq_no, and returns every hit at once.
func (e *Engine) search(expression string, req Request) Reply {
	body := req.Body
	ids, bounds := gjson.Get(body, "query.ids.values"), gjson.Get(body, "query.range._seq_no")
	matches := func(id string, doc Doc) bool {
		below := bounds.Get("lt")
		return doc.Source != "" && !req.Blind &&
			doc.Version.SeqNo >= bounds.Get("gte").Int() && (!below.Exists() || doc.Version.SeqNo < below.Int()) &&
			(!ids.Exists() || slices.ContainsFunc(ids.Array(), func(wanted gjson.Result) bool { return wanted.Str == id }))
	}
	var hits []string
	last := int64(0)
	for _, in := range e.matching(expression) {
		for _, id := range slices.Sorted(maps.Keys(in.docs)) {
			if doc := in.docs[id]; matches(id, doc) {
				last = max(last, doc.Version.SeqNo)
				hits = append(hits, fmt.Sprintf(`{"_index":%s,"_id":%s,"_routing":%s,"_source":%s}`,
					es.Quote(in.name), es.Quote(id), es.Quote(doc.Routing), doc.Source))
			}
		}
	}
	return ok(fmt.Sprintf(`{"_shards":{"total":1,"successful":1},"hits":{"total":{"value":%d},"hits":[%s]},"aggregations":{"last":{"value":%d}}}`,
		len(hits), strings.Join(hits, ","), last))
}
