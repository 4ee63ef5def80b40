package records

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	searchReply = regexp.MustCompile(`^\s*\{\s*("(_scroll|pit)_id"\s*:\s*"[^"]*"\s*,\s*)?"took"\s*:\s*\d+\s*,\s*"timed_out"`)
	hitsPath    = []string{"hits", "hits"}
)

// enterPath reads on to the array that the path names.
func (r *valueReader) enterPath() error {
	missing := lineError(r.in.line, fmt.Errorf("there is no array at --records-at %q; a file with no wrapper, such as --rejects, needs no such flag", strings.Join(r.path, ".")))
	for _, wanted := range r.path {
		if !r.expect('{') || !r.skipMembersBefore(wanted) {
			return cmp.Or(r.in.failure(), missing)
		}
	}
	r.inArray = r.expect('[')
	if !r.inArray {
		return missing
	}
	return nil
}

// skipMembersBefore reads on to the value of a key, and reports whether the object has it.
func (r *valueReader) skipMembersBefore(wanted string) bool {
	for {
		r.in.skipAny(jsonSpace + ",")
		n, _ := r.in.measure(0, new(brackets).end)
		var key string
		if json.Unmarshal(r.in.unread()[:n], &key) != nil {
			return false
		}
		r.in.skip(n)
		if !r.expect(':') {
			return false
		}
		if key == wanted {
			return true
		}
		if slices.Equal(r.path, hitsPath) {
			r.noteReplyMember(key)
		}
		if !r.discard(new(brackets)) {
			return false
		}
	}
}

// noteReplyMember looks at the value of a member of a search's reply, for signs that hits are missing.
func (r *valueReader) noteReplyMember(key string) {
	if !slices.Contains([]string{"timed_out", "terminated_early", "_shards", "total"}, key) {
		return
	}
	r.in.skipAny(jsonSpace)
	n, _ := r.in.measure(0, new(brackets).end)
	value := gjson.ParseBytes(r.in.unread()[:n])
	switch {
	case key == "total":
		r.reply.matched = max(r.reply.matched, value.Int(), value.Get("value").Int())
		r.reply.orMore = value.Get("relation").Str == "gte"
	case value.Type == gjson.True:
		r.reply.flaw = "the search has " + key + " set"
	case value.Get("failed").Int() > 0:
		r.reply.flaw = fmt.Sprintf("%d of %d shards failed", value.Get("failed").Int(), value.Get("total").Int())
	}
}

// ErrPartial ends the reply to a search that lacks some of its hits. The hits that it has are sound.
var ErrPartial = errors.New("the reply is partial")

// replyFacts is what the replies in an input say about their search.
type replyFacts struct {
	matched int64
	orMore  bool // the engine stopped counting at matched
	flaw    string
}

// checkComplete is for the end of the input, which may hold all the pages of a search.
func (f replyFacts) checkComplete(hits int64) error {
	switch {
	case f.flaw != "":
		return fmt.Errorf("%w: %s", ErrPartial, f.flaw)
	case f.orMore && hits <= f.matched:
		return fmt.Errorf("%w: it holds %d of the search's more than %d hits", ErrPartial, hits, f.matched)
	case hits < f.matched:
		return fmt.Errorf("%w: it holds %d of the search's %d hits", ErrPartial, hits, f.matched)
	}
	return nil
}

func (r *valueReader) leaveArray() error {
	r.in.skip(1)
	r.inArray = false
	if r.path != nil && !r.discard(&brackets{depth: len(r.path)}) {
		if err := r.in.failure(); err != nil {
			return err
		}
		return lineError(r.in.line, errors.New("the object around the records is damaged or truncated"))
	}
	return nil
}

func (r *valueReader) expect(want byte) bool {
	c, ok := r.in.skipAny(jsonSpace)
	if ok && c == want {
		r.in.skip(1)
	}
	return ok && c == want
}

// discard passes over a value of any size.
func (r *valueReader) discard(scan *brackets) bool {
	for _, ok := r.in.skipAny(jsonSpace); ok; ok = r.in.fill() {
		if n := scan.end(r.in.unread()); n >= 0 {
			r.in.skip(n)
			return !scan.broken
		}
		r.in.skip(len(r.in.unread()))
	}
	return false
}
