package proxy

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBulksOfDifferentSizesComeFromOneCaller(t *testing.T) {
	bulk := func(user, events, bytes string) identity {
		return identityOf(http.Header{
			"Authorization": {user}, "X-Elastic-Event-Count": {events}, "X-Elastic-Uncompressed-Request-Length": {bytes},
		})
	}
	require.Equal(t, bulk("one", "100", "9000").key(), bulk("one", "300", "27000").key())
	require.NotEqual(t, bulk("one", "100", "9000").key(), bulk("another", "100", "9000").key())
}
