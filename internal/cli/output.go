package cli

import "github.com/createonce/createonce/internal/outfile"

// output is a file of findings.
type output struct{ *outfile.File }

func sameFile(a, b string) bool { return outfile.Same(a, b) }

// openOutput appends to the file.
func openOutput(path string, keep int64) (*output, error) {
	file, err := outfile.Open(path, keep)
	return &output{file}, err
}

func (o *output) close() error { return o.Close() }
