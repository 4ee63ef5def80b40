package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
)

// release is the commit whose programs and stored formats must keep working.
const release = "b315310"

var checkOutRelease = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(scratch, "release")
	archive := dir + ".tar"
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	if err := runIn("..", "git", "archive", "-o", archive, release); err != nil {
		return "", err
	}
	return dir, runIn(dir, "tar", "xf", archive)
})

func runIn(dir string, command ...string) error {
	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", command, err, out)
	}
	return nil
}

// buildInRelease builds a package or a file against the release. Outside CI, it skips where there is no git history.
func buildInRelease(t testing.TB, name, source string) string {
	dir, err := checkOutRelease()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	path := filepath.Join(dir, name)
	require.NoError(t, runIn(dir, "go", "build", "-o", path, source))
	return path
}

func TestReleaseAndThisBuildShareARegistry(t *testing.T) {
	const count = 3000
	s := newSite(t)
	binary := buildInRelease(t, "createonce", "./cmd/createonce")
	old := func(p *process) *process {
		p.Path = binary
		return p
	}
	s.load("~-adopted", 100, `{}`)
	old(s.command("init", "--indices", "~-*")).exits(0)

	file := s.file("in", events(count)...)
	racers := []*process{old(s.importInto("~-a", file)), s.importInto("~-b", file), old(s.importInto("~-c", file)), s.importInto("~-d", file)}
	for _, racer := range racers {
		racer.start()
	}
	created := 0
	for _, racer := range racers {
		counts := racer.exits(0).counts()
		require.Equal(t, count, counts["created"]+counts["located"])
		created += counts["created"]
	}
	require.Equal(t, count-100, created)
	s.requireUnique(count)

	// The release reads claims that have a tombstone, or that have followed a document.
	g := s.guard(guard.Config{})
	s.expect(g, s.versionedDelete("id-0", "~-adopted", 10), guard.Deleted, "~-adopted")
	s.expect(g, s.versioned("id-0", "~-adopted", 11), guard.Created, "~-adopted")
	s.copyIndex("~-adopted", "~-moved")
	s.do("DELETE /~-adopted")
	s.storeAll(g, s.requests(100, "~-a"))
	require.Equal(t, map[string]int{"read": count, "located": count}, old(s.importInto("~-e", file)).exits(0).counts())
	old(s.command("audit")).exits(0)
}
