package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOutputNamedAsStandardOutputSharesIt(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1/_doc/twice?refresh", `{}`)
	s.do("PUT /~-2/_doc/twice?refresh", `{}`)
	s.command("init", "--indices", "~-*").exits(0)

	for redirect, mode := range map[string]int{">>": os.O_APPEND, ">": 0} {
		log, err := os.OpenFile(s.path("log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|mode, 0o600)
		require.NoError(t, err)
		_, err = log.WriteString("earlier\n")
		require.NoError(t, err)

		importing := s.importInto("~-1", "--results", "/dev/stdout", s.file("in", `{"id":"imported"}`))
		importing.Stdout = log
		importing.exits(0)
		scanning := s.command("scan", "--json", "--indices", "~-*", "--findings", "/dev/stdout")
		scanning.Stdout = log
		scanning.exits(3)
		require.NoError(t, log.Close())

		text, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		require.Len(t, lines, 5, redirect)
		for i, want := range []string{"earlier", `"id":"imported"`, `"read":1`, `"id":"twice"`, `"duplicates":1`} {
			assert.Contains(t, lines[i], want, redirect)
		}
	}
}
