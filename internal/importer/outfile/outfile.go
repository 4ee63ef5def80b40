// Package outfile writes the files that commands leave behind.
package outfile

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a buffered file that can be taken up again where a checkpoint left it.
type File struct {
	*bufio.Writer
	file *os.File
	keep int64
	// isStandard means that it is the program's standard output or error, which is never cut or closed.
	isStandard bool
}

// Same reports whether two paths name one regular file, or would once it exists.
func Same(a, b string) bool {
	if infoA, err := os.Stat(a); err == nil {
		infoB, err := os.Stat(b)
		return err == nil && infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
	}
	absoluteA, errA := filepath.Abs(a)
	absoluteB, errB := filepath.Abs(b)
	return a != "" && errA == nil && errB == nil && absoluteA == absoluteB
}

// HoldsData reports whether a path names a regular file with content, other than the program's own standard output or error.
func HoldsData(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0 && standardFile(info) == nil
}

func standardFile(info fs.FileInfo) *os.File {
	for _, standard := range []*os.File{os.Stdout, os.Stderr} {
		standardInfo, _ := standard.Stat()
		if os.SameFile(info, standardInfo) {
			return standard
		}
	}
	return nil
}

// Open leaves what the file holds until Cut is called.
func Open(path string, keep int64) (*File, error) {
	info, err := os.Stat(path)
	if standard := standardFile(info); standard != nil {
		return &File{Writer: bufio.NewWriter(standard), file: standard, isStandard: true}, nil
	}
	if keep > 0 && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() < keep) {
		return nil, fmt.Errorf("%s has lost lines that the checkpoint counts on; delete the checkpoint to start over", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	return &File{Writer: bufio.NewWriter(file), file: file, keep: keep}, err
}

// Cut drops all but the bytes to keep.
func (o *File) Cut() error {
	info, err := o.file.Stat()
	if err != nil || !o.canCut(info) {
		return err
	}
	return os.Truncate(o.file.Name(), o.keep)
}

func (o *File) canCut(info fs.FileInfo) bool { return info.Mode().IsRegular() && !o.isStandard }

// Sync puts what was written on disk, and returns the size of a file that can be cut.
func (o *File) Sync() (size int64, err error) {
	if err := o.Flush(); err != nil {
		return 0, err
	}
	info, err := o.file.Stat()
	if err != nil || !o.canCut(info) {
		return 0, err
	}
	return info.Size(), o.file.Sync()
}

// Close flushes and closes the file.
func (o *File) Close() error {
	if o.isStandard {
		return o.Flush()
	}
	return errors.Join(o.Flush(), o.file.Close())
}
