package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
)

// release is the commit whose programs and stored formats must keep working.
const release = "0253562"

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

// asRelease returns a function that makes a command one of the release's.
func asRelease(t testing.TB) func(*process) *process {
	binary := buildInRelease(t, "createonce-"+rand.Text(), "./cmd/createonce")
	return func(p *process) *process {
		p.Path = binary
		return p
	}
}

func TestReleaseAndThisBuildShareARegistry(t *testing.T) {
	const count = 3000
	s, old := newSite(t), asRelease(t)
	s.load("~-adopted", 100, `{}`)
	old(s.command("init", "--indices", "~-*")).exits(0)

	file := s.file("in", events(count)...)
	racers := []*process{old(s.importInto("~-a", file)), s.importInto("~-b", file), old(s.importInto("~-c", file)), s.importInto("~-d", file)}
	for _, racer := range racers {
		racer.Args = append(racer.Args, "--on-duplicate", "skip")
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

func TestRegistryOfTheReleaseIsUpgraded(t *testing.T) {
	const count, horizon = 500, 10 * time.Second
	s, old := newSite(t), asRelease(t)
	s.load(january, 100, `{}`)
	old(s.command("init", "--indices", "~-*", "--horizon", horizon.String())).exits(0)
	file := s.file("in", events(count)...)
	old(s.importInto(january, file)).exits(0)
	deletion := s.file("deletion", act("delete", "deleted", in(january), external(7)))
	old(s.command("import", deletion)).exits(0)
	format := func(args ...string) int64 {
		return s.command(append([]string{"init", "--json"}, args...)...).exits(0).json().Get("format").Int()
	}

	// Neither a plain init nor a setting upgrades it, and the release's init keeps the setting.
	require.EqualValues(t, 1, format("--moves", "always"))
	old(s.command("init")).exits(0)
	require.EqualValues(t, 1, format())
	move := s.request("id-200", "~-elsewhere")
	move.Replace = true
	_, err := s.guard(guard.Config{}).CreateOrLocate(t.Context(), move)
	requireStop(t, err, "init --upgrade")

	require.EqualValues(t, 2, format("--upgrade"))
	g := s.guard(guard.Config{})
	_, err = g.CreateOrLocate(t.Context(), move)
	require.ErrorIs(t, err, guard.ErrPending, "a write of the release can still land")
	require.Contains(t, old(s.importInto(february, s.file("new", `{"id":"new"}`))).exits(2).stderr.String(), "format 2")
	old(s.command("init")).exits(2)
	require.False(t, s.hasClaim("new"))

	for _, result := range s.storeAll(g, s.requests(count, february)) {
		require.Equal(t, "located in "+s.name(january), result.Outcome.String()+" in "+result.Index)
	}
	require.Equal(t, guard.Stale, s.storeAll(g, []guard.Request{s.versioned("deleted", february, 6)})[0].Outcome)
	time.Sleep(horizon + time.Second)
	s.expect(g, move, guard.Replaced, "~-elsewhere")
	s.requireUnique(count)
	s.command("audit").exits(0)
}
