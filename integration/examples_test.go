package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/registry"
)

func TestQuickstart(t *testing.T) {
	s := newSite(t)
	out := s.commandOf("examples/quickstart").with("CREATEONCE_TEST_URL=" + s.url).exits(0).stdout.String()
	require.Regexp(t, `(?s)real engine.*copies of order-1: 2.*copies of order-2: 1`, out)
	require.Equal(t, 3, strings.Count(out, "located in"))
}

func TestConsumerExample(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	run := s.commandOf("examples/consumer", "-url", s.url, "-registry", "~", "-index", "~-1").reading(strings.NewReader("a {}\nb oops\na {}\n")).exits(0)
	require.Regexp(t, `^a created .*\ncommit 0\ndead-letter 1: .*\ncommit 1\na located .*\ncommit 2\n$`, run.stdout.String())
}

func TestHandlerExample(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	server := s.commandOf("examples/handler", "-url", s.url, "-registry", "~", "-index", "~-1", "-listen", "127.0.0.1:0").start()
	defer server.kill()
	address := server.prints(`listening on (\S+)\n`)
	for _, want := range []string{`{"visits":1}`, `{"visits":2}`} {
		_, body := send(t, http.MethodPost, "http://"+address+"/visits/home", "", nil)
		require.JSONEq(t, want, body)
	}
}
