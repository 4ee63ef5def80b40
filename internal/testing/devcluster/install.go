package devcluster

import (
	"archive/zip"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// installation is an unpacked engine, which all of its nodes share.
type installation struct {
	spec
	home string
	java string // the home of its JDK
}

// install returns the cached installation, and downloads it if there is none.
func install(ctx context.Context, s spec) (installation, error) {
	if s.elasticsearch {
		return installElasticsearch(ctx, s)
	}
	return installOpenSearch(ctx, s)
}

func installOpenSearch(ctx context.Context, s spec) (installation, error) {
	name := "opensearch-" + s.version
	if s.secure {
		name += "-secure"
	}
	home := func(prefix string) string { return filepath.Join(prefix, "libexec", "opensearch") }
	prefix, err := cached(ctx, name, func(prefix string) error {
		// OpenSearch 2 needs the security manager, which JDK 24 removed.
		err := condaCreate(ctx, prefix, "opensearch="+s.version, "openjdk=21")
		if err != nil {
			return err
		}
		for _, dir := range []string{"plugins", "extensions"} {
			err = os.MkdirAll(filepath.Join(home(prefix), dir), 0o755)
			if err != nil {
				return err
			}
		}
		if !s.secure {
			return nil
		}
		return mavenUnzip(ctx, "org.opensearch.plugin:opensearch-security:"+s.version+".0", securityPlugin(home(prefix)))
	})
	return installation{s, home(prefix), filepath.Join(prefix, "lib", "jvm")}, err
}

func securityPlugin(home string) string { return filepath.Join(home, "plugins", "opensearch-security") }

func installElasticsearch(ctx context.Context, s spec) (installation, error) {
	java, err := exec.LookPath("java")
	if err != nil {
		return installation{}, fmt.Errorf("%w from Maven Central: Elasticsearch needs Java 17 or 21 on the PATH", ErrUnavailable)
	}
	java, err = filepath.EvalSymlinks(java)
	if err != nil {
		return installation{}, err
	}
	name := "elasticsearch-" + s.version
	prefix, err := cached(ctx, name, func(prefix string) error {
		return mavenUnzip(ctx, "org.elasticsearch.distribution.integ-test-zip:elasticsearch:"+s.version, prefix)
	})
	return installation{s, filepath.Join(prefix, name), filepath.Dir(filepath.Dir(java))}, err
}

func cacheDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/cache/createonce", nil // the server drops root, and could not enter root's home
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "createonce"), err
}

// cached returns a folder in the cache that fill has completed, in this process or another.
func cached(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	err = os.MkdirAll(cache, 0o755)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	lock := flock.New(dir + ".lock")
	_, err = lock.TryLockContext(ctx, time.Second)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	complete := filepath.Join(dir, ".complete")
	_, err = os.Stat(complete)
	if err == nil {
		return dir, nil
	}
	err = os.RemoveAll(dir)
	if err != nil {
		return "", err
	}
	err = fill(dir)
	if err != nil {
		return "", err
	}
	return dir, os.WriteFile(complete, nil, 0o644)
}

func condaCreate(ctx context.Context, prefix string, packages ...string) error {
	args := append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, packages...)
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		conda, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		out, err := exec.CommandContext(ctx, conda, args...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w from conda-forge: %w\n%s", ErrUnavailable, err, out)
		}
		return nil
	}
	return fmt.Errorf("%w from conda-forge: none of micromamba, mamba and conda is on the PATH", ErrUnavailable)
}

// mavenUnzip unpacks the zip of GROUP:ARTIFACT:VERSION. Maven fetches it, so the user's mirrors and proxies apply.
func mavenUnzip(ctx context.Context, artifact, dir string) error {
	downloads, err := os.MkdirTemp("", "createonce-download-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(downloads)
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy", "-Dartifact="+artifact+":zip", "-DoutputDirectory="+downloads)
	maven.Dir = downloads
	out, err := maven.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w from Maven Central: %w\n%s", ErrUnavailable, err, out)
	}
	zips, _ := filepath.Glob(filepath.Join(downloads, "*.zip"))
	if len(zips) != 1 {
		return fmt.Errorf("mvn left %d zip files for %s", len(zips), artifact)
	}
	archive, err := zip.OpenReader(zips[0])
	if err != nil {
		return err
	}
	defer func() { _ = archive.Close() }()
	return os.CopyFS(dir, archive)
}
