package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
)

// findingsFile is the file that --findings names. A nil one discards what it is given.
type findingsFile struct {
	file   *os.File
	buffer *bufio.Writer
}

func createFindings(path string) (*findingsFile, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("--findings: %w", err)
	}
	return &findingsFile{file, bufio.NewWriter(file)}, nil
}

func writeFinding[T any](f *findingsFile, line T) error {
	if f == nil {
		return nil
	}
	return writeJSON(f.buffer, line)
}

// closeAfter closes the file, and returns the error of the run if it had one.
func (f *findingsFile) closeAfter(runErr error) error {
	if f == nil {
		return runErr
	}
	closeErr := errors.Join(f.buffer.Flush(), f.file.Close())
	if runErr != nil {
		return runErr
	}
	return closeErr
}
