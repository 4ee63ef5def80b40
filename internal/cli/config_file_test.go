package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func parse(t *testing.T, args ...string) (line commands) {
	_, err := newParser(&line).Parse(args)
	require.NoError(t, err)
	return line
}

func TestAConfigFileWorksHoweverItIsSaved(t *testing.T) {
	const clean = "{\n\t\"url\": [\"http://a\"],\n\"retry-for\": \"30s\", \"max_body_bytes\": 9007199254740993,\n\"unreadyFor\": \"0s\", \"observe\": true, \"id-field\": \"id\"\n}\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)
	for _, text := range []string{clean, "\ufeff" + windows, wide} {
		line := parse(t, "serve", "--config", fileWith(t, text))
		require.Equal(t, []string{"http://a"}, line.Connection.URL)
		require.Equal(t, 30*time.Second, line.Serve.RetryFor)
		require.Equal(t, int64(9007199254740993), line.Serve.MaxBodyBytes)
		require.Equal(t, new(time.Duration(0)), line.Serve.UnreadyFor)
		require.True(t, line.Serve.Observe)
	}
}

func TestAFlagOverridesAVariableWhichOverridesTheFile(t *testing.T) {
	t.Setenv("CREATEONCE_CONFIG", fileWith(t, `{"registry": "file", "listen": "file", "username": "file"}`))
	t.Setenv("CREATEONCE_REGISTRY", "variable")
	t.Setenv("CREATEONCE_LISTEN", "variable")
	line := parse(t, "serve", "--registry", "flag")
	require.Equal(t, []string{"flag", "variable", "file"}, []string{line.Registry, line.Serve.Listen, line.Connection.Username})
	t.Setenv("CREATEONCE_CONFIG", "")
	require.Empty(t, parse(t, "serve").Connection.Username)
}

func TestABadConfigFileNamesTheKey(t *testing.T) {
	for text, want := range map[string]string{
		`{"obsrve": true}`:                   `key "obsrve" of --config is not a flag`,
		`{"serve": {"observe": true}}`:       `key "serve" of --config is not a flag`,
		`{"password": "secret"}`:             `key "password" of --config is not a flag`,
		`{"apply": true}`:                    `key "apply" of --config is not a flag`,
		`{"config": "other"}`:                `key "config" of --config is not a flag`,
		`{"retry-for": 30}`:                  `key "retry-for" of --config must be a duration`,
		`{"retry-for": "soon"}`:              `--retry-for: expected duration`,
		`{"observe": "on"}`:                  `key "observe" of --config must be true or false`,
		`{"listen": 9280}`:                   `key "listen" of --config must be a string`,
		`{"listen": null}`:                   `key "listen" of --config must be a string`,
		`{"url": [1]}`:                       `--url: `,
		`{"max-callers": 1.5}`:               `--max-callers: expected a valid`,
		`{"on-duplicate": "drop"}`:           `--on-duplicate must be one of`,
		`{"ca-file": "a", "ca_file": "b"}`:   `key "ca_file" is given twice`,
		`{"ca-file": "C:\certs"}`:            `invalid JSON at key "ca-file"`,
		`{"url": "http://u:secret@a" "b":1}`: `invalid JSON after key "url"`,
		`{"observe": true,}`:                 `invalid JSON after key "observe"`,
		`{"observe": true`:                   `invalid JSON after key "observe"`,
		`{"observe": true} {}`:               `ends after key "observe"`,
		`observe: true`:                      `must hold a JSON object`,
		``:                                   `must hold a JSON object`,
	} {
		_, err := newParser(new(commands)).Parse([]string{"serve", "--config", fileWith(t, text)})
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := newParser(new(commands)).Parse([]string{"prune", "--config", fileWith(t, `{"apply": true}`)})
	require.ErrorContains(t, err, `key "apply"`)
}
