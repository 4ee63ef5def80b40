package upkeep

// This file saves the copies that a repair deletes, and puts them back. A backup has one search hit on each line.

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/es/canonical"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// saveLosers returns once the copies are on disk. It only appends, so that a second run cannot lose the first one's copies.
func saveLosers(path string, mendings []*mending) error {
	var lines []byte
	for _, m := range mendings {
		for _, loser := range m.losers {
			source, err := es.DocumentLine(loser.Source)
			if err != nil {
				return fmt.Errorf("save the copy of %q in %q: %w", loser.id, loser.place.Index, err)
			}
			lines = es.AppendString(append(lines, `{"_index":`...), loser.place.Index)
			lines = es.AppendField(es.AppendField(lines, "_id", loser.id), "_routing", loser.place.Routing)
			lines = append(append(append(lines, `,"_source":`...), source...), "}\n"...)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("open the backup: %w", err)
	}
	if endsWithinLine(file) {
		lines = slices.Insert(lines, 0, '\n')
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Sync(), file.Close())
}

// endsWithinLine reports whether a run was killed as it wrote. It had not deleted that copy yet.
func endsWithinLine(file *os.File) bool {
	size, _ := file.Seek(0, io.SeekEnd)
	var last [1]byte
	_, err := file.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// UndoOptions say how Undo runs.
type UndoOptions struct {
	TrustRole bool // as in [registry.Spec]
	// OnLeft, if set, hears why a line of the backup was not put back.
	OnLeft func(line int, why error)
}

// UndoReport counts the lines of a backup.
type UndoReport struct {
	Restored int64 `json:"restored"`
	Present  int64 `json:"present"` // the same document was there already
	Left     int64 `json:"left"`
}

// Undo puts the copies in a backup of [Repair] back where they were, and so makes duplicates again.
// It overwrites no document and makes no index. A data stream takes a copy only in its newest index.
func Undo(ctx context.Context, r *registry.Registry, backup string, options UndoOptions) (UndoReport, error) {
	file, err := os.Open(backup)
	if err != nil {
		return UndoReport{}, public(fmt.Errorf("open the backup: %w", err))
	}
	defer file.Close()
	u := &undo{UndoOptions: options}
	u.admin, err = openWhole(ctx, r, limits{TrustRole: options.TrustRole})
	if err == nil {
		err = u.run(ctx, file)
	}
	return u.report, public(err)
}

type undo struct {
	UndoOptions
	admin  *admin
	report UndoReport
	batch  []savedCopy
	bytes  int
}

type savedCopy struct {
	es.Ref
	line   int
	source string
	space  string
	index  names.Index
}

// run goes from the last line to the first. A copy that was saved, spared and saved again is then restored as it was last.
func (u *undo) run(ctx context.Context, file *os.File) error {
	starts, err := lineStarts(file)
	if err != nil {
		return fmt.Errorf("read the backup %s: %w", file.Name(), err)
	}
	for number := len(starts) - 1; number > 0; number-- {
		line := make([]byte, starts[number]-starts[number-1])
		if _, err := file.ReadAt(line, starts[number-1]); err != nil {
			return fmt.Errorf("read the backup: %w", err)
		}
		saved, err := parseSaved(line)
		if err == nil && saved.ID != "" {
			err = u.admin.locateIndex(&saved)
		}
		if err != nil {
			u.leave(number, err)
			continue
		}
		repeats := slices.ContainsFunc(u.batch, func(other savedCopy) bool { return other.ID == saved.ID })
		if repeats || len(u.batch) == withSources || u.bytes > es.BatchBytes {
			if err := u.restoreBatch(ctx); err != nil {
				return err
			}
		}
		if saved.ID != "" {
			saved.line = number
			u.batch, u.bytes = append(u.batch, saved), u.bytes+len(line)
		}
	}
	return u.restoreBatch(ctx)
}

// lineStarts returns where each line starts, and where the last ends. It refuses a file that has text, but no saved copy.
func lineStarts(file io.Reader) ([]int64, error) {
	var (
		starts    = []int64{0}
		firstFlaw error
		isBackup  bool
	)
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if !isBackup {
			saved, flaw := parseSaved(line)
			isBackup, firstFlaw = saved.ID != "", cmp.Or(firstFlaw, flaw)
		}
		starts = append(starts, starts[len(starts)-1]+int64(len(line)))
		switch {
		case errors.Is(err, io.EOF) && !isBackup && firstFlaw != nil:
			return nil, fmt.Errorf("repair did not write it: %w", firstFlaw)
		case errors.Is(err, io.EOF):
			return starts, nil
		case err != nil:
			return nil, err
		}
	}
}

// parseSaved gives no ID for a blank line.
func parseSaved(line []byte) (savedCopy, error) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
	if len(line) == 0 {
		return savedCopy{}, nil
	}
	line, err := es.DocumentLine(line)
	if err != nil {
		return savedCopy{}, errors.New("the line is no whole JSON object")
	}
	hit := gjson.ParseBytes(line)
	saved := savedCopy{Ref: es.Ref{ID: hit.Get("_id").Str, Index: hit.Get("_index").Str, Routing: hit.Get("_routing").Str}}
	source := hit.Get("_source")
	if saved.Index == "" || es.CheckID(saved.ID) != nil || !source.IsObject() {
		return savedCopy{}, errors.New("the line is no search hit with _index, _id and _source")
	}
	saved.source = source.Raw
	return saved, nil
}

