package es

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseUpdate(t *testing.T) {
	for body, want := range map[string]UpdateBody{
		`{"doc":{"a":1.10}}`:                                     {Patch: []byte(`{"doc":{"a":1.10}}`)},
		`{"upsert":null,"doc":{},"_source":true}`:                {Patch: []byte(`{"doc":{},"_source":true}`)},
		`{"doc":{"a":1}, "doc_as_upsert":"true"}`:                {Patch: []byte(`{"doc":{"a":1}}`), Upserts: true, DocAsUpsert: true},
		`{"script":"x","\u0075psert":{},"scripted_upsert":true}`: {Patch: []byte(`{"script":"x"}`), Upserts: true},
		`{"doc":{},"if_seq_no":0,"if_primary_term":2}`:           {Patch: []byte(`{"doc":{}}`), If: Version{PrimaryTerm: 2}},
	} {
		got, err := ParseUpdate([]byte(body))
		require.NoError(t, err, body)
		require.Equal(t, want, got, body)
	}
	for body, flaw := range map[string]string{
		`{}`: "script or doc is missing", `{"doc":{},"script":"x"}`: "both", `{"doc":{},"other":1}`: "unknown field [other]",
		`{"script":"x","doc_as_upsert":true}`: "doc must be specified", `{"doc":{},"if_seq_no":1}`: "together",
	} {
		_, err := ParseUpdate([]byte(body))
		require.ErrorContains(t, err, flaw, body)
	}
}
