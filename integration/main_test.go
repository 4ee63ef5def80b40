package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/devcluster"
)

var (
	scratch string
	started *devcluster.Engine

	startEngine = sync.OnceValue(func() (err error) {
		if started, err = devcluster.Start(context.Background()); err == nil {
			fmt.Println("engine:", started.Origin)
		}
		return err
	})
	built sync.Map // package path to func() (string, error)
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "createonce-integration-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
	if started != nil {
		started.Stop()
	}
}

func engineURL(t testing.TB) string {
	t.Helper()
	requireEngine(t, startEngine())
	return started.URL
}

// requireEngine skips a test on a machine that has no engine, but never in CI.
func requireEngine(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, devcluster.ErrUnavailable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func needLong(t testing.TB) {
	t.Helper()
	if !devcluster.IsLongRun() {
		t.Skip("set CREATEONCE_TEST_LONG=1 to run this")
	}
}

// program builds a main package of this module, once, and returns its path.
func program(t testing.TB, pkg string) string {
	t.Helper()
	build, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		path := filepath.Join(scratch, filepath.Base(pkg))
		if out, err := exec.CommandContext(context.Background(), "go", "build", "-o", path, "../"+pkg).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, out)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	require.NoError(t, err)
	return path
}
