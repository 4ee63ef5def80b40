package importer

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
)

// messages passes notices and progress to the user, one at a time, and counts those that repeat.
type messages struct {
	notify   func(string)
	progress func(Progress)

	mu     sync.Mutex
	kinds  []*messageKind // in order of appearance
	byText map[string]*messageKind
}

type messageKind struct {
	example string
	count   int
}

const (
	shownOfAKind = 5
	mostKinds    = 100
)

func newMessages(config Config) *messages {
	return &messages{notify: config.Notify, progress: config.Progress, byText: map[string]*messageKind{}}
}

func (m *messages) say(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notify(text)
}

// logger passes the guard's warnings on as notices.
func (m *messages) logger() *slog.Logger {
	withoutTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	return slog.New(slog.NewTextHandler(m, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime}))
}

// Write takes one line of the logger's.
func (m *messages) Write(line []byte) (int, error) {
	m.sayOfKind("", strings.TrimSpace(string(line)))
	return len(line), nil
}

func (m *messages) show(progress Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress(progress)
}

// particulars are the quotations and numbers in which messages of one kind differ.
var particulars = regexp.MustCompile(`"(\\.|[^"\\])*"?|\B'[^']*'?|\d+`)

// sayOfKind says text after its place in the input, unless several like it have been said.
func (m *messages) sayOfKind(place, text string) {
	key, example := particulars.ReplaceAllString(text, ""), "like: "+text
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byText[key] == nil && len(m.kinds) >= mostKinds {
		key, example = "", "of other kinds"
	}
	kind := m.byText[key]
	if kind == nil {
		kind = &messageKind{example: example}
		m.byText[key] = kind
		m.kinds = append(m.kinds, kind)
	}
	kind.count++
	if kind.count <= shownOfAKind {
		m.notify(place + text)
	}
}

// sayCounts tells of the messages that were not shown.
func (m *messages) sayCounts() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, kind := range m.kinds {
		if kind.count > shownOfAKind {
			m.notify(fmt.Sprintf("%d more %s", kind.count-shownOfAKind, kind.example))
		}
	}
}
