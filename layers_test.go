package createonce_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/createonce/createonce/"

// layers lists the packages from the top down. Outside tests, a package imports only those below it.
var layers = []string{
	"examples", "integration", "guard/guardtest", "connect",
	"internal/testing/devengine", "internal/testing/simnet", "internal/testing/linear", "internal/testing/devcluster", "internal/testing/memengine",
	"cmd/createonce", "internal/cli",
	"internal/importer", "internal/importer/records", "internal/importer/outfile", "internal/proxy",
	"upkeep", "upkeep/internal/spill", "internal/words", "internal/importer/address",
	"guard", "resolver", "internal/driver", "registry",
	"internal/store/split", "internal/store/lease", "guard/lock",
	"internal/store", "internal/store/scope", "internal/store/ownindex",
	"internal/cluster/pipeline", "internal/cluster/access", "internal/cluster/names", "internal/cluster/memo",
	"internal/es/canonical", "internal/es",
	"internal/protocol", "internal/cluster/series", "internal/cluster/glob", "internal/fault",
}

func layerOf(t *testing.T, pkg string) int {
	at := slices.Index(layers, strings.TrimPrefix(pkg, module))
	if at < 0 {
		at = slices.IndexFunc(layers, func(layer string) bool { return strings.HasPrefix(pkg, module+layer+"/") })
	}
	require.NotEqual(t, -1, at, "%s is in no layer", pkg)
	return at
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		packages := strings.Fields(line)
		for _, imported := range packages[1:] {
			if strings.HasPrefix(imported, module) {
				require.Less(t, layerOf(t, packages[0]), layerOf(t, imported), "%s imports %s", packages[0], imported)
			}
		}
	}
}
