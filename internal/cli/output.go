package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// output is a buffered file that can be taken up again where a checkpoint left it.
type output struct {
	*bufio.Writer
	file *os.File
}

// sameFile reports whether two paths name one regular file, or would once it exists.
func sameFile(a, b string) bool {
	if infoA, err := os.Stat(a); err == nil {
		infoB, err := os.Stat(b)
		return err == nil && infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
	}
	absoluteA, errA := filepath.Abs(a)
	absoluteB, errB := filepath.Abs(b)
	return a != "" && errA == nil && errB == nil && absoluteA == absoluteB
}

func openOutput(path string, keep int64) (*output, error) {
	if keep == 0 {
		file, err := os.Create(path)
		return &output{bufio.NewWriter(file), file}, err
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() < keep {
		return nil, fmt.Errorf("%s has lost lines that the checkpoint counts on; delete the checkpoint to start over", path)
	}
	if err := os.Truncate(path, keep); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	return &output{bufio.NewWriter(file), file}, err
}

func (o *output) sync() (size int64, err error) {
	if err := o.Flush(); err != nil {
		return 0, err
	}
	info, err := o.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, err
	}
	return info.Size(), o.file.Sync()
}

func (o *output) close() error { return errors.Join(o.Flush(), o.file.Close()) }