func (a *admin) locateIndex(saved *savedCopy) error {
	for space, indices := range a.spaces {
		if index := indices.Find(saved.Index); index.Exists() {
			saved.space, saved.index = space, index
			return nil
		}
	}
	return fmt.Errorf("index %q is gone, or not covered; create or cover it first", saved.Index)
}

func (u *undo) leave(line int, why error) {
	u.report.Left++
	if u.OnLeft != nil {
		u.OnLeft(line, why)
	}
}

func (u *undo) restoreBatch(ctx context.Context) error {
	missing, err := u.dropPresent(ctx, u.batch)
	if err != nil {
		return err
	}
	u.batch, u.bytes = nil, 0
	writes := make([]es.Write, len(missing))
	for i, saved := range missing {
		// The source has been through its pipeline.
		writes[i] = es.Write{
			Action: es.Create, Index: cmp.Or(saved.index.Stream, saved.Index), ID: saved.ID, Routing: saved.Routing,
			Pipeline: "_none", Body: []byte(saved.source), MustExist: saved.index.Stream == "",
		}
	}
	bySpace := map[string][]protocol.Claim{}
	for i, written := range (es.Bulk{}).SendAll(ctx, u.admin.client, writes) {
		switch saved := missing[i]; fault.Classify(written.Err) {
		case fault.OK:
			u.report.Restored++
			place := protocol.Place{Index: written.Index, Routing: saved.Routing, Stream: saved.index.Stream}
			bySpace[saved.space] = append(bySpace[saved.space], protocol.Claim{ID: saved.ID, Place: place})
		case fault.Conflict, fault.Rejected, fault.Blocked, fault.NoIndex:
			u.leave(saved.line, written.Err)
		default:
			err = cmp.Or(err, written.Err)
		}
	}
	// Most of these IDs have a claim, which stays with the copy that the repair has kept.
	for space, claims := range bySpace {
		_, _, claimErr := u.admin.in(space).adopt(ctx, claims)
		err = cmp.Or(err, claimErr)
	}
	return err
}

// dropPresent returns the copies whose places are free.
func (u *undo) dropPresent(ctx context.Context, batch []savedCopy) (missing []savedCopy, _ error) {
	lookups := make([]store.Lookup, len(batch))
	for i, saved := range batch {
		lookups[i] = store.Lookup{ID: saved.ID, Place: protocol.Place{Index: saved.Index, Routing: saved.Routing, Stream: saved.index.Stream}}
	}
	for i, found := range u.admin.store.ReadPlaces(ctx, lookups, protocol.WithSource) {
		switch saved := batch[i]; {
		case fault.Classify(found.Err).Transient():
			return nil, found.Err
		case found.Err != nil:
			u.leave(saved.line, found.Err)
		case found.Presence != protocol.Present:
			missing = append(missing, saved)
		case canonical.Equal(found.Source, saved.source):
			u.report.Present++
		case found.Index != saved.Index:
			missing = append(missing, saved) // the survivor is in a later index of the stream
		default:
			u.leave(saved.line, fmt.Errorf("index %q has another document with ID %.80q", saved.Index, saved.ID))
		}
	}
	return missing, nil
}
