package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	exitComment = regexp.MustCompile(`# exits with (\d)$`)
	// Times, durations and the widths of columns differ from run to run.
	timing = regexp.MustCompile(`time=\S+|\b(\d+m)?[\d.]+m?s\b`)
	spaces = regexp.MustCompile(`[ \t]+`)
	// Elasticsearch's test distribution does not say its version.
	noVersion = regexp.MustCompile(`.*could not check its version.*\n`)
)

// codeBlocks returns the fenced blocks of one language in a Markdown file.
func (s *site) codeBlocks(path, language string) (blocks []string) {
	fence := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, match := range fence.FindAllStringSubmatch(s.read(path), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(s.t, blocks)
	return blocks
}

// shell prepares a command as a reader would type it in dir, with both outputs in stdout.
func (s *site) shell(dir, line string) *process {
	p := s.command()
	search := "PATH=" + filepath.Dir(p.Path) + string(os.PathListSeparator) + os.Getenv("PATH")
	env := append(p.Environ(), search, "CREATEONCE_LISTEN=127.0.0.1:0")
	p.Cmd = exec.CommandContext(s.t.Context(), "sh", "-c", "exec "+line)
	p.Dir, p.Env = dir, env
	p.Stdout, p.Stderr = &p.stdout, &p.stdout
	return p
}

func withoutTiming(output string) string {
	return strings.TrimSpace(spaces.ReplaceAllString(timing.ReplaceAllString(output, "TIME"), " "))
}

// TestTutorial runs each command of the tutorial's console blocks, and expects the output shown there.
func TestTutorial(t *testing.T) {
	s := newSite(t)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "docs"), os.DirFS("../docs")))
	session := "\n" + strings.Join(s.codeBlocks("../docs/tutorial.md", "console"), "")
	session = strings.NewReplacer(
		"orders-", s.name("~-"),
		"registry createonce", s.name("registry ~"),
		"localhost:9200", s.url,
		"--json", "-H 'Content-Type: application/json' -d",
	).Replace(session)

	var proxy string
	for _, step := range strings.Split(session, "\n$ ")[1:] {
		line, want, _ := strings.Cut(step, "\n")
		line, background := strings.CutSuffix(line, " &")
		run := s.shell(dir, strings.ReplaceAll(line, "localhost:9280", proxy))
		if background {
			t.Cleanup(run.start().kill)
			proxy = run.prints(`address=(\S+)\n`)
			want = strings.ReplaceAll(want, "127.0.0.1:9280", proxy)
		} else {
			run.exits(statedExit(line))
		}
		if strings.HasPrefix(engineFacts(t).Version, "7.") { // which still names a mapping type
			want = strings.ReplaceAll(want, `,"_id":"A-106","_version"`, `,"_type":"_doc","_id":"A-106","_version"`)
		}
		require.Equal(t, withoutTiming(want), withoutTiming(noVersion.ReplaceAllString(run.stdout.String(), "")), line)
	}
	s.requireUnique(6)
}

func statedExit(line string) int {
	match := exitComment.FindStringSubmatch(line)
	if match == nil {
		return 0
	}
	code, _ := strconv.Atoi(match[1])
	return code
}

func TestReadmeProgram(t *testing.T) {
	s := newSite(t)
	source := strings.NewReplacer("orders-", "~-", `"createonce"`, `"~"`, "http://localhost:9200", s.url).
		Replace(s.codeBlocks("../README.md", "go")[0])
	run := s.shell(".", "go run "+s.file("main.go", source)).exits(0)
	require.Equal(t, s.name("created in ~-2025.01\nlocated in ~-2025.01\n"), run.stdout.String())
}
