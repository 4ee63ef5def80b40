package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/records"
	"github.com/createonce/createonce/resolver"
)

type importCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:"JSON, NDJSON, CSV, TSV, search hits or bulk pairs; plain, gzip or zstd. With none, or -, standard input."`

	Address addressFlags `embed:"" group:"Where records go"`
	Input   inputFlags   `embed:"" group:"Input"`
	Guard   guardFlags   `embed:"" group:"Guard"`

	OnDuplicate     string        `group:"Run" enum:"skip,verify,replace" default:"skip" help:"What to do with a record whose ID exists: skip it, verify that the content is the same, or replace the stored one."`
	Results         string        `group:"Run" placeholder:"FILE" help:"Write one JSON line for each record: id, index and outcome."`
	Rejects         string        `group:"Run" placeholder:"FILE" help:"Keep rejected records, in the input's format, to correct and import again."`
	MaxRejects      int64         `group:"Run" default:"1000" help:"Stop after more rejected records than this; --max-rejects=-1 never stops."`
	Checkpoint      string        `group:"Run" placeholder:"FILE" help:"Save progress here, and resume from it. It is removed when the import finishes."`
	CheckpointEvery int64         `group:"Run" default:"10000" help:"Records between two checkpoints."`
	DryRun          bool          `group:"Run" help:"Read and check the input, without contacting the engine."`
	Rate            float64       `group:"Run" placeholder:"N" help:"Send at most this many records a second."`
	RetryFor        time.Duration `group:"Run" default:"2m" help:"How long to keep trying a record while the engine is away."`
}

type addressFlags struct {
	Index        string   `placeholder:"NAME" help:"Index, alias or data stream for new IDs. May hold {field} and {field:yyyy.MM.dd}, in UTC."`
	IDField      []string `name:"id-field" xor:"id" placeholder:"FIELD" help:"Dotted path of the field that holds the ID, or several that do together."`
	IDHash       []string `name:"id-hash" xor:"id" placeholder:"FIELD" help:"Make the ID a hash of these fields."`
	IDHashRecord bool     `name:"id-hash-record" xor:"id" help:"Make the ID a hash of the whole record."`
	RoutingField string   `placeholder:"FIELD" help:"Field that holds the routing."`
	Pipeline     string   `placeholder:"NAME" help:"Ingest pipeline to run."`
	DateFormat   string   `placeholder:"PATTERN" help:"Form of the dates in --index, if not ISO 8601 or epoch milliseconds: epoch_second, or a pattern like dd/MM/yyyy."`
}

type inputFlags struct {
	Format         string `enum:"auto,json,ndjson,hits,bulk,csv,tsv" default:"auto" help:"One of ${enum}."`
	Encoding       string `placeholder:"NAME" help:"Encoding of a file that has no byte-order mark, such as windows-1251."`
	RecordsAt      string `placeholder:"FIELD" help:"JSON: dotted path of the array that holds the records."`
	Delimiter      string `placeholder:"CHAR" help:"CSV: the character between cells."`
	Quoting        string `enum:"auto,csv,none" default:"auto" help:"CSV: csv if cells may be quoted, none if a quote is plain text, as in many TSV files."`
	HeaderLine     int    `placeholder:"N" help:"CSV: the line that holds the header."`
	ShortRows      bool   `help:"CSV: accept rows that leave out their last cells."`
	MaxRecordBytes int    `default:"16777216" help:"Reject a larger record."`
}

// guardFlags are shared by the commands that write documents.
type guardFlags struct {
	Grace           time.Duration `default:"5s" help:"How long another creator of an ID is waited for, before its job is finished for it."`
	RequireIndex    bool          `help:"Reject a record for a missing index, instead of creating the index."`
	RecreateExpired bool          `help:"Store an ID again if the index that held it has been deleted, instead of rejecting it."`
	NoDivert        bool          `help:"Never write a record to another index or routing than its own, even if its ID is claimed for that."`
}

func (f guardFlags) config(retryFor time.Duration) guard.Config {
	config := guard.Config{Grace: f.Grace, RetryFor: retryFor, RequireIndex: f.RequireIndex, RecreateExpired: f.RecreateExpired}
	if f.NoDivert {
		config.MayFinishAt = func(_, _ resolver.Location) bool { return false }
	}
	return config
}

func (f addressFlags) addressing() (records.Addressing, error) {
	index, err := address.ParseTemplate(f.Index, f.DateFormat)
	return records.Addressing{
		ID:    address.IDRule{Fields: f.IDField, HashFields: f.IDHash, HashRecord: f.IDHashRecord},
		Index: index, RoutingField: f.RoutingField, Pipeline: f.Pipeline,
	}, err
}

func (f inputFlags) options() (records.Options, error) {
	options := records.Options{
		Format: records.Format(f.Format), Encoding: f.Encoding, MaxBytes: f.MaxRecordBytes,
		RecordsAt: f.RecordsAt, Quoting: records.Quoting(f.Quoting), HeaderLine: f.HeaderLine, ShortRows: f.ShortRows,
	}
	switch {
	case f.MaxRecordBytes < 1:
		return options, errors.New("--max-record-bytes must be positive")
	case f.Delimiter == `\t`, f.Delimiter == "tab":
		options.Delimiter = '\t'
	case len(f.Delimiter) > 1, f.Delimiter == `"`, f.Delimiter == "\n":
		return options, fmt.Errorf("--delimiter %q must be tab or one ASCII character other than a quote", f.Delimiter)
	case f.Delimiter != "":
		options.Delimiter = f.Delimiter[0]
	}
	return options, nil
}

func (c *importCommand) check() error {
	switch {
	case c.Rate < 0:
		return errors.New("--rate must be positive")
	case c.CheckpointEvery < 1:
		return errors.New("--checkpoint-every must be positive")
	case c.Checkpoint != "" && c.DryRun:
		return errors.New("--checkpoint cannot be used with --dry-run")
	case c.Checkpoint != "" && slices.Contains(c.Files, stdinName):
		return errors.New("--checkpoint needs files: standard input cannot be read again")
	}
	return nil
}

func (c *importCommand) Run(ctx context.Context, env *environment) error {
	if len(c.Files) == 0 {
		c.Files = []string{stdinName}
	}
	if err := c.check(); err != nil {
		return err
	}
	source, err := newImportSource(c, env)
	if err != nil {
		return err
	}
	target, err := newImportTarget(ctx, c, env)
	if err != nil {
		return err
	}
	ledger, err := openLedger(c, source, target.identity)
	if err != nil {
		return err
	}
	run := &importRun{command: c, console: env.console, source: source, target: target, ledger: ledger}
	return run.run(ctx)
}
