package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"github.com/createonce/createonce/internal/importer/records"
)

// checkpointFormat 1 lacks the numbers of the rejects files.
const checkpointFormat = 2

// checkpoint says that the first Counts.Read records are finished. It is a stored format.
type checkpoint struct {
	Format       int               `json:"createonce_checkpoint"`
	Inputs       []fingerprint     `json:"inputs"`
	Settings     map[string]string `json:"settings"` // a missing one is empty, so that a new flag changes nothing
	Counts       Counts            `json:"counts"`
	Checksum     uint32            `json:"checksum"` // of the finished records' text
	ResultsBytes int64             `json:"results_bytes"`
	Rejects      []*rejectsFile    `json:"rejects,omitempty"`
}

type fingerprint struct {
	Path     string `json:"path"`
	Bytes    int64  `json:"bytes"`
	Modified int64  `json:"modified_ns"`
}

func loadCheckpoint(c Config, files []inputFile, registryIdentity string) (checkpoint, error) {
	fresh := checkpoint{Format: checkpointFormat, Settings: c.settings(registryIdentity)}
	for _, file := range files {
		path, err := filepath.Abs(file.name)
		if err != nil {
			return fresh, err
		}
		if !file.isRegular() {
			return fresh, fmt.Errorf("--checkpoint needs files: %s cannot be read again", file.name)
		}
		fresh.Inputs = append(fresh.Inputs, fingerprint{path, file.info.Size(), file.info.ModTime().UnixNano()})
	}
	text, err := os.ReadFile(c.Checkpoint)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return fresh, nil
	}
	if err != nil {
		return fresh, err
	}
	var saved checkpoint
	err = json.Unmarshal(text, &saved)
	switch {
	case saved.Format > checkpointFormat:
		return fresh, fmt.Errorf("checkpoint %s has format %d, which needs a newer createonce", c.Checkpoint, saved.Format)
	case err != nil || saved.Format < 1:
		return fresh, fmt.Errorf("%s is not a checkpoint; name another file", c.Checkpoint)
	}
	err = saved.checkSameJob(fresh)
	switch {
	case err != nil && saved.Counts.Read == 0:
		return fresh, nil // it vouches for nothing, so the flags may have been corrected
	case err != nil:
		return fresh, err
	}
	saved.Settings = fresh.Settings
	saved.upgrade()
	return saved, nil
}

func (c checkpoint) checkSameJob(fresh checkpoint) error {
	if !slices.Equal(c.Inputs, fresh.Inputs) {
		return errInputChanged
	}
	for _, name := range slices.Sorted(maps.Keys(fresh.Settings)) {
		if c.Settings[name] != fresh.Settings[name] {
			return fmt.Errorf("the checkpoint was made with %s %q, not %q; delete it to start over", name, c.Settings[name], fresh.Settings[name])
		}
	}
	return nil
}

func (c *checkpoint) upgrade() {
	if c.Format == 1 {
		for i, file := range c.Rejects {
			file.Number = i + 1
		}
		c.Rejects = slices.DeleteFunc(c.Rejects, func(file *rejectsFile) bool { return file.Format == "" }) // it was still empty
	}
	c.Format = checkpointFormat
}

var errInputChanged = errors.New("the input has changed since the checkpoint was made; delete the checkpoint to start over, which is safe")

// settings are what decides which records there are and what becomes of them. They leave out --encoding, --header-line
// and --as-written, which a stopped run asks for: the checksum shows whether those change the finished records.
func (c Config) settings(registryIdentity string) map[string]string {
	a, in := c.Address, c.Input
	onDuplicate := c.OnDuplicate
	if onDuplicate != verify && onDuplicate != replace && onDuplicate != merge {
		onDuplicate = skip // as format 1 calls the default
	}
	return map[string]string{
		"registry": registryIdentity, "--on-duplicate": onDuplicate, "--results": c.Results, "--rejects": c.Rejects,
		"--index": a.Index, "--id-field": strings.Join(a.IDField, ","), "--id-hash": strings.Join(a.IDHash, ","),
		"--id-hash-record": ifSet(a.IDHashRecord), "--routing-field": a.RoutingField, "--pipeline": a.Pipeline, "--date-format": a.DateFormat,
		"--format": in.Format, "--records-at": in.RecordsAt, "--delimiter": in.Delimiter,
		"--quoting": in.Quoting, "--short-rows": ifSet(in.ShortRows),
		"--version-field": a.VersionField, "--columns": strings.Join(in.Columns, ","), "--drop-field": strings.Join(a.DropField, ","),
	}
}

func ifSet(flag bool) string {
	if flag {
		return "true"
	}
	return ""
}

func (c checkpoint) write(path string) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return atomic.WriteFile(path, bytes.NewReader(append(text, '\n')))
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksummer adds texts to a checksum, through a buffer that saves an allocation for each.
type checksummer struct{ buffer []byte }

func (c *checksummer) add(sum uint32, text string) uint32 {
	c.buffer = append(c.buffer[:0], text...)
	return crc32.Update(sum, castagnoli, c.buffer)
}

// resumption passes over the finished records, and checks that they are the ones that were finished.
type resumption struct {
	left      int64
	sum, want uint32
	summer    checksummer
}

func (c checkpoint) newResumption() *resumption {
	return &resumption{left: c.Counts.Read, want: c.Checksum}
}

func (r *resumption) skip(record *records.Record) (bool, error) {
	if r.left == 0 {
		return false, nil
	}
	r.left--
	r.sum = r.summer.add(r.sum, record.Text)
	if r.left == 0 && r.sum != r.want {
		return true, errInputChanged
	}
	return true, nil
}

// end returns the error for the end of the input: errInputEnded, unless it came too soon.
func (r *resumption) end() error {
	if r.left > 0 {
		return errInputChanged
	}
	return errInputEnded
}
