// Package importer is one run of the import command: records go from files, through a guard, into a ledger.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/importer/records"
	"github.com/createonce/createonce/registry"
)

// Stdin is the name of standard input among Config.Files.
const Stdin = "-"

// Config describes a run. Its fields are the command's flags, and errors call them by the flags' names.
type Config struct {
	Files   []string
	Stdin   io.Reader
	Input   Input
	Address Address

	// Connect opens the registry. It is repeated while the engine is away, for up to Guard.RetryFor.
	Connect func(context.Context) (*registry.Registry, error)
	Guard   guard.Config

	OnDuplicate     string // auto, skip, verify, replace or merge; empty is auto
	MaxNewIndices   int    // zero for the default
	Mapping         string
	SkipUnavailable bool
	Results         string
	Rejects         string
	MaxRejects      int64 // negative for no limit
	Checkpoint      string
	CheckpointEvery int64
	DryRun          bool
	Rate            float64

	// Notify hears what the user should know, and Progress how far the run is. No two calls overlap.
	Notify   func(string)
	Progress func(Progress)
}

// Input says how files are read.
type Input struct {
	Format         string
	Encoding       string
	RecordsAt      string
	Delimiter      string
	Quoting        string
	HeaderLine     int
	Columns        []string
	ShortRows      bool
	MaxRecordBytes int
	AsWritten      bool
}

// Address says where records go. It overrides what a search hit or a bulk action says.
type Address struct {
	Index        string
	IDField      []string
	IDHash       []string
	IDHashRecord bool
	RoutingField string
	VersionField string
	Pipeline     string
	DateFormat   string
	DropField    []string
}

// Progress is how far a run has come.
type Progress struct {
	Records    int64
	ReadBytes  int64
	TotalBytes int64 // zero if an input's size is not known
}

// The values of Config.OnDuplicate, apart from auto, which is verify for all but a bulk file's own actions.
const (
	skip    = "skip"
	verify  = "verify"
	replace = "replace"
	merge   = "merge"
)

// forbidsChanges reports whether the user has asked that a bulk file's actions leave stored documents alone.
func (c Config) forbidsChanges() bool { return c.OnDuplicate == skip || c.OnDuplicate == verify }

func (c Config) check() error {
	switch {
	case c.Rate < 0:
		return errors.New("--rate must be positive")
	case c.CheckpointEvery < 1:
		return errors.New("--checkpoint-every must be positive")
	case c.Checkpoint != "" && c.DryRun:
		return errors.New("--checkpoint cannot be used with --dry-run")
	case c.Checkpoint != "" && slices.Contains(c.Files, Stdin):
		return errors.New("--checkpoint needs files: standard input cannot be read again")
	case c.Guard.RetryFor < 0 || c.Guard.Grace < 0:
		return errors.New("--retry-for and --grace must be positive")
	case c.Guard.Concurrency < 0 || c.Guard.BatchSize < 0 || c.MaxNewIndices < 0:
		return errors.New("--concurrency, --batch-size and --max-new-indices must be positive")
	case c.Address.VersionField != "" && c.OnDuplicate == verify:
		return errors.New("--version-field replaces stored documents, so it cannot be used with --on-duplicate verify")
	case c.OnDuplicate == merge && c.Address.VersionField != "":
		return errors.New("--on-duplicate merge sends updates, which take no --version-field")
	case c.Guard.RequireIndex && c.Mapping != "":
		return errors.New("--mapping applies to an index that the import creates, which --require-index forbids")
	}
	return nil
}

func (in Input) options() (records.Options, error) {
	options := records.Options{
		Format: records.Format(in.Format), Encoding: in.Encoding, MaxBytes: in.MaxRecordBytes, RecordsAt: in.RecordsAt,
		Quoting: records.Quoting(in.Quoting), HeaderLine: in.HeaderLine, ShortRows: in.ShortRows, AsWritten: in.AsWritten,
	}
	if len(in.Columns) > 0 {
		options.Columns = in.Columns
	}
	switch {
	case in.MaxRecordBytes < 1:
		return options, errors.New("--max-record-bytes must be positive")
	case options.Columns != nil && !slices.Contains([]records.Format{records.Auto, records.CSV, records.TSV}, options.Format):
		return options, fmt.Errorf("--columns is for tables, and not for --format %s", in.Format)
	case in.Delimiter == `\t`, in.Delimiter == "tab":
		options.Delimiter = '\t'
	case len(in.Delimiter) > 1, in.Delimiter == `"`, in.Delimiter == "\n":
		return options, fmt.Errorf("--delimiter %q must be tab or one ASCII character other than a quote", in.Delimiter)
	case in.Delimiter != "":
		options.Delimiter = in.Delimiter[0]
	}
	return options, nil
}
