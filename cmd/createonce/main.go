// Command createonce keeps document IDs unique across Elasticsearch or OpenSearch indices.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/createonce/createonce/internal/cli"
)

func main() {
	// The first signal lets the command finish what it has begun, and a second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
