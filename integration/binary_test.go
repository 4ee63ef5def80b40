package integration

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// process is a run of the createonce binary, or of an example.
type process struct {
	*exec.Cmd
	site           *site
	stdout, stderr syncBuffer
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (s *site) command(args ...string) *process { return s.commandOf("cmd/createonce", args...) }

func (s *site) commandOf(pkg string, args ...string) *process {
	args = slices.Clone(args)
	for i := range args {
		args[i] = s.name(args[i])
	}
	p := &process{Cmd: exec.CommandContext(s.t.Context(), program(s.t, pkg), args...), site: s}
	p.Env = append(os.Environ(), "CREATEONCE_URL="+s.url, "CREATEONCE_REGISTRY="+s.prefix)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func (p *process) with(env ...string) *process {
	p.Env = append(p.Env, env...)
	return p
}

func (p *process) reading(stdin io.Reader) *process {
	p.Stdin = stdin
	return p
}

func (p *process) start() *process {
	p.site.t.Helper()
	require.NoError(p.site.t, p.Start())
	return p
}

// exits waits for the process, starting it if need be, and requires its exit code.
func (p *process) exits(code int) *process {
	p.site.t.Helper()
	if p.Process == nil {
		p.start()
	}
	_ = p.Wait()
	require.Equal(p.site.t, code, p.ProcessState.ExitCode(), "%v\n%.2000s\n%.2000s", p.Args, p.stdout.String(), p.stderr.String())
	return p
}

// prints waits until the process has printed a match, and returns the last group of it.
func (p *process) prints(pattern string) string {
	p.site.t.Helper()
	var match []string
	p.site.eventually(func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.stdout.String() + p.stderr.String())
		return match != nil
	})
	return match[len(match)-1]
}

func (s *site) eventually(holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waited in vain")
	}
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func (p *process) json() gjson.Result { return gjson.Parse(p.stdout.String()) }

// counts returns the numbers in the JSON output that are not zero.
func (p *process) counts() map[string]int {
	counts := map[string]int{}
	for key, value := range p.json().ForEach {
		if value.Type == gjson.Number && value.Int() != 0 && key.Str != "format" {
			counts[key.Str] = int(value.Int())
		}
	}
	return counts
}

func (s *site) path(name string) string { return filepath.Join(s.t.TempDir(), name) }

func (s *site) file(name string, lines ...string) string {
	path := s.path(name)
	require.NoError(s.t, os.WriteFile(path, []byte(s.name(strings.Join(lines, "\n"))+"\n"), 0o600))
	return path
}

func (s *site) read(path string) string {
	text, err := os.ReadFile(path)
	require.NoError(s.t, err)
	return string(text)
}

func jsonLines(text string) (lines []gjson.Result) {
	for line := range strings.Lines(text) {
		lines = append(lines, gjson.Parse(line))
	}
	return lines
}
