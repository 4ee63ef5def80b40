package createonce_test

import (
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var publicPackages = []string{"connect", "guard", "guard/guardtest", "guard/lock", "registry", "resolver", "upkeep"}

func goList(t *testing.T, args ...string) []string {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Env = append(cmd.Environ(), "GOOS=linux", "GOARCH=amd64") // imports differ by platform
	out, err := cmd.Output()
	require.NoError(t, err)
	words := strings.Fields(string(out))
	slices.Sort(words)
	return slices.Compact(words)
}

// linkedModules returns the other modules that a program links if it imports these packages.
func linkedModules(t *testing.T, packages ...string) []string {
	args := []string{"-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}"}
	for _, pkg := range packages {
		args = append(args, module+pkg)
	}
	return goList(t, args...)
}

// Each module here becomes a dependency of every user's program.
func TestModulesThatTheLibraryLinks(t *testing.T) {
	require.Equal(t, []string{
		"github.com/josharian/intern",
		"github.com/mailru/easyjson",
		"github.com/olivere/elastic/v7",
		"github.com/pkg/errors",
		"github.com/segmentio/asm",
		"github.com/segmentio/encoding",
		"github.com/tidwall/gjson",
		"github.com/tidwall/match",
		"github.com/tidwall/pretty",
		"golang.org/x/sync",
		"golang.org/x/sys",
	}, linkedModules(t, publicPackages...))
}

func TestTheCommandLinksNoTestTools(t *testing.T) {
	linked := linkedModules(t, "cmd/createonce")
	require.Contains(t, linked, "github.com/olivere/elastic/v7")
	for _, path := range linked {
		require.NotRegexp(t, `docker|moby|opencontainers|testify|goleak|porcupine|rapid`, path)
	}
}

func TestExamplesImportOnlyPublicPackages(t *testing.T) {
	imports := goList(t, "-f", `{{join .Imports " "}}`, module+"examples/...")
	require.Contains(t, imports, module+"guard")
	for _, pkg := range publicPackages {
		files, err := filepath.Glob(pkg + "/example*_test.go")
		require.NoError(t, err)
		for _, name := range files {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
			require.NoError(t, err)
			for _, spec := range file.Imports {
				imports = append(imports, spec.Path.Value)
			}
		}
	}
	for _, path := range imports {
		require.NotContains(t, path, "/internal/")
	}
}
