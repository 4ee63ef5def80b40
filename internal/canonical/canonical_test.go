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
		require.False(t, Equal([]byte(a), []byte(b)), "%s and %s", a, b)
	}
}
