package store

// This file is the stored form of a claim, which docs/internals/formats.md describes. A claim of format 1
// is also one of format 2, and a build that does not know a field passes over it.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/es/canonical"
	"github.com/createonce/createonce/internal/protocol"
)

var stageNames = []string{protocol.Begun: "begun", protocol.Ready: "ready", protocol.WasAbandoned: "abandoned"}

func appendClaim(body []byte, claim *protocol.Claim) []byte {
	body = appendPlace(body, claim.Place)
	body = appendWrites(body, &claim.Writes)
	body = es.AppendField(body, "by", claim.Owner)
	if claim.Fingerprint != 0 {
		body = appendFingerprint(body, claim.Fingerprint)
	}
	if claim.Vacant {
		body = append(body, `,"vacant":true`...)
	}
	if claim.Tombstone != nil {
		body = appendTombstone(body, claim.Tombstone)
	}
	if move := claim.Move; move != nil {
		body = appendPlace(append(body, `,"to":`...), move.To)
		body = es.AppendField(body, "stage", stageNames[move.Stage])
		body = appendWrites(body, &move.Writes)
		body = append(appendOrigin(body, &move.From), '}')
	}
	if claim.From != nil {
		body = appendOrigin(body, claim.From)
	}
	return append(body, '}')
}

// A fingerprint is five characters of base64, the highest bits first. Being random, it is the one part of a claim that does not compress.
const (
	base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	digitBits    = 6
)

func appendFingerprint(body []byte, fingerprint uint32) []byte {
	body = append(body, `,"fp":"`...)
	for shift := canonical.FingerprintBits - digitBits; shift >= 0; shift -= digitBits {
		body = append(body, base64Digits[fingerprint>>shift%uint32(len(base64Digits))])
	}
	return append(body, '"')
}

func decodeFingerprint(text string) (fingerprint uint32) {
	for i := range len(text) {
		fingerprint = fingerprint<<digitBits | uint32(max(strings.IndexByte(base64Digits, text[i]), 0))
	}
	return fingerprint
}

// appendPlace opens an object.
func appendPlace(body []byte, place protocol.Place) []byte {
	body = es.AppendString(append(body, `{"index":`...), place.Index)
	body = es.AppendField(body, "routing", place.Routing)
	return es.AppendField(body, "stream", place.Stream)
}

func appendWrites(body []byte, writes *protocol.Writes) []byte {
	if !writes.At.IsZero() {
		body = es.AppendNumber(body, "at", writes.At.UnixMilli())
	}
	if !writes.Marked.IsZero() {
		body = es.AppendNumber(body, "marked", writes.Marked.UnixMilli())
	}
	switch highest := writes.Highest; highest.Versioning {
	case protocol.Greater:
		body = es.AppendNumber(body, "version", highest.Version)
	case protocol.GreaterOrEqual:
		body = es.AppendNumber(body, "version_gte", highest.Version)
	}
	return body
}

func appendTombstone(body []byte, tombstone *protocol.Tombstone) []byte {
	body = es.AppendNumber(body, "deleted", tombstone.Version)
	body = append(body, `,"deleted_in":[`...)
	for i, address := range tombstone.Deletes {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(appendPlace(body, protocol.Place{Index: address.Name, Routing: address.Routing}), '}')
	}
	return append(body, ']')
}

func appendOrigin(body []byte, origin *protocol.Origin) []byte {
	body = appendPlace(append(body, `,"from":`...), origin.Place)
	body = es.AppendNumber(body, "seq_no", origin.Version.SeqNo)
	body = es.AppendNumber(body, "primary_term", origin.Version.PrimaryTerm)
	return append(es.AppendField(body, "by", origin.Mover), '}')
}

// DecodeClaim parses a stored claim. Its strings are parts of source, and it has no version.
func DecodeClaim(id, source string) (protocol.Claim, error) {
	claim := protocol.Claim{ID: id}
	for key, value := range gjson.Parse(source).ForEach {
		switch key.Str {
		case "by":
			claim.Owner = value.Str
		case "fp":
			claim.Fingerprint = decodeFingerprint(value.Str)
		case "vacant":
			claim.Vacant = value.Bool()
		case "deleted":
			claim.Tombstone = decodeTombstone(value.Int(), gjson.Parse(source))
		case "to":
			claim.Move = decodeMove(value)
		case "from":
			claim.From = new(decodeOrigin(value))
		default:
			decodeField(key.Str, value, &claim.Place, &claim.Writes)
		}
	}
	if claim.Owner == "" {
		claim.Marked = claim.At // a build of format 1 may have sent its create any number of times
	}
	if claim.Index == "" || claim.Move != nil && (claim.Move.To.Index == "" || claim.Move.Stage == 0) {
		return claim, fmt.Errorf("%w: its entry for %q is no claim, so createonce did not write it", ErrRegistry, id)
	}
	return claim, nil
}

func decodeField(key string, value gjson.Result, place *protocol.Place, writes *protocol.Writes) {
	switch key {
	case "index":
		place.Index = value.Str
	case "routing":
		place.Routing = value.Str
	case "stream":
		place.Stream = value.Str
	case "at":
		writes.At = time.UnixMilli(value.Int())
	case "marked":
		writes.Marked = time.UnixMilli(value.Int())
	case "version":
		writes.Highest = protocol.External{Version: value.Int(), Versioning: protocol.Greater}
	case "version_gte":
		writes.Highest = protocol.External{Version: value.Int(), Versioning: protocol.GreaterOrEqual}
	}
}

func decodeTombstone(version int64, claim gjson.Result) *protocol.Tombstone {
	addresses := claim.Get("deleted_in").Array()
	if len(addresses) == 0 {
		addresses = []gjson.Result{claim} // in format 1 a delete went to the claim's place
	}
	tombstone := &protocol.Tombstone{Version: version}
	for _, address := range addresses {
		tombstone.Deletes = append(tombstone.Deletes, protocol.Address{Name: address.Get("index").Str, Routing: address.Get("routing").Str})
	}
	return tombstone
}

func decodeMove(object gjson.Result) *protocol.Move {
	move := &protocol.Move{From: decodeOrigin(object.Get("from"))}
	move.Stage = protocol.Stage(max(slices.Index(stageNames, object.Get("stage").Str), 0))
	for key, value := range object.ForEach {
		decodeField(key.Str, value, &move.To, &move.Writes)
	}
	return move
}

func decodeOrigin(object gjson.Result) protocol.Origin {
	return protocol.Origin{
		Place:   protocol.Place{Index: object.Get("index").Str, Routing: object.Get("routing").Str, Stream: object.Get("stream").Str},
		Version: protocol.Version{SeqNo: object.Get("seq_no").Int(), PrimaryTerm: object.Get("primary_term").Int()},
		Mover:   object.Get("by").Str,
	}
}
