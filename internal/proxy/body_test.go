package proxy

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyASlowBodyIsRetryable(t *testing.T) {
	server, client := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	require.NoError(t, server.SetReadDeadline(time.Now()))
	_, late := server.Read(make([]byte, 1))
	require.Equal(t, http.StatusTooManyRequests, unreadable(late).status)
	require.Equal(t, http.StatusBadRequest, unreadable(io.ErrUnexpectedEOF).status)
}
