package cli

import (
	"net/url"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// nextCommand is the init that follows a scan, for the same engine. It repeats only flags, since variables
// will still be set, and none that names a user, since init needs a wider role than scan does.
func (c *scanCommand) nextCommand(env *environment, parsed *kong.Context) string {
	return initCommandLine(env, parsed, "--indices", shellWord(strings.Join(c.Indices, ",")))
}

// initCommandLine returns an init with these words, and the flags that were typed to name the engine and the registry.
func initCommandLine(env *environment, parsed *kong.Context, own ...string) string {
	line := append([]string{"createonce", "init"}, own...)
	for _, flag := range []struct{ name, value string }{
		{"url", withoutCredentials(env.connection.URL)},
		{"cloud-id", env.connection.CloudID},
		{"ca-file", env.connection.CAFile},
		{"aws-region", env.connection.AWSRegion},
		{"registry", env.registry},
	} {
		if wasTyped(parsed, flag.name) {
			line = append(line, "--"+flag.name, shellWord(flag.value))
		}
	}
	if env.connection.AWSSigV4 && wasTyped(parsed, "aws-sigv4") {
		line = append(line, "--aws-sigv4")
	}
	return strings.Join(line, " ")
}

func wasTyped(parsed *kong.Context, flag string) bool {
	return slices.ContainsFunc(parsed.Path, func(step *kong.Path) bool {
		return step.Flag != nil && step.Flag.Name == flag && !step.Resolved
	})
}

// withoutCredentials keeps only the parts of each URL that say where the engine is.
func withoutCredentials(urls []string) string {
	var bare []string
	for _, raw := range urls {
		address, err := url.Parse(raw)
		if err == nil {
			bare = append(bare, address.Scheme+"://"+address.Host+address.EscapedPath())
		}
	}
	return strings.Join(bare, ",")
}

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
