package es_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/testing/memengine"
)

// standIn answers every request with one reply, and keeps the requests.
func standIn(status int, body string) (es.Client, *[]memengine.Request) {
	var seen []memengine.Request
	return es.New(memengine.Transport(func(_ *http.Request, req memengine.Request) (memengine.Reply, error) {
		seen = append(seen, req)
		return memengine.Reply{Status: status, Body: body}, nil
	}).Client()), &seen
}

func creates(ids ...string) (writes []es.Write) {
	for _, id := range ids {
		writes = append(writes, es.Write{Action: es.Create, Index: "i", ID: id, Body: []byte(`{}`)})
	}
	return writes
}

func TestBulkRequest(t *testing.T) {
	client, seen := standIn(http.StatusOK, `{"items":[]}`)
	_, _ = es.Bulk{Refresh: "wait_for", Timeout: 2500 * time.Millisecond}.Send(t.Context(), client, []es.Write{
		{Action: es.Create, Index: "i", ID: "a\"\n", Routing: "r", Pipeline: "p", Extra: `,"x":1`, Body: []byte(`{"v":1}`)},
		{Action: es.Replace, ID: "b", If: es.Version{SeqNo: 0, PrimaryTerm: 2}, Body: []byte(`{}`)},
		{Action: es.Delete, ID: "c", If: es.Version{Number: 7}, Versioning: protocol.GreaterOrEqual},
	})
	require.Equal(t, "refresh=wait_for&timeout=2500ms", (*seen)[0].Params.Encode())
	require.Equal(t, []string{
		`{"create":{"_id":"a\"\u000a","_index":"i","routing":"r","pipeline":"p","x":1}}`, `{"v":1}`,
		`{"index":{"_id":"b","if_seq_no":0,"if_primary_term":2}}`, `{}`,
		`{"delete":{"_id":"c","version":7,"version_type":"external_gte"}}`,
		``,
	}, strings.Split((*seen)[0].Body, "\n"))
}

func TestBulkReplyIsMatchedByID(t *testing.T) {
	const stored = `{"_index":"i","_id":"\u00e9","_version":3,"_seq_no":9007199254740993,"_primary_term":2,"new":[{"a":null}],
		"_shards":{"total":2,"successful":1,"failed":1,"failures":[{}]},"status":201}`
	client, _ := standIn(http.StatusOK, `{"took":1,"items":[
		{"create":{"_id":"b","status":200,"result":"noop"}}, {"create" : `+stored+`}],"errors":false}`)
	answers, err := es.Bulk{}.Send(t.Context(), client, creates("é", "b"))
	require.NoError(t, err)
	require.Equal(t, es.Written{
		ID: "é", Index: "i", Status: http.StatusCreated,
		Version: es.Version{SeqNo: 9007199254740993, PrimaryTerm: 2, Number: 3}, Shards: protocol.Shards{Total: 2, Successful: 1, Failed: 1},
	}, answers[0])
	require.ErrorIs(t, answers[1].Err, es.ErrDropped)

	answers, err = es.Bulk{}.Send(t.Context(), client, creates("é", "other"))
	require.NoError(t, err)
	require.ErrorIs(t, answers[1].Err, es.ErrRenamed)
}

func TestNoPartOfAReplyPassesForAllOfIt(t *testing.T) {
	const (
		bulk = `{"items":[{"create":{"_id":"a","status":201}},{"create":{"_id":"b","status":409,"error":{"type":"x"}}}]}`
		read = `{"docs":[{"found":true,"_source":{"a":[1]}},{"found":false}]}`
	)
	for cut := range len(bulk) {
		client, _ := standIn(http.StatusOK, bulk[:cut])
		_, err := es.Bulk{}.Send(t.Context(), client, creates("a", "b"))
		require.Equal(t, fault.Unknown, fault.Classify(err), bulk[:cut])
	}
	replies := []string{`<html>`, `{"docs":[{"found":false}]}`, read + `{}`, `{"docs":[{"found":"no"},{"found":false}]}`}
	for cut := range len(read) {
		replies = append(replies, read[:cut])
	}
	for _, reply := range replies {
		client, _ := standIn(http.StatusOK, reply)
		_, err := es.MultiGet{}.Send(t.Context(), client, make([]es.Ref, 2))
		require.Equal(t, fault.Unknown, fault.Classify(err), reply)
	}
}

func TestReadThatFailedIsNotAbsent(t *testing.T) {
	client, seen := standIn(http.StatusOK, `{"docs":[
		{"_index":"i","_type":null,"_routing":"r","found":true,"_source":{ "n":1.10 }}, {"found":false}, {},
		{"error":{"type":"no_shard_available_action_exception","reason":null}}]}`)
	docs := es.MultiGet{Source: true}.SendAll(t.Context(), client, make([]es.Ref, 4))
	require.Len(t, *seen, 1)
	require.Equal(t, es.Doc{Found: true, Index: "i", Routing: "r", Source: `{ "n":1.10 }`}, docs[0])
	require.Equal(t, es.Doc{}, docs[1])
	require.Equal(t, fault.Unknown, fault.Classify(docs[2].Err))
	require.Equal(t, fault.Unknown, fault.Classify(docs[3].Err))
}

