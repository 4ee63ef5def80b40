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

	"github.com/createonce/createonce/internal/records"
)

const checkpointFormat = 1

// checkpoint says that the first Counts.Read records are finished. It is a stored format.
type checkpoint struct {
	Format       int               `json:"createonce_checkpoint"`
	Inputs       []fingerprint     `json:"inputs"`
	Settings     map[string]string `json:"settings"` // those that are set, so that a new flag changes nothing
	Counts       Counts            `json:"counts"`
	Checksum     uint32            `json:"checksum"` // of the finished records' text
	ResultsBytes int64             `json:"results_bytes"`
	Rejects      []rejectsFile     `json:"rejects,omitempty"`
}

type fingerprint struct {
	Path     string `json:"path"`
	Bytes    int64  `json:"bytes"`
	Modified int64  `json:"modified_ns"`
}

type rejectsFile struct {
	Format records.Format `json:"format"` // empty while the file is
	Header string         `json:"header,omitempty"`
	Bytes  int64          `json:"bytes"`
}

func (f rejectsFile) accepts(p records.Preamble) bool {
	// Damaged JSON before the first valid record is of no one shape.
	anyJSON := f.Format == records.Auto || p.Format == records.Auto
	return f.Format == "" || f.Header == p.Text && (f.Format == p.Format || anyJSON)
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
	case saved.Counts.Read == 0:
		return fresh, nil // it vouches for nothing, so the flags may have been corrected
	case !slices.Equal(saved.Inputs, fresh.Inputs):
		return fresh, errInputChanged
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(saved.Settings)), slices.Sorted(maps.Keys(fresh.Settings))) {
		if saved.Settings[name] != fresh.Settings[name] {
			return fresh, fmt.Errorf("the checkpoint was made with %s %q, not %q; delete it to start over", name, saved.Settings[name], fresh.Settings[name])
		}
	}
	return saved, nil
}

var errInputChanged = errors.New("the input has changed since the checkpoint was made; delete the checkpoint to start over, which is safe")

// settings are what decides which records there are and what becomes of them.
func (c Config) settings(registryIdentity string) map[string]string {
	a, in := c.Address, c.Input
	settings := map[string]string{
		"registry": registryIdentity, "--on-duplicate": c.OnDuplicate, "--results": c.Results, "--rejects": c.Rejects,
		"--index": a.Index, "--id-field": strings.Join(a.IDField, ","), "--id-hash": strings.Join(a.IDHash, ","),
		"--id-hash-record": unlessZero(a.IDHashRecord), "--routing-field": a.RoutingField, "--pipeline": a.Pipeline, "--date-format": a.DateFormat,
		"--format": in.Format, "--encoding": in.Encoding, "--records-at": in.RecordsAt, "--delimiter": in.Delimiter,
		"--quoting": in.Quoting, "--header-line": unlessZero(in.HeaderLine), "--short-rows": unlessZero(in.ShortRows),
		"--version-field": a.VersionField, "--columns": strings.Join(in.Columns, ","), "--drop-field": strings.Join(a.DropField, ","),
		"--resolve-pipelines": unlessZero(a.ResolvePipelines),
	}
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	return settings
}

func unlessZero[T int | bool](value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprint(value)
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
