package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/internal/words"
	"github.com/createonce/createonce/upkeep"
)

type scanCommand struct {
	Indices    []string  `required:"" placeholder:"PATTERN" help:"Indices, aliases or data streams to read; * is a wildcard."`
	Key        []string  `placeholder:"FIELD" help:"Compare documents by these fields together, instead of by ID."`
	Findings   string    `placeholder:"FILE" help:"Write one JSON line for each ID or key that has several documents."`
	SkipClosed bool      `help:"Pass over closed indices."`
	Role       roleFlags `embed:""`
}

type roleFlags struct {
	TrustRole bool `help:"Go on although the role is granted only part of a pattern, because you know that it sees every index that exists."`
}

type scanLine struct {
	ID     string            `json:"id,omitempty"`
	Key    string            `json:"key,omitempty"`
	Count  int64             `json:"count"`
	Copies []upkeep.Document `json:"copies"`
}

func (c *scanCommand) Run(ctx context.Context, env *environment, parsed *kong.Context) error {
	client, err := env.client()
	if err != nil {
		return err
	}
	file, err := createFindings(c.Findings)
	if err != nil {
		return err
	}
	bar := env.newProgress(1, false)
	scanned, err := upkeep.Scan(ctx, client, upkeep.ScanOptions{
		Indices: c.Indices, Key: c.Key, SkipClosed: c.SkipClosed, TrustRole: c.Role.TrustRole,
		OnProgress: func(done, total int64, sorting bool) {
			verb := "read"
			if sorting {
				verb = "compared"
			}
			bar.show(done, total, func() string { return fmt.Sprintf("%s %d of %d documents", verb, done, total) })
		},
		OnWarning: func(text string) {
			bar.clear()
			env.notef("warning: %s", text)
		},
		OnDuplicate: func(copies upkeep.Copies) error { return writeFinding(file, c.line(copies)) },
	})
	bar.clear()
	if err := file.closeAfter(err); err != nil {
		return err
	}
	next := c.nextCommand(env, parsed)
	switch {
	case len(c.Key) > 0:
		next += " --id-hash " + shellWord(strings.Join(c.Key, ","))
	case scanned.Unrelated != nil && scope.Unrelated(*scanned.Unrelated).OfOneSeries():
		next += " --confirm"
	case scanned.Unrelated != nil:
		next += " --each-series"
	}
	if err := c.print(env.console, scanned, next); err != nil {
		return err
	}
	if scanned.Duplicates > 0 {
		return exit{code: exitFindings}
	}
	return nil
}

func (c *scanCommand) line(copies upkeep.Copies) scanLine {
	if len(c.Key) > 0 {
		return scanLine{Key: copies.Key, Count: copies.Count, Copies: copies.First}
	}
	return scanLine{ID: copies.Key, Count: copies.Count, Copies: copies.First}
}

func (c *scanCommand) print(out console, scanned upkeep.ScanReport, next string) error {
	lines := []string{c.headline(scanned)}
	for _, pair := range scanned.Pairs {
		where := pair.Indices[0] + " and " + pair.Indices[1]
		if pair.Indices[0] == pair.Indices[1] {
			where = "within " + pair.Indices[0]
		}
		examples := make([]string, len(pair.Examples))
		for i, example := range pair.Examples {
			examples[i] = fmt.Sprintf("%.80q", example)
		}
		lines = append(lines, fmt.Sprintf("%10d  %s, such as %s", pair.Duplicates, where, strings.Join(examples, ", ")))
	}
	for _, line := range append(lines, "", c.advice(scanned)) {
		if err := out.detail(line); err != nil {
			return err
		}
	}
	return result(out, struct {
		upkeep.ScanReport
		Next string `json:"next"`
	}{scanned, next}, "  "+next)
}

func (c *scanCommand) headline(scanned upkeep.ScanReport) string {
	noun := "ID"
	if len(c.Key) > 0 {
		noun = "key"
	}
	found := fmt.Sprintf("%s several documents, which makes %d too many", words.Counted(scanned.Duplicates, noun+" has", noun+"s have"), scanned.Surplus)
	switch {
	case scanned.Duplicates == 0:
		found = "no duplicate " + noun + "s"
	case scanned.Unrelated != nil:
		found = scope.Unrelated(*scanned.Unrelated).String()
	}
	return fmt.Sprintf("read %s in %s: %s", words.Counted(scanned.Documents, "document", "documents"), words.Counted(scanned.Indices, "index", "indices"), found)
}

func (c *scanCommand) advice(scanned upkeep.ScanReport) string {
	switch {
	case len(c.Key) > 0 && scanned.Duplicates > 0:
		return "To store each new key once, and to let repair --key remove these, set up a registry that derives the ID from it:"
	case len(c.Key) > 0:
		return "To store each new key once, set up a registry that derives the ID from it:"
	case scanned.Unrelated != nil && scope.Unrelated(*scanned.Unrelated).OfOneSeries():
		return "Such indices are best left uncovered. Only if their documents are duplicates, set up a registry:"
	case scanned.Unrelated != nil:
		return "Those are probably no duplicates. To give each series of indices its own IDs, set up a registry:"
	case scanned.Duplicates > 0:
		return "To stop new duplicates, and to let repair remove these, set up a registry:"
	default:
		return "Generated IDs never repeat, so for those try --key. To keep IDs unique, set up a registry:"
	}
}
