package proxy

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/resolver"
)

func mustParse(t testing.TB, lines ...string) []action {
	actions, err := parseBulk([]byte(strings.Join(lines, "\n")+"\n"), action{index: "default"})
	require.NoError(t, err)
	return actions
}

func TestParseBulk(t *testing.T) {
	actions := mustParse(t,
		`{"create":{"_id":1.50,"routing":"r","_type":"_doc","version":-4}}`+"\r", `{"a":1}`+"\r", "", " \r",
		`{"delete":{"_index":"other","_id":"\u0062","if_seq_no":3,"if_primary_term":1}}`,
		`{"index":{"_id":null,"if_seq_no":-2,"if_primary_term":0}}`, "",
	)
	require.Len(t, actions, 3)
	create, remove, index := actions[0], actions[1], actions[2]
	require.Equal(t, []string{"default", "1.50", "r", ""}, []string{create.index, create.id, create.routing, create.unsupported})
	require.Equal(t, []string{"other", "b"}, []string{remove.index, remove.id})
	require.Equal(t, []int64{3, 1}, []int64{*remove.ifSeqNo, *remove.ifPrimaryTerm})
	require.False(t, index.hasID)
	require.True(t, index.offersDocument())
	require.Empty(t, index.body)
}

func TestTheEnginesWordsLeaveOutTheInvalidAction(t *testing.T) {
	for words, want := range map[string]string{
		"Malformed action/metadata line [10], expected":                      "Malformed action/metadata line [9], expected",
		"Validation Failed: 1: id is missing;2: id is missing;3: no script;": "Validation Failed: 1: id is missing;2: no script;",
	} {
		require.Equal(t, want, withoutInvalidAction(words))
	}
}

// FuzzParseBulk compares the parser with encoding/json, and checks that no conditional update can make a document.
func FuzzParseBulk(f *testing.F) {
	f.Add([]byte(`{"create":{"_id":"a","_index":"b"}}` + "\n{}\n\n" + `{"delete":{"_id":1,"if_seq_no":"2"}}` + "\n"))
	f.Add([]byte(`{"update":{"_id":"a\n","_source":["x"]}}` + "\r\n" + `{"doc":{},"doc_as_upsert":true,"upsert":{}}` + "\r\n"))
	f.Add([]byte(`{"index":{"_id":"\ud800","_type":"_doc","dynamic_templates":{"a":"b"}}}` + "\n{\"a\":\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		actions, err := parseBulk(body, action{})
		if err != nil {
			require.True(t, json.Valid([]byte(err.Error())))
			return
		}
		var kept []byte
		for i := range actions {
			kept = append(kept, actions[i].text...)
			checkParsed(t, &actions[i])
		}
		words := func(text []byte) [][]byte { return bytes.Fields(bytes.ReplaceAll(text, byteOrderMark, nil)) }
		require.Equal(t, words(body), words(kept), "only blank lines may be left out")
	})
}

func checkParsed(t *testing.T, a *action) {
	line, _, _ := bytes.Cut(bytes.TrimPrefix(a.text, byteOrderMark), newline)
	var decoded map[verb]map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(line, &decoded))
	require.Contains(t, decoded, a.verb)
	if a.findFlaw() != "" {
		return
	}
	var id string
	if json.Unmarshal(decoded[a.verb]["_id"], &id) == nil && id != "" {
		require.Equal(t, id, a.id)
	}
	if a.verb != verbUpdate || prepareUpdate(a) != nil {
		return
	}
	require.True(t, json.Valid(a.body))
	if update, err := es.ParseUpdate(a.body); err == nil {
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(update.Patch, &fields))
		require.NotContains(t, fields, "upsert")
		require.NotContains(t, fields, "doc_as_upsert")
	}
}

func TestSplitAndJoinMultiGet(t *testing.T) {
	docs, ok := splitMultiGet([]byte(`{"ids":["a",2],"docs":[{"_index":"x","routing":"r","_id":"c","_source":false},{}]}`), 10)
	require.True(t, ok)
	reads := []get{{place: resolver.Location{Index: "i", Routing: "s"}}, {}, {place: resolver.Location{Index: "j"}}, {place: resolver.Location{Index: "k"}}}
	require.JSONEq(t, `{"docs":[{"_id":"a","_index":"i","routing":"s"},{"_id":2},{"_id":"c","_source":false,"_index":"j"},{"_index":"k"}]}`,
		string(joinMultiGet(docs, reads)))
	for _, body := range []string{`{`, `{}`, `[]`, `{"docs":{}}`, `{"docs":[1]}`, `{"other":[1]}`, `{"other":[],"ids":[1]}`} {
		_, ok := splitMultiGet([]byte(body), 10)
		require.False(t, ok, body)
	}
}

func BenchmarkParseBulk(b *testing.B) {
	const count = 2000
	body := bytes.Repeat([]byte(`{"create":{"_id":"0123456789abcdef0123456789abcdef"}}`+"\n"+`{"text":"`+strings.Repeat("x", 1000)+`"}`+"\n"), count)
	b.ReportAllocs()
	for b.Loop() {
		_, err := parseBulk(body, action{})
		require.NoError(b, err)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/action")
}