func TestRequestThatIsTooLargeIsSentInParts(t *testing.T) {
	engine := memengine.New()
	client := es.New(memengine.Transport(func(_ *http.Request, req memengine.Request) (memengine.Reply, error) {
		if len(req.Items()) > 2 || strings.Contains(req.Body, "huge") {
			return memengine.Reply{Status: http.StatusRequestEntityTooLarge}, nil
		}
		return engine.Handle(req), nil
	}).Client())
	for _, answer := range (es.Bulk{}).SendAll(t.Context(), client, creates("a", "b", "c", "huge", "d")) {
		require.Equal(t, answer.ID == "", fault.Classify(answer.Err) == fault.Rejected)
	}
	var found []bool
	for _, doc := range (es.MultiGet{Alias: "i"}).SendAll(t.Context(), client, []es.Ref{{ID: "a"}, {ID: "x"}, {ID: "c"}, {ID: "d"}}) {
		require.NoError(t, doc.Err)
		found = append(found, doc.Found)
	}
	require.Equal(t, []bool{true, false, true, true}, found)
}

func TestClassOfAnItemsError(t *testing.T) {
	for item, class := range map[string]fault.Class{
		`409,"error":{"type":"version_conflict_engine_exception"}`:                                                          fault.Conflict,
		`429,"error":{"type":"cluster_block_exception","reason":"disk usage exceeded flood-stage watermark"}`:               fault.Throttled,
		`403,"error":{"type":"cluster_block_exception","reason":"[FORBIDDEN/8/index write (api)]"}`:                         fault.Blocked,
		`503,"error":{"type":"cluster_block_exception","reason":"[SERVICE_UNAVAILABLE/2/no master]"}`:                       fault.Unknown,
		`404,"error":{"type":"index_not_found_exception"}`:                                                                  fault.NoIndex,
		`404,"error":{"type":"shard_not_found_exception"}`:                                                                  fault.Unknown,
		`400,"error":{"type":"document_parsing_exception"}`:                                                                 fault.Rejected,
		`400,"error":{"type":"illegal_argument_exception","reason":"Limit of total fields"}`:                                fault.Rejected,
		`400,"error":{"type":"illegal_argument_exception","reason":"pipeline with id [p] does not exist"}`:                  fault.Refused,
		`400,"error":{"type":"illegal_argument_exception","reason":"the index has sequence numbers disabled"}`:              fault.Refused,
		`400,"error":{"type":"illegal_argument_exception","reason":"this cluster has [9]/[9] maximum shards open;"}`:        fault.Refused,
		`400,"error":{"type":"illegal_argument_exception","reason":"unable to convert [shards open] to integer"}`:           fault.Rejected,
		`400,"error":{"type":"index_closed_exception"}`:                                                                     fault.Refused,
		`400,"error":{"type":"one_that_nobody_knows"}`:                                                                      fault.Refused,
		`403,"error":{"type":"security_exception"}`:                                                                         fault.Refused,
		`500,"error":{"type":"find_match"}`:                                                                                 fault.Rejected,
		`500,"error":{"type":"illegal_state_exception","reason":"Pipeline processor configured for non-existent pipeline"}`: fault.Refused,
		`500,"error":{"type":"mapper_exception","reason":"timed out while waiting for a dynamic mapping update"}`:           fault.Unknown,
		`500,"error":{"type":"null_pointer_exception"}`:                                                                     fault.Unknown,
		`404,"result":"not_found"`: fault.OK,
		`404`:                      fault.Unknown,
	} {
		client, _ := standIn(http.StatusOK, `{"items":[{"create":{"_id":"a","status":`+item+`}}]}`)
		require.Equal(t, class, fault.Classify(es.Bulk{}.SendAll(t.Context(), client, creates("a"))[0].Err), item)
	}
}

func TestWholeRequestIsNeverADocumentsFault(t *testing.T) {
	for status, class := range map[int]fault.Class{400: fault.Refused, 401: fault.Refused, 408: fault.Unknown, 429: fault.Throttled, 502: fault.Unknown} {
		for _, body := range []string{`<html>a gateway's page</html>`, `{"error":{"type":"parse_exception"}}`} {
			client, seen := standIn(status, body)
			_, err := es.Bulk{}.Send(t.Context(), client, creates("a"))
			require.Equal(t, class, fault.Classify(err), "%d %s", status, body)
			require.Len(t, *seen, 1)
		}
	}
}

// A body that passed wrongly could end its line, and run as another action.
func TestBodyIsCheckedAsTheStandardLibraryWould(t *testing.T) {
	const valid = `{"text":"long enough to be read by the word \"\u00e9\\ é","n":[-0.5e+10,0,true,null,{}], "":[[]]}`
	const damage = "\"\\\n\r\t\x00\x1f\x7f{}[],:-+.0159eEu "
	random := rand.New(rand.NewPCG(1, 2))
	passed := 0
	for range 30_000 {
		text := []byte(valid)
		for range 1 + random.IntN(2) {
			at := random.IntN(len(text))
			text = slices.Replace(text, at, at+random.IntN(2), []byte{damage[random.IntN(len(damage))]}[:random.IntN(2)]...)
		}
		line, err := es.DocumentLine(text)
		isObject := json.Valid(text) && utf8.Valid(text) && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
		if isObject != (err == nil) || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("%q gives %q, %v", text, line, err)
		}
		if isObject {
			passed++
		}
	}
	require.Greater(t, passed, 1000)
}
