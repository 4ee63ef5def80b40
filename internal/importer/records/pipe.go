package records

import (
	"bufio"
	"time"
)

// pipeWait is how long a pipe is given to supply what would help to read a record, but is not part of it.
const pipeWait = 300 * time.Millisecond

// pipe is a source that can say whether a read would wait.
type pipe struct {
	source *bufio.Reader
	peeked chan struct{} // closed when a peek in the background has ended; nil if there is none
	err    error         // of that peek
}

func (p *pipe) Read(buffer []byte) (int, error) {
	if p.peeked != nil {
		<-p.peeked
		p.peeked = nil
	}
	if p.err != nil {
		return 0, p.err
	}
	return p.source.Read(buffer)
}

func (p *pipe) readyBy(deadline <-chan time.Time) bool {
	if p.peeked == nil {
		peeked := make(chan struct{})
		p.peeked = peeked
		go func() {
			defer close(peeked)
			_, p.err = p.source.Peek(1)
		}()
	}
	select {
	case <-p.peeked:
		return true
	case <-deadline:
		return false
	}
}

// soonAt is at, but gives up on a pipe that takes longer than pipeWait.
func (in *input) soonAt(offset int) (byte, bool) {
	if !in.isPipe || offset < len(in.unread()) {
		return in.at(offset)
	}
	source, wrapped := in.source.(*pipe)
	if !wrapped {
		source = &pipe{source: bufio.NewReader(in.source)}
		in.source = source
	}
	deadline := time.After(pipeWait)
	for offset >= len(in.unread()) {
		if in.err != nil || !source.readyBy(deadline) || !in.fill() {
			return 0, false
		}
	}
	return in.at(offset)
}
