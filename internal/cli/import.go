package cli

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"time"

	"github.com/createonce/createonce/internal/importer"
)

type importCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:"JSON, NDJSON, CSV, TSV, search hits or bulk pairs; plain, gzip or zstd; or a folder of them. With none, or -, standard input."`

	Address addressFlags `embed:"" group:"Where records go"`
	Input   inputFlags   `embed:"" group:"Input"`
	Guard   guardFlags   `embed:"" group:"Guard"`

	Mapping       string `group:"New indices" placeholder:"FILE" help:"JSON file with the mapping for an index that the import creates, instead of the inferred types."`
	MaxNewIndices int    `group:"New indices" placeholder:"N" help:"Stop before creating more indices than this (400)."`

	OnDuplicate     string        `group:"Run" enum:"auto,skip,verify,replace,merge" default:"auto" help:"What to do with a record whose ID exists: verify that the content is the same, skip it unread, replace the stored one, or merge its fields into that. auto verifies, unless a bulk action says otherwise."`
	Results         string        `group:"Run" placeholder:"FILE" help:"Write one JSON line for each record: id, index and outcome."`
	Rejects         string        `group:"Run" placeholder:"FILE" help:"Keep rejected records, in the input's format, to correct and import again. If the file holds earlier ones, the next free of FILE.2, FILE.3 and so on."`
	MaxRejects      int64         `group:"Run" default:"1000" help:"Stop after more rejected records than this; --max-rejects=-1 never stops."`
	Checkpoint      string        `group:"Run" placeholder:"FILE" help:"Save progress here, and resume from it. It is removed when the import finishes."`
	CheckpointEvery int64         `group:"Run" default:"10000" help:"Records between two checkpoints."`
	DryRun          bool          `group:"Run" help:"Read and check the input, without contacting the engine or writing a file, and show the first records and the count for each index."`
	Rate            float64       `group:"Run" placeholder:"N" help:"Send at most this many records a second."`
	Concurrency     int           `group:"Run" placeholder:"N" help:"Batches under way at once for each index (4)."`
	BatchSize       int           `group:"Run" placeholder:"N" help:"Records in a batch (2000)."`
	RetryFor        time.Duration `group:"Run" default:"2m" help:"How long to keep trying a record while the engine is away."`
	SkipUnavailable bool          `group:"Run" help:"Set aside the records of an index that is closed, blocked or red, as unfinished, and finish the rest."`
}

type addressFlags struct {
	Index        string   `placeholder:"NAME" help:"Index, alias or data stream for new IDs. May hold {field} and {field:yyyy.MM.dd}, in UTC."`
	IDField      []string `name:"id-field" xor:"id" placeholder:"FIELD" help:"Dotted path of the field that holds the ID, or several that do together."`
	IDHash       []string `name:"id-hash" xor:"id" placeholder:"FIELD" help:"Make the ID a hash of these fields. FIELD? is optional. By default a record with no ID gets the hash that its scope has."`
	IDHashRecord bool     `name:"id-hash-record" xor:"id" help:"Make the ID a hash of the whole record."`
	RoutingField string   `placeholder:"FIELD" help:"Field that holds the routing."`
	VersionField string   `placeholder:"FIELD" help:"Field that holds a whole number or a timestamp. The record with the highest stands, in whatever order they come."`
	Pipeline     string   `placeholder:"NAME" help:"Ingest pipeline to run."`
	DateFormat   string   `placeholder:"PATTERN" help:"Form of the dates, if they could be read in several ways: epoch_second, or a pattern like dd/MM/yyyy."`
	DropField    []string `placeholder:"FIELD" help:"Leave these fields out of the stored documents. IDs do not change."`
}

type inputFlags struct {
	Format         string   `enum:"auto,json,ndjson,hits,bulk,csv,tsv" default:"auto" help:"One of ${enum}."`
	Encoding       string   `placeholder:"NAME" help:"Encoding of a file that is not UTF-8 and has no byte-order mark, such as windows-1252."`
	RecordsAt      string   `placeholder:"FIELD" help:"JSON: dotted path of the array that holds the records."`
	Delimiter      string   `placeholder:"CHAR" help:"CSV: the character between cells."`
	Quoting        string   `enum:"auto,csv,none" default:"auto" help:"CSV: csv if cells may be quoted, none if a quote is plain text, as in many TSV files."`
	HeaderLine     int      `placeholder:"N" help:"CSV: the line that holds the header."`
	Columns        []string `placeholder:"NAME" help:"CSV: the names of the columns, for a file with no header."`
	ShortRows      bool     `help:"CSV: accept rows that leave out their last cells."`
	MaxRecordBytes int      `default:"16777216" help:"Reject a larger record."`
	AsWritten      bool     `help:"Take what looks damaged as it is: IDs such as 7.0 or NaN, rows of totals, NULL cells, a partial search reply, a value that its type would cut."`
}

func (c *importCommand) config(env *environment) importer.Config {
	config := importer.Config{
		Files: c.Files, Stdin: env.stdin, Input: importer.Input(c.Input), Address: importer.Address(c.Address),
		Connect: env.openRegistry, Guard: c.Guard.config(c.RetryFor),
		OnDuplicate: c.OnDuplicate, Mapping: c.Mapping, MaxNewIndices: c.MaxNewIndices, SkipUnavailable: c.SkipUnavailable,
		Results: c.Results, Rejects: c.Rejects, MaxRejects: c.MaxRejects,
		Checkpoint: c.Checkpoint, CheckpointEvery: c.CheckpointEvery, DryRun: c.DryRun, Rate: c.Rate,
	}
	config.Guard.Concurrency, config.Guard.BatchSize = c.Concurrency, c.BatchSize
	if len(c.Files) == 0 {
		config.Files = []string{importer.Stdin}
	}
	return config
}

// limitImportMemory makes the collector work harder where the heap would otherwise double. A run holds a few
// copies of its largest records, so the limit follows theirs.
func limitImportMemory(maxRecordBytes int) {
	const least, copies = 300 << 20, 16
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(least, copies*int64(maxRecordBytes)))
	}
}

func (c *importCommand) Run(ctx context.Context, env *environment) error {
	limitImportMemory(c.Input.MaxRecordBytes)
	display := &importDisplay{console: env.console}
	config := c.config(env)
	config.Notify, config.Progress = display.notify, display.progress
	run, err := importer.Open(ctx, config)
	if err != nil {
		return err
	}
	began := time.Now()
	summary, err := run.Run(ctx)
	display.clear()
	_, unfinished := errors.AsType[importer.Unfinished](err)
	switch {
	case unfinished:
		err = exit{exitUnfinished, err}
	case err == nil && summary.Rejected+summary.PartialInputs > 0:
		err = exit{code: exitFindings}
	case exitCode(err) == exitSetUp && summary.Read == 0:
		return err
	}
	if printErr := display.summarise(summary, time.Since(began)); printErr != nil {
		return printErr
	}
	return err
}
