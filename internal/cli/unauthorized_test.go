package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRefusedCredentialsNameTheirFlags(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	for _, command := range [][]string{{"scan", "--indices", "logs-*"}, {"explain", "a"}} {
		var stdout, stderr strings.Builder
		code := Run(t.Context(), append(command, "--url", server.URL), strings.NewReader(""), &stdout, &stderr)
		require.Equal(t, exitSetUp, code)
		require.Contains(t, stderr.String(), "--username")
	}
}
