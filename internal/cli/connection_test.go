package cli

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"
)

func cloudID(plain string) string {
	return "my:deployment:" + base64.StdEncoding.EncodeToString([]byte(plain))
}

func TestACloudIDNamesTheEngine(t *testing.T) {
	for id, want := range map[string]string{
		cloudID("cloud.invalid$abc$kibana"):                 "https://abc.cloud.invalid:443",
		cloudID("cloud.invalid:9243$abc$kibana") + "\n":     "https://abc.cloud.invalid:9243",
		cloudID("cloud.invalid:9243$abc:9244$kibana:9245"):  "https://abc.cloud.invalid:9244",
		base64.RawStdEncoding.EncodeToString([]byte("a$b")): "https://b.a:443",
	} {
		up, err := connection{URL: []string{defaultURL}, CloudID: id}.load()
		require.NoError(t, err)
		require.Len(t, up.urls, 1)
		require.Equal(t, want, up.urls[0].String())
	}
	for _, id := range []string{"name", "name:", "name:%%%", "https://abc.cloud.invalid:443", cloudID("cloud.invalid"), cloudID("a/b$c")} {
		_, err := connection{URL: []string{defaultURL}, CloudID: id}.load()
		require.ErrorContains(t, err, "--cloud-id must be", id)
	}
	_, err := connection{URL: []string{"http://other.invalid"}, CloudID: cloudID("a$b")}.load()
	require.ErrorContains(t, err, "both --cloud-id and --url")
}
