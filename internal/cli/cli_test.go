package cli

import (
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func printed(t *testing.T, args ...string) string {
	var stdout, stderr strings.Builder
	require.Equal(t, exitDone, Run(t.Context(), args, nil, &stdout, &stderr), stderr.String())
	return stdout.String()
}

func TestCompletion(t *testing.T) {
	require.Regexp(t, `^complete .* -C \S+ createonce\n$`, printed(t, "completion", "bash"))
	for line, want := range map[string]string{"createonce sc": "scan\n", "createonce scan --ke": "--key --key-file"} {
		t.Setenv("COMP_LINE", line)
		require.ElementsMatch(t, strings.Fields(want), strings.Fields(printed(t)))
	}
}

func TestVersionNamesTheCommit(t *testing.T) {
	info := &debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}}
	require.Equal(t, "createonce v1.2.3", describeBuild(info))
	info.Settings = []debug.BuildSetting{{Key: "vcs.revision", Value: "0123abc"}, {Key: "vcs.modified", Value: "true"}}
	require.Equal(t, "createonce v1.2.3, commit 0123abc with changes", describeBuild(info))
}
