package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/importer"
)

// importDisplay prints what a run of import has to say.
type importDisplay struct {
	console console
	bar     *progress // nil until there is progress
}

func (d *importDisplay) notify(text string) {
	d.clear()
	d.console.notef("%s", text)
}

func (d *importDisplay) progress(p importer.Progress) {
	if d.bar == nil {
		d.bar = d.console.newProgress(p.TotalBytes, true)
	}
	d.bar.show(p.ReadBytes, p.TotalBytes, func() string { return fmt.Sprintf("%d records", p.Records) })
}

func (d *importDisplay) clear() {
	if d.bar != nil {
		d.bar.clear()
	}
}

// summarise keeps standard output to one line, for programs that read it.
func (d *importDisplay) summarise(s importer.Summary, took time.Duration) error {
	text := fmt.Sprintf("read %d: created %d, located %d, replaced %d, rejected %d, unfinished %d",
		s.Read, s.Created, s.Located, s.Replaced, s.Rejected, s.Unfinished)
	if s.Unchanged > 0 {
		text += fmt.Sprintf(", unchanged %d", s.Unchanged)
	}
	if s.Deleted+s.NotFound+s.Stale > 0 {
		text += fmt.Sprintf(", deleted %d, not found %d, stale %d", s.Deleted, s.NotFound, s.Stale)
	}
	text += fmt.Sprintf(", in %v", took.Round(time.Millisecond))
	if s.DryRun {
		text = fmt.Sprintf("dry run: read %d: %d would be sent, rejected %d", s.Read, s.Unfinished, s.Rejected)
	}
	if d.console.json {
		return result(d.console, s, text)
	}
	d.preview(s)
	err := result(d.console, s, text)
	d.details(s.Details)
	return err
}

func (d *importDisplay) preview(s importer.Summary) {
	for _, record := range s.Sample {
		place := fmt.Sprintf("ID %q in index %q", record.ID, record.Index)
		if record.Routing != "" {
			place += fmt.Sprintf(" with routing %q", record.Routing)
		}
		body := "delete"
		if len(record.Body) > 0 {
			body = gjson.GetBytes(record.Body, "@ugly").Raw
		}
		d.console.notef("%s: %.300s", place, body)
	}
	for _, index := range slices.Sorted(maps.Keys(s.Indices)) {
		d.console.notef("%d for index %q", s.Indices[index], index)
	}
}

func (d *importDisplay) details(details importer.Details) {
	var parts []string
	add := func(count int64, text string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, text))
		}
	}
	add(details.Repeated, "repeated an ID within this run")
	add(details.Elsewhere, "located in another index")
	add(details.Uncompared, "not compared with the stored document")
	add(details.Moved, "moved from another index or routing")
	add(details.SetAside, "set aside")
	if parts != nil {
		d.console.notef("of those: %s", strings.Join(parts, ", "))
	}
}
