package canonical

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestSpelling(t *testing.T) {
	for text, want := range map[string]string{
		` { "b" : [1, null], "a" : {"d":true,"c":""} } `: `{"a":{"c":"","d":true},"b":[1,null]}`,
		`"\u00e9\/\n\ud83d\ude00"`:                       `"é/\u000a😀"`,
		`[100, 1.0E2, 0.50, -0.0, 12.5e+3, -1e-0]`:       `[1e2,1e2,5e-1,0,125e2,-1]`,
		`[9007199254740993, 1e99999999999999999999]`:     `[9007199254740993,1e99999999999999999999]`,
	} {
		require.Equal(t, want, string(Append(nil, gjson.Parse(text))))
	}
}

func TestDifferentValuesStayDifferent(t *testing.T) {
	for a, b := range map[string]string{
		`9007199254740992`: `9007199254740993`, `1`: `"1"`, `[1,2]`: `[2,1]`, `{}`: `{"a":null}`, `"\ud800"`: `"\ud801"`, `10`: `1`,
	} {
		require.False(t, Equal(a, b), "%s and %s", a, b)
		require.NotEqual(t, Fingerprint(a), Fingerprint(b), "%s and %s", a, b)
	}
}

func TestFingerprintIsAStoredFormat(t *testing.T) {
	const want = 0xc6ab422
	for _, text := range []string{`{"a":[1.50,"é",null],"b":{"c":true,"d":100}}`, ` { "b": {"d":1E2, "c":true}, "\u0061": [15e-1, "\u00e9", null] } `} {
		require.EqualValues(t, want, Fingerprint(text), text)
	}
}

func TestFingerprintSeesWhichKeyHasWhichValue(t *testing.T) {
	seen := map[uint32]string{}
	for _, text := range []string{
		`{"a":1,"b":2}`, `{"a":2,"b":1}`, `{"a":"b"}`, `{"b":"a"}`, `{"a":{"b":1}}`, `{"b":{"a":1}}`, `{"a":[[1],2]}`, `{"a":[1,[2]]}`, `{"a":[]}`, `{"a":{}}`,
		`{"a":"true"}`, `{"a":true}`, `{"a":1,"b":1}`, `{"a":2,"b":2}`,
	} {
		require.NotContains(t, seen, Fingerprint(text), text)
		seen[Fingerprint(text)] = text
	}
}

func TestDifferencePrefersAFieldThatBothHave(t *testing.T) {
	const record = `{"secret":1,"user":{"name":"a","age":3}}`
	for stored, want := range map[string]string{
		`{"user":{"age":3.0,"name":"a"},"secret":1}`:        "",
		`{"at":1,"user":{"name":"a","age":4}}`:              "user.age",
		`{"at":1,"user":{"name":"a","age":3}}`:              "secret",
		`{"secret":1,"user":{"name":"a","age":3,"new":[]}}`: "user.new",
		`{"secret":1,"user":"a"}`:                           "user",
	} {
		require.Equal(t, want, Difference(record, stored), stored)
	}
}
