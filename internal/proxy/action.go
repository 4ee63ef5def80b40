package proxy

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
)

type verb string

const (
	verbCreate verb = "create"
	verbIndex  verb = "index"
	verbUpdate verb = "update"
	verbDelete verb = "delete"
)

// action is one write: an item of a bulk, or a whole single-document request.
type action struct {
	// What the client asked for.
	verb                         verb
	index, id, routing, pipeline string
	dynamicTemplates             string
	source                       string // the JSON value of _source, if the reply is to hold the document
	unsupported                  string // the first field that the guard cannot honour
	mappingType                  string
	fields                       string // those of its action line that the proxy does not know, each with a comma before it
	newFields                    string // the names of those that not every engine knows
	text                         []byte // its lines in the bulk
	line                         int    // the number of the first
	body                         []byte
	version                      int64
	versionType                  guard.VersionType
	hasID, hasVersion            bool
	ifSeqNo, ifPrimaryTerm       *int64
	createOnly                   bool
	requireAlias, requireStream  bool
	docAsUpsert                  bool

	// How far it has come.
	target         *target
	needsPipelines bool
	hasRandomID    bool           // from its pipeline, so it passes as one with no ID
	flaw           string         // see findFlaw
	relayed        driver.Relayed // its Body is set if its pipelines have been run ahead
	answer         answer
}

// The engine's numbers for "no condition". The Java high-level clients spell them out.
const (
	noSeqNo       = -2
	noPrimaryTerm = 0
	anyVersion    = "-3"
	absentVersion = "-4"
)

// set reads one field of an action line, or one parameter of a request.
func (a *action) set(name string, value gjson.Result) {
	text := value.Str
	if value.Type != gjson.String {
		text = value.Raw // a number keeps its digits
	}
	switch {
	case value.Type == gjson.Null:
		return
	case len(a.newFields) > 4<<10:
		a.cannotHonour("an action with so many fields")
		return
	case value.Type == gjson.JSON && name != "_source" && name != "dynamic_templates" && name != "_id":
		a.newFields += name + value.Raw
	}
	switch name {
	case "_index":
		a.index = text
	case "_id":
		a.id, a.hasID = text, true
		if value.Type == gjson.JSON || strings.ContainsRune(text, utf8.RuneError) && strings.Contains(strings.ToLower(value.Raw), `\ud`) {
			a.cannotHonour("an _id that is not valid text")
		}
	case "_type":
		a.mappingType = text
	case "routing":
		a.routing = text
	case "pipeline":
		a.pipeline = text
	case "require_alias":
		a.requireAlias = a.readFlag(name, text)
	case "require_data_stream":
		a.requireStream = a.readFlag(name, text)
		a.newFields += name
	case "op_type", "opType":
		a.setOpType(strings.ToLower(text))
	case "version":
		a.setVersion(text)
	case "version_type":
		a.setVersionType(text)
	case "if_seq_no":
		a.ifSeqNo = a.readCondition(name, text, noSeqNo)
	case "if_primary_term":
		a.ifPrimaryTerm = a.readCondition(name, text, noPrimaryTerm)
	case "retry_on_conflict":
		a.readCondition(name, text, 0) // the guard retries a conflict by itself
	case "_source":
		a.setSource(value)
	case "dynamic_templates":
		a.setDynamicTemplates(value)
		a.newFields += name
	default:
		a.setUnknown(name, value)
	}
}

// setUnknown keeps a field for the engine. Its own names for a document's address begin with an underscore.
func (a *action) setUnknown(name string, value gjson.Result) {
	if strings.HasPrefix(name, "_") {
		a.cannotHonour("[" + name + "]")
		return
	}
	field := "," + es.Quote(name) + ":" + value.Raw
	a.fields += field
	a.newFields += field
}

func (a *action) readFlag(name, text string) bool {
	if text != "" && text != "true" && text != "false" {
		a.cannotHonour("a [" + name + "] other than true or false")
	}
	return text != "false"
}

func (a *action) cannotHonour(what string) {
	if a.unsupported == "" {
		a.unsupported = what
	}
}

// operation is the verb that the engine carries out, and names in its reply.
func (a *action) operation() verb {
	if a.verb == verbIndex && a.createOnly {
		return verbCreate
	}
	return a.verb
}

func (a *action) setOpType(opType string) {
	switch verb(opType) {
	case verbCreate:
		a.createOnly = true
	case verbIndex:
	default:
		a.cannotHonour("an [op_type] other than create or index")
	}
}

// readCondition returns nil for the number that means "no condition".
func (a *action) readCondition(name, text string, none int64) *int64 {
	exact, err := strconv.ParseFloat(text, 64) // the engine takes 3.0 too
	number := int64(exact)
	switch {
	case err != nil, math.IsNaN(exact), math.Abs(exact) > 1<<53:
		a.cannotHonour("an [" + name + "] that is not a number in range")
	case number != none:
		return &number
	}
	return nil
}

func (a *action) conditional() bool { return a.ifSeqNo != nil || a.ifPrimaryTerm != nil }

func (a *action) setSource(value gjson.Result) {
	a.source = value.Raw
	if value.Type == gjson.False {
		a.source = ""
	}
}

func (a *action) setDynamicTemplates(value gjson.Result) {
	var templates map[string]string
	switch {
	case json.Unmarshal([]byte(value.Raw), &templates) != nil:
		a.cannotHonour("[dynamic_templates] that is not an object of names")
	case len(templates) > 0:
		a.dynamicTemplates = value.Raw
	}
}

// offersDocument reports whether the action stores its body if its ID is new.
func (a *action) offersDocument() bool {
	return (a.verb == verbCreate || a.verb == verbIndex) && !a.conditional()
}

func (a *action) answered() bool { return a.answer.status != 0 }
