package devcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// installation is a conda environment with OpenSearch and its JDK.
type installation string

func (i installation) home() string { return filepath.Join(string(i), "libexec", "opensearch") }
func (i installation) java() string { return filepath.Join(string(i), "lib", "jvm") }

func cacheDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/cache/createonce", nil // the server drops root, and could not enter root's home
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "createonce"), err
}

// install returns the cached installation, and downloads it if there is none.
func install(ctx context.Context) (installation, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "opensearch-"+version())
	in, complete := installation(prefix), filepath.Join(prefix, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return in, nil
	}
	conda, err := findConda()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(prefix + ".lock")
	if _, err := lock.TryLockContext(ctx, time.Second); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(complete); err == nil {
		return in, nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	// OpenSearch 2 needs the security manager, which JDK 24 removed.
	out, err := exec.CommandContext(ctx, conda, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "opensearch="+version(), "openjdk=21").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w from conda-forge: %w\n%s", ErrUnavailable, err, out)
	}
	for _, dir := range []string{"plugins", "extensions"} {
		if err := os.MkdirAll(filepath.Join(in.home(), dir), 0o755); err != nil {
			return "", err
		}
	}
	return in, os.WriteFile(complete, nil, 0o644)
}

func findConda() (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w from conda-forge: none of micromamba, mamba and conda is on the PATH", ErrUnavailable)
}
