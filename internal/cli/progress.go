package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress shows a bar with rate and time left on a terminal, and elsewhere a line now and then.
type progress struct {
	console  console
	bar      *progressbar.ProgressBar // nil unless standard error is a terminal
	lastLine time.Time
}

const (
	redrawEvery = 200 * time.Millisecond
	lineEvery   = 10 * time.Second
)

// newProgress starts a display. A total below one means that it is not known.
func (c console) newProgress(total int64, inBytes bool) *progress {
	p := &progress{console: c, lastLine: time.Now()}
	if file, ok := c.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		if total < 1 {
			total = -1
		}
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(file), progressbar.OptionShowBytes(inBytes), progressbar.OptionSetWidth(20),
			progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	return p
}

// show reports that done of total is reached. status is called only when something is drawn.
func (p *progress) show(done, total int64, status func() string) {
	every := lineEvery
	if p.bar != nil {
		every = redrawEvery
	}
	if time.Since(p.lastLine) < every {
		return
	}
	p.lastLine = time.Now()
	switch {
	case p.bar != nil:
		if total > 0 {
			p.bar.ChangeMax64(max(total, done+1))
		}
		p.bar.Describe(status())
		_ = p.bar.Set64(done)
	case total > 0:
		p.console.notef("%d%%: %s", min(100*done/total, 100), status())
	default:
		p.console.notef("%s", status())
	}
}

// counting returns a callback that shows how many of some things have been read.
func (p *progress) counting(things string) func(read, total int64) {
	return func(read, total int64) {
		p.show(read, total, func() string { return fmt.Sprintf("%d of %d %s", read, total, things) })
	}
}

// clear takes the bar off the line, for a message or for good.
func (p *progress) clear() {
	if p.bar != nil {
		_, _ = fmt.Fprint(p.console.stderr, "\r\x1b[K")
	}
}
