package cli

import (
	"fmt"

	"github.com/createonce/createonce/internal/importer/outfile"
)

// findingsFile is the file that --findings names. A nil one discards what it is given.
type findingsFile struct{ *outfile.File }

func createFindings(path string) (*findingsFile, error) {
	if path == "" {
		return nil, nil
	}
	file, err := outfile.Open(path, 0)
	if err == nil {
		err = file.Cut()
	}
	if err != nil {
		return nil, fmt.Errorf("--findings: %w", err)
	}
	return &findingsFile{file}, nil
}

func writeFinding[T any](f *findingsFile, line T) error {
	if f == nil {
		return nil
	}
	return writeJSON(f.File, line)
}

// closeAfter closes the file, and returns the error of the run if it had one.
func (f *findingsFile) closeAfter(runErr error) error {
	if f == nil {
		return runErr
	}
	closeErr := f.Close()
	if runErr != nil {
		return runErr
	}
	return closeErr
}
