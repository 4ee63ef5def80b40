// Package spill sorts more records than fit in memory.
package spill

import (
	"bufio"
	"bytes"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// Sorter sorts byte strings within a budget of bytes, and keeps the rest in one temporary file.
type Sorter struct {
	budget  int
	data    []byte
	spans   []span // of the records in data
	file    *os.File
	runEnds []int64 // the file is a series of sorted runs
}

type span struct{ from, to uint32 }

const spanBytes = 8

// NewSorter returns a sorter that holds about budget bytes of records at a time. Close it after use.
func NewSorter(budget int) *Sorter {
	return &Sorter{budget: budget, data: make([]byte, 0, budget)}
}

// Add copies a record.
func (s *Sorter) Add(record []byte) error {
	if len(s.data)+len(record)+spanBytes*len(s.spans) > s.budget {
		if err := s.writeRun(); err != nil {
			return err
		}
	}
	from := len(s.data)
	s.data = append(s.data, record...)
	s.spans = append(s.spans, span{uint32(from), uint32(len(s.data))})
	return nil
}

func (s *Sorter) record(at span) []byte { return s.data[at.from:at.to] }

func (s *Sorter) sort() {
	slices.SortFunc(s.spans, func(a, b span) int { return bytes.Compare(s.record(a), s.record(b)) })
}

func (s *Sorter) writeRun() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "createonce-")
		if err != nil {
			return diskError(err)
		}
		// Where an open file can lose its name, even a killed process leaves nothing behind.
		_ = os.Remove(s.file.Name())
	}
	s.sort()
	// A failed write sticks to the writer, so Flush reports it.
	out := bufio.NewWriterSize(s.file, 64<<10)
	for _, at := range s.spans {
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(at.to-at.from)))
		_, _ = out.Write(s.record(at))
	}
	if err := out.Flush(); err != nil {
		return diskError(err)
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.runEnds = append(s.runEnds, end)
	s.data, s.spans = s.data[:0], s.spans[:0]
	return diskError(err)
}

// Each ends the adding, and hands over the records in order. A record is valid only during its call.
func (s *Sorter) Each(each func(record []byte) error) error {
	if s.file != nil {
		return s.merge(each)
	}
	s.sort()
	for _, at := range s.spans {
		if err := each(s.record(at)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sorter) merge(each func(record []byte) error) error {
	if err := s.writeRun(); err != nil {
		return err
	}
	s.data, s.spans = nil, nil // the runs' buffers take over the budget
	var open runs
	start := int64(0)
	for _, end := range s.runEnds {
		r := &run{in: bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), min(64<<10, s.budget/len(s.runEnds)))}
		start = end
		more, err := r.advance()
		if err != nil {
			return err
		}
		if more {
			heap.Push(&open, r)
		}
	}
	for len(open) > 0 {
		if err := each(open[0].head); err != nil {
			return err
		}
		more, err := open[0].advance()
		switch {
		case err != nil:
			return err
		case more:
			heap.Fix(&open, 0)
		default:
			heap.Pop(&open)
		}
	}
	return nil
}

// Close removes the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

func diskError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("use the temporary folder, which TMPDIR chooses: %w", err)
}

type run struct {
	in   *bufio.Reader
	head []byte
}

func (r *run) advance() (more bool, _ error) {
	size, err := binary.ReadUvarint(r.in)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	if err != nil {
		return false, diskError(err)
	}
	r.head = slices.Grow(r.head[:0], int(size))[:size]
	_, err = io.ReadFull(r.in, r.head)
	return true, diskError(err)
}

// runs is a heap, with the least head first.
type runs []*run

func (h runs) Len() int           { return len(h) }
func (h runs) Less(i, j int) bool { return bytes.Compare(h[i].head, h[j].head) < 0 }
func (h runs) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)        { *h = append(*h, r.(*run)) }

func (h *runs) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
