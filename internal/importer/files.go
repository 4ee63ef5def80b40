package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/createonce/createonce/internal/fault"
)

type inputFile struct {
	name string
	info fs.FileInfo // nil for a standard input that is not a file

	// A companion holds no records. It is part of what a dump says about the index of another file.
	isCompanion bool
	dumped      description
}

func (f inputFile) isRegular() bool { return f.info != nil && f.info.Mode().IsRegular() }

func (f inputFile) label() string {
	if f.name == Stdin {
		return "standard input"
	}
	return f.name
}

// listFiles puts the files of each folder in its place.
func listFiles(config Config) (files []inputFile, err error) {
	for _, name := range config.Files {
		info, err := stat(name, config.Stdin)
		if err != nil {
			return nil, err
		}
		found := []inputFile{{name: name, info: info}}
		if info != nil && info.IsDir() {
			found, err = listFolder(name, config.Results, config.Rejects, config.Checkpoint)
		}
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, markCompanions(files)
}

func stat(name string, stdin io.Reader) (fs.FileInfo, error) {
	if name != Stdin {
		return os.Stat(name)
	}
	file, isFile := stdin.(*os.File)
	if !isFile {
		return nil, nil
	}
	if term.IsTerminal(int(file.Fd())) {
		return nil, errors.New("name a file to import, or pipe one to standard input")
	}
	return file.Stat()
}

// listFolder returns the files in and below a folder, by name, without the hidden ones.
func listFolder(folder string, outputs ...string) (files []inputFile, err error) {
	// With a separator at its end, a link to a folder is followed.
	root := filepath.Clean(folder) + string(filepath.Separator)
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if path != root && strings.HasPrefix(entry.Name(), ".") {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return checkHoldsNone(info, outputs)
		case info.IsDir():
			return fmt.Errorf("%s is a link to a folder, which is followed only if you name it", path)
		case info.Mode().IsRegular():
			files = append(files, inputFile{name: path, info: info})
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %s holds no file", folder)
	}
	return files, err
}

func checkHoldsNone(folder fs.FileInfo, outputs []string) error {
	for _, output := range outputs {
		parent, err := os.Stat(filepath.Dir(output))
		if output != "" && err == nil && os.SameFile(parent, folder) {
			return fmt.Errorf("%s is in a folder that is imported, so the next run would read it; put it elsewhere", output)
		}
	}
	return nil
}

// totalBytes is zero if the size of a file is not known.
func totalBytes(files []inputFile) (total int64) {
	for _, file := range files {
		if !file.isRegular() {
			return 0
		}
		if !file.isCompanion {
			total += file.info.Size()
		}
	}
	return total
}

// interruptible makes a read of a pipe, which can wait for ever, end with ctx.
// It takes from the pipe only what it is asked for, so that it holds nothing back when ctx ends.
type interruptible struct {
	ctx    context.Context
	source io.Reader
	buffer []byte // a read that was given up may still fill it
	ended  bool
}

// signalSkew is how far apart a signal and what it causes in the pipe can arrive.
const signalSkew = 100 * time.Millisecond

func (r *interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	if len(r.buffer) < len(p) {
		r.buffer = make([]byte, len(p))
	}
	var (
		n    int
		err  error
		done = make(chan struct{})
	)
	go func(buffer []byte) {
		defer close(done)
		n, err = r.source.Read(buffer)
	}(r.buffer[:len(p)])
	select {
	case <-done:
	case <-r.ctx.Done():
		select {
		case <-done:
		case <-time.After(signalSkew): // a read may have just taken something
			return 0, r.ctx.Err()
		}
	}
	// Ctrl-C ends the writer too, perhaps in the middle of a row, and perhaps before this process hears it.
	if errors.Is(err, io.EOF) && !r.ended {
		r.ended = true
		if fault.Sleep(r.ctx, signalSkew) != nil {
			err = r.ctx.Err()
		}
	}
	return copy(p, r.buffer[:n]), err
}

// cancellable makes the reading of a file end with ctx, even in a long stretch that holds no record.
type cancellable struct {
	ctx    context.Context
	source io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.source.Read(p)
}

type countingReader struct {
	source io.Reader
	count  *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.count.Add(int64(n))
	return n, err
}
