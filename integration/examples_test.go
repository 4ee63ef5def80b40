package integration

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQuickstart(t *testing.T) {
	s := newSite(t)
	out := s.commandOf("examples/quickstart").with("CREATEONCE_TEST_URL=" + s.url).exits(0).stdout.String()
	require.Regexp(t, `(?s)real engine.*copies of order-1: 2.*copies of order-2: 1`, out)
	require.Len(t, regexp.MustCompile(`located in`).FindAllString(out, -1), 3)
}
