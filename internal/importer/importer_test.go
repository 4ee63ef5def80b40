package importer

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

// job is a configuration with the command's defaults, and what its run has said.
type job struct {
	Config
	t      testing.TB
	engine *memengine.Engine

	mu      sync.Mutex
	notices strings.Builder
}

func newJob(t testing.TB, address Address) *job {
	j := &job{t: t, engine: memengine.New()}
	_, err := registry.Init(t.Context(), j.engine.Client(), "registry", registry.Spec{Indices: []string{"x-*"}})
	require.NoError(t, err)
	j.Config = Config{
		Input: Input{Format: "auto", Quoting: "auto", MaxRecordBytes: 1 << 20}, Address: address,
		Guard: guard.Config{RetryFor: time.Minute}, OnDuplicate: "auto", MaxRejects: 1000, CheckpointEvery: 10_000,
		Progress: func(Progress) {},
		Notify: func(text string) {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.notices.WriteString(text + "\n")
		},
	}
	j.via(j.engine.Client())
	return j
}

func byID(index string) Address { return Address{Index: index, IDField: []string{"id"}} }

func (j *job) via(client *elastic.Client) {
	j.Connect = func(ctx context.Context) (*registry.Registry, error) { return registry.Open(ctx, client, "registry") }
}

func (j *job) said() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.notices.String()
}

func (j *job) path(name string) string { return filepath.Join(j.t.TempDir(), name) }

func (j *job) write(path, text string) string {
	require.NoError(j.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(j.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (j *job) read(path string) string {
	text, err := os.ReadFile(path)
	require.NoError(j.t, err)
	return string(text)
}

func (j *job) run(ctx context.Context) (Summary, error) {
	run, err := Open(ctx, j.Config)
	if err != nil {
		return Summary{}, err
	}
	return run.Run(ctx)
}

func (j *job) try(text string) (Summary, error) {
	j.Files = []string{j.write(j.path("in"), text)}
	return j.run(j.t.Context())
}

func (j *job) imports(text string) Summary {
	summary, err := j.try(text)
	require.NoError(j.t, err)
	return summary
}

// previews returns "ID index body" for each of the first records that would be sent.
func (j *job) previews(text string) (lines []string) {
	j.DryRun = true
	for _, record := range j.imports(text).Sample {
		lines = append(lines, record.ID+" "+record.Index+" "+string(record.Body))
	}
	return lines
}
