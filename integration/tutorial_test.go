package integration

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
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

// codeBlocks returns the fenced blocks of one language in some Markdown.
func codeBlocks(text, language string) (blocks []string) {
	fence := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, match := range fence.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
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

// play runs each command of some console blocks, and expects the output that they show.
func (s *site) play(blocks []string, names *strings.Replacer) {
	dir := s.t.TempDir()
	require.NoError(s.t, os.CopyFS(filepath.Join(dir, "docs"), os.DirFS("../docs")))
	session := strings.NewReplacer(
		"registry createonce", s.name("registry ~"),
		"localhost:9200/createonce,createonce-", s.name(s.url+"/~,~-"),
		"localhost:9200", s.url,
		"--json", "-H 'Content-Type: application/json' -d",
	).Replace(s.name(names.Replace("\n" + strings.Join(blocks, ""))))

	var (
		proxy   *process
		address string
	)
	for _, step := range strings.Split(session, "\n$ ")[1:] {
		line, want, _ := strings.Cut(step, "\n")
		switch command, isBackground := strings.CutSuffix(line, " &"); {
		case isBackground:
			proxy, address = s.startProxy(dir, command)
		case line == "kill %1; wait":
			require.NoError(s.t, proxy.Process.Signal(syscall.SIGTERM))
			proxy.exits(0)
			require.NoError(s.t, os.WriteFile(filepath.Join(dir, "observe.log"), []byte(proxy.stdout.String()), 0o600))
		default:
			run := s.shell(dir, strings.ReplaceAll(line, "localhost:9280", address)).exits(statedExit(line))
			pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(withoutTiming(want)), "…", ".*") + "$"
			require.Regexp(s.t, pattern, withoutTiming(noVersion.ReplaceAllString(run.stdout.String(), "")), line)
		}
	}
}

// startProxy keeps the output that a reader would send to a file, because it has the address.
func (s *site) startProxy(dir, command string) (_ *process, address string) {
	command, _, _ = strings.Cut(command, " >")
	proxy := s.shell(dir, command).start()
	s.t.Cleanup(proxy.kill)
	return proxy, proxy.prints(`address=(\S+)\n`)
}

func TestTutorial(t *testing.T) {
	s := newSite(t)
	s.play(codeBlocks(s.read("../docs/tutorial.md"), "console"), strings.NewReplacer("orders-", "~-"))
	s.requireUnique(6)
}

func TestRecipes(t *testing.T) {
	page, err := os.ReadFile("../docs/recipes.md")
	require.NoError(t, err)
	recipes := strings.Split(string(page), "\n## ")[1:]
	require.Len(t, recipes, 6)
	names := strings.NewReplacer("logs-", "~-", "rows-", "~-", "shop", "~-shop", "bills-", "~-", "stock-", "~-", "notes-", "~-")
	for _, recipe := range recipes {
		title, _, _ := strings.Cut(recipe, "\n")
		t.Run(title, func(t *testing.T) {
			s := newSite(t)
			if strings.Contains(recipe, "/_reindex") {
				needReindex(t)
			}
			if strings.Contains(recipe, "/_snapshot") {
				needSnapshots(t)
				defer s.try(http.MethodDelete, "/_snapshot/~-backups", "")
			}
			s.play(codeBlocks(recipe, "console"), names)
		})
	}
}

func needSnapshots(t testing.TB) {
	_, settings := send(t, http.MethodGet, engineURL(t)+"/_nodes/settings?flat_settings", "", nil)
	if !strings.Contains(settings, `"path.repo"`) {
		t.Skip("the engine has no folder for snapshots")
	}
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
		Replace(codeBlocks(s.read("../README.md"), "go")[0])
	s.command("init", "--indices", "~-*").exits(0)
	run := s.shell(".", "go run "+s.file("main.go", source)).exits(0)
	require.Equal(t, s.name("created in ~-2025.01\nlocated in ~-2025.01\n"), run.stdout.String())
}
