// Package cli is the createonce command line, with one file for each command.
package cli

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/alecthomas/kong"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// The exit codes.
const (
	exitDone       = 0
	exitUnfinished = 1
	exitSetUp      = 2
	exitFindings   = 3
	exitNotFound   = 4
)

const description = `Keep document IDs unique across Elasticsearch or OpenSearch indices.

Exit codes: 0 done; 1 not finished, safe to run again; 2 usage or set-up error; 3 finished, with rejected records or findings; 4 an ID was not found.`

type commands struct {
	Connection connection       `embed:"" group:"Connection"`
	Config     configFlag       `placeholder:"FILE" help:"JSON file of flags, by their names. A flag or a variable overrides it."`
	Registry   string           `default:"createonce" help:"Name of the registry index."`
	JSON       bool             `help:"Print results as JSON."`
	Version    kong.VersionFlag `env:"-" help:"Print the version."`

	Scan    scanCommand    `cmd:"" help:"Count the duplicates in some indices. It needs no registry, and stores nothing."`
	Init    initCommand    `cmd:"" help:"Create the registry, and claim the IDs of existing documents."`
	Import  importCommand  `cmd:"" help:"Store records from files, each ID at most once."`
	Locate  locateCommand  `cmd:"" help:"Print the index that holds each ID."`
	Explain explainCommand `cmd:"" help:"Say what state each ID is in, and what to do about it."`
	Check   checkCommand   `cmd:"" help:"Say whether this set-up is safe."`
	Audit   auditCommand   `cmd:"" help:"Find duplicates, documents with no claim or a wrong one, and claims with no document."`
	Repair  repairCommand  `cmd:"" help:"Mend what audit or scan --key finds, or undo that."`
	Upkeep  upkeepCommand  `cmd:"" help:"Look after the registry until stopped, as serve does by itself."`
	Prune   pruneCommand   `cmd:"" help:"Release the claims that retention has left behind, at once."`
	Release releaseCommand `cmd:"" help:"Release the claims of IDs that have no document."`
	Roles   rolesCommand   `cmd:"" help:"Print the least roles for readers, writers and upkeep."`
	Serve   serveCommand   `cmd:"" help:"Guard the writes of any client, as a reverse proxy."`

	Completion completionCommand `cmd:"" help:"Print the code that makes a shell complete these commands."`
}

// exit ends a command with a code. Its reason, if any, is printed.
type exit struct {
	code   int
	reason error
}

func (e exit) Error() string {
	if e.reason == nil {
		return ""
	}
	return e.reason.Error()
}

// Run runs a command line and returns its exit code. The end of ctx asks the command to wind down.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var line commands
	answered := false // by --help or --version
	parser := newParser(&line, kong.Writers(stdout, stderr), kong.Exit(func(int) { answered = true }))
	if completed(parser) {
		return exitDone
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := parser.Parse(args)
	out := console{stdout: stdout, stderr: stderr, json: line.JSON}
	switch {
	case answered:
		return exitDone
	case err != nil:
		out.notef("createonce: %v; see createonce --help", err)
		return exitSetUp
	}
	parsed.BindTo(ctx, (*context.Context)(nil))
	err = parsed.Run(&environment{console: out, connection: line.Connection, registry: line.Registry, stdin: stdin})
	if err != nil && err.Error() != "" {
		out.notef("createonce: %v", access.Explain(err, ""))
	}
	if es.HasStatus(err, http.StatusUnauthorized) {
		out.notef("the engine wants valid credentials: give --username with CREATEONCE_PASSWORD, or CREATEONCE_API_KEY; see createonce --help")
	}
	return exitCode(err)
}

func newParser(line *commands, options ...kong.Option) *kong.Kong {
	return kong.Must(line, append(options,
		kong.Name("createonce"), kong.Description(description), kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.DefaultEnvars("CREATEONCE"), kong.Configuration(readConfigFile),
		kong.Vars{"version": version(), "listen": defaultListen, "metrics_listen": defaultMetricsListen})...)
}

func exitCode(err error) int {
	if chosen, ok := errors.AsType[exit](err); ok {
		return chosen.code
	}
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, guard.ErrTemporary), errors.Is(err, context.Canceled), fault.Classify(err).Transient():
		return exitUnfinished
	default:
		return exitSetUp
	}
}
